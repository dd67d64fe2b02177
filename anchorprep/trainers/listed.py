"""Put pasted widths and heights on a config's levels as they were grouped, or refuse."""

import re
from collections.abc import Sequence

from anchorprep.detector.config import Config, Pair
from anchorprep.detector.layouts import Listed, Yolo, ascend, in_groups, layout_of, mean_area, require_divisible
from anchorprep.errors import InputError
from anchorprep.trainers.base import Paste
from anchorprep.trainers.syntax import (
    Nested,
    flattened,
    layout_for,
    nested,
    require_strides,
    value_of,
    without_comments,
    wrong_level_count,
)

Groups = Sequence[Sequence[Pair]]


def read_list(config: Config, paste: Paste) -> Config:
    """Bare numbers, or those of an `anchors` key: in one run, or in a row for each level."""
    items = value_of("anchors", paste.text)
    if items is None:
        lines = [re.sub(r"^\s*-\s", "", line) for line in without_comments(paste.text).strip().splitlines()]
        is_table = (
            len(lines) > 1 and not re.search(r"[\[(]", paste.text) and len({len(nested(line)) for line in lines}) == 1
        )
        items = [nested(line) for line in lines] if is_table else nested(" ".join(lines))
    return with_items(config, items, paste.units, commented_strides(paste.text))


def commented_strides(text: str) -> list[float]:
    """From comments such as `# P3/8`, as in YOLOv5's files, or `# stride 8`, as `export` prints."""
    return [float(stride) for stride in re.findall(r"#\s*(?:P\d/|stride )(\d{1,5})\b", text)]


def with_items(config: Config, items: Nested, units: str | None, strides: Sequence[float] = ()) -> Config:
    """`strides` are those of the rows, if the paste states them."""
    if not isinstance(layout := layout_of(config), Listed):
        raise InputError(f"{config.priors} anchors are no plain list; paste what `anchorprep export` prints for them")
    while len(items) == 1 and isinstance(items[0], list) and (len(config.levels) == 1 or len(flattened(items)) > 2):
        items = items[0]
    rows = [flattened(item) for item in items]
    if all(len(row) <= 2 for row in rows) and len(rows) != len(strides):
        return _with_run(layout, pairs(flattened(items)), units)
    if len(rows) != len(config.levels):
        raise wrong_level_count(len(rows), len(config.levels))

    groups = [pairs(row) for row in rows]
    if len(strides) == len(rows):
        require_strides(config, strides)
        groups = [group for _, group in sorted(zip(strides, groups))]
    if _are_cells(config, groups, units):
        return layout.with_groups(in_pixels(config, groups))
    is_coarse_first = len(strides) != len(rows) and mean_area(groups[0]) > mean_area(groups[-1])
    return layout.with_groups(groups[::-1] if is_coarse_first else groups)


def with_masks(config: Config, anchors: list[Pair], masks: list[list[int]], strides: Sequence[float] = ()) -> Config:
    """Masks in the order of the heads, which run either way unless their `strides` are given."""
    layout = layout_for(config, Yolo, "this trainer", "yolov3")
    if not all(masks) or max(map(max, masks)) >= len(anchors):
        raise InputError(f"each mask must name some of the {len(anchors)} anchors, counting from 0")
    if (
        len(masks) < len(config.levels)
        and len(anchors) == len(layout.listed)
        and all(mask in layout.masks for mask in masks)
    ):
        return layout.with_masks(anchors, layout.masks)  # some of the heads, which agree with the config's
    if len(masks) != len(config.levels):
        raise wrong_level_count(len(masks), len(config.levels))
    if len(strides) == len(masks):
        require_strides(config, strides)
        return layout.with_masks(anchors, [mask for _, mask in sorted(zip(strides, masks))])
    first, last = (mean_area([anchors[position] for position in mask]) for mask in (masks[0], masks[-1]))
    return layout.with_masks(anchors, masks[::-1] if first > last else masks)


def _with_run(layout: Listed, anchors: list[Pair], units: str | None) -> Config:
    """One run of anchors, which takes the config's own grouping."""
    config, counts = layout.config, layout.counts
    if isinstance(layout, Yolo) and config.anchors and len(anchors) == len(config.anchors):
        if _are_cells(config, [anchors], units):
            raise InputError("anchors that masks choose from are in pixels; paste them so")
        return layout.with_masks(anchors, layout.masks)
    if len(anchors) != sum(counts):
        require_divisible(len(anchors), len(counts), f"{len(counts)} levels")
        if len(counts) > 1 and len(anchors) > counts[0] > 1 and len(anchors) % counts[0] == 0:
            raise InputError(
                f"{len(anchors)} anchors may be {len(anchors) // counts[0]} levels of {counts[0]}, or {len(counts)} "
                f"levels of {len(anchors) // len(counts)}; put each level in brackets, or change -c"
            )
        counts = [len(anchors) // len(counts)] * len(counts)
    if _are_cells(config, [anchors], units):
        return layout.with_groups(in_pixels(config, in_groups(anchors, counts)))
    for groups in (in_groups(anchors, counts), in_groups(anchors, counts[::-1])[::-1]):
        if ascend(groups):
            return layout.with_groups(groups)
    raise InputError(
        "these run neither from small to large nor back, so their levels are unclear; put each level in brackets"
    )


def pairs(values: Sequence[float]) -> list[Pair]:
    if not values or len(values) % 2 or min(values) <= 0:
        raise InputError(f"found {len(values)} numbers; give a positive width and height for each anchor")
    return list(zip(values[::2], values[1::2]))


def in_pixels(config: Config, groups: Groups) -> Groups:
    """From the cells of each group's own level."""
    return [
        [(round(width * (stride or 1), 8), round(height * (stride or 1), 8)) for width, height in group]
        for group, stride in zip(groups, config.strides)
    ]


def _are_cells(config: Config, groups: Groups, units: str | None) -> bool:
    coarsest_cells = max(config.resizing.usual_input) / layout_of(config).largest_stride
    if units is None and max(max(pair) for group in groups for pair in group) <= coarsest_cells:
        raise InputError("these are small enough to be grid cells; add --anchor-units cells, or pixels")
    return units == "cells"
