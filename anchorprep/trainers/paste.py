"""Put anchors that were pasted from a trainer into a config."""

import re

from msgspec.structs import replace

from anchorprep.config.model import Config, Pair
from anchorprep.errors import InputError
from anchorprep.targets.layouts.base import require_divisible
from anchorprep.targets.layouts.listed import Listed, ascend, in_groups
from anchorprep.targets.layouts.table import layout_of
from anchorprep.targets.rules import validate


def with_pasted_anchors(config: Config, text: str, units: str | None = None) -> Config:
    """Use anchors as a trainer's config has them. `units` is "pixels" or "cells" of each anchor's own level."""
    if not isinstance(layout := layout_of(config), Listed):
        raise InputError(f"--anchors: {config.priors} anchors come from sizes and ratios; edit those in a config file")
    anchors = _pairs(text)
    counts = [len(level.anchors) for level in config.levels]
    if len(anchors) != sum(counts):
        require_divisible(len(anchors), len(counts), f"{len(counts)} levels")
        counts = [len(anchors) // len(counts)] * len(counts)
    strides = [level.stride or 1 for level in config.levels]
    units = units or ("cells" if "[region]" in text else None)
    if units is None and max(map(max, anchors)) <= max(config.resizing.usual_input) / strides[-1]:
        raise InputError("--anchors: these are small enough to be grid cells; add --anchor-units cells, or pixels")

    groups = in_groups(anchors, counts)
    if units == "cells":
        groups = [[(round(w * s, 8), round(h * s, 8)) for w, h in group] for group, s in zip(groups, strides)]
    elif not ascend(groups):
        coarse_first = in_groups(anchors, counts[::-1])[::-1]
        by_area = in_groups(sorted(anchors, key=_area), counts)
        groups = coarse_first if list(map(set, coarse_first)) == list(map(set, by_area)) else by_area
    return replace(validate(layout.with_groups(groups), "--anchors"), fitted=False)


def _pairs(text: str) -> list[Pair]:
    """The numbers after the first `anchors` key, if there is one, and up to the next key or section."""
    text = re.sub(r"#.*", "", text)
    if key := re.search(r"(?:anchors|base_sizes)\s*[=:]", text):
        text = re.split(r"\[?[A-Za-z_]{2,}", text[key.end() :], maxsplit=1)[0]
    words = re.findall(r"[^\s,;\[\]()]+", re.sub(r"-\s*(?=\[)|-\s", " ", text))
    try:
        numbers = [float(word) for word in words]
    except ValueError as error:
        raise InputError(f'--anchors: {error}; paste numbers, such as "10,13, 16,30"') from None
    if not numbers or len(numbers) % 2 or not all(0 < number <= 1e6 for number in numbers):
        raise InputError(f"--anchors: found {len(numbers)} numbers; give a positive width and height for each anchor")
    return list(zip(numbers[::2], numbers[1::2]))


def _area(anchor: Pair) -> float:
    return anchor[0] * anchor[1]
