"""Put other anchors into a config: fitted ones, or ones pasted from a trainer."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec.structs import replace

from anchorprep.config.model import Config
from anchorprep.config.rules import validate
from anchorprep.errors import InputError

Pair = tuple[float, float]


def require_divisible(k: int, groups: int, what: str) -> None:
    if k % groups or k < 1:
        below = max(k // groups, 1) * groups
        raise InputError(f"{k} anchors do not divide among the config's {what}; use {below} or {below + groups}")


def with_anchors(config: Config, anchors: Sequence[Pair], name: str = "config") -> Config:
    """Deal anchors, given finest level first, to the levels in equal groups."""
    groups = _groups(anchors, [len(anchors) // len(config.levels)] * len(config.levels))
    return _with_groups(config, groups, name)


def with_pasted_anchors(config: Config, text: str, units: str | None = None) -> Config:
    """Use anchors as a trainer's config has them. `units` is "pixels" or "cells" of each anchor's own level."""
    if not config.lists_anchors:
        raise InputError(f"--anchors: {config.priors} anchors come from sizes and ratios; edit those in a config file")
    anchors = _pairs(text)
    counts = [len(level.anchors) for level in config.levels]
    if len(anchors) != sum(counts):
        require_divisible(len(anchors), len(counts), f"{len(counts)} levels")
        counts = [len(anchors) // len(counts)] * len(counts)
    strides = [level.stride or 1 for level in config.levels]
    units = units or ("cells" if "[region]" in text else None)
    if units is None and max(map(max, anchors)) <= max(config.size) / strides[-1]:
        raise InputError("--anchors: these are small enough to be grid cells; add --anchor-units cells, or pixels")

    groups = _groups(anchors, counts)
    if units == "cells":
        groups = [[(round(w * s, 8), round(h * s, 8)) for w, h in group] for group, s in zip(groups, strides)]
    elif not _ascend(groups):
        coarse_first = _groups(anchors, counts[::-1])[::-1]
        by_area = _groups(sorted(anchors, key=_area), counts)
        groups = coarse_first if list(map(set, coarse_first)) == list(map(set, by_area)) else by_area
    return replace(_with_groups(config, groups, "--anchors"), fitted=False)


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


def _ascend(groups: list[list[Pair]]) -> bool:
    return all(finer <= coarser for finer, coarser in pairwise(sum(map(_area, g)) / len(g) for g in groups))


def _groups(anchors: Sequence[Pair], counts: list[int]) -> list[list[Pair]]:
    return [list(anchors[start:stop]) for start, stop in pairwise(accumulate(counts, initial=0))]


def _with_groups(config: Config, groups: list[list[Pair]], name: str) -> Config:
    levels = tuple(replace(level, anchors=tuple(group)) for level, group in zip(config.levels, groups))
    return validate(replace(config, levels=levels), name)
