"""What a config must satisfy beyond its types. Each message names the key and the fix."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean

from anchorprep import limits
from anchorprep.config.model import Adaptive, BestShape, CellCoder, Config, Overlap, SideRatio
from anchorprep.errors import InputError

SMALLEST_ANCHOR = 0.01  # px


def validate(config: Config, name: str = "config") -> Config:
    for faults in (_level_faults, _size_faults, _pairing_faults, _class_faults):
        for fault in faults(config):
            raise InputError(f"{name}: {fault}")
    return config


def _level_faults(config: Config) -> Iterator[str]:
    if not config.levels:
        yield "`levels` is empty; add one, such as {stride: 32, anchors: [[40, 60]]}"
    if config.anchor_count > limits.ANCHORS:
        yield f"`levels` hold {config.anchor_count:,} anchors, over the limit of {limits.ANCHORS}; use fewer"
    needed = ["anchors"] if config.lists_anchors else ["sizes", "ratios"]
    for index, level in enumerate(config.levels):
        key = f"levels[{index}]"
        if [name for name in ("anchors", "sizes", "ratios") if getattr(level, name)] != needed:
            yield f"`{key}` needs `{'` and `'.join(needed)}`, and no other shapes, with `priors: {config.priors}`"
        if level.stride is None and config.priors != "tinyssd":
            yield f"`{key}.stride` must be a number; only `priors: tinyssd` has a level of one cell"
        if min(sum(level.anchors, level.sizes + level.ratios)) < SMALLEST_ANCHOR:
            yield f"`{key}` has a value under {SMALLEST_ANCHOR}; anchors are in input pixels"
        if config.priors == "ssd" and len(level.sizes) != 2:
            yield f"`{key}.sizes` must be two numbers: this level's scale and the next one's"
        if config.priors == "retinanet" and min(level.sizes) <= max(*level.ratios, 1 / min(level.ratios)) ** 0.5:
            yield f"`{key}.sizes` gives an anchor whose side rounds to 0; sizes are in input pixels"
        if isinstance(config.matcher, Adaptive) and config.grids[index][2] != 1:
            yield f"`{key}` must have one anchor for the atss matcher"
    strides = [level.stride or 1 << 30 for level in config.levels]
    if any(finer >= coarser for finer, coarser in pairwise(strides)):
        yield "`levels` are out of order; list them finest first, each `stride` larger than the one before"
    if config.lists_anchors:
        areas = [fmean(width * height for width, height in level.anchors) for level in config.levels]
        if any(finer > coarser for finer, coarser in pairwise(areas)):
            yield "the `anchors` of `levels` are out of order; give the smallest ones to the smallest `stride`"


def _size_faults(config: Config) -> Iterator[str]:
    shown = "x".join(map(str, config.size))
    if not all(1 <= side <= limits.INPUT_SIDE for side in config.size):
        yield f"`size` {shown} is outside the limits; each side must be from 1 to {limits.INPUT_SIDE:,}"
    largest_stride = max(level.stride or 1 for level in config.levels)
    step = {"ssd": 1, "retinanet": min(32, largest_stride), "atss": min(32, largest_stride)}.get(config.priors)
    step = step or largest_stride
    if any(side % step for side in config.size):
        nearest = "x".join(str(max(round(side / step), 1) * step) for side in config.size)
        yield f"`size` {shown} does not suit this detector: sides must be multiples of {step}; try {nearest}"
    slots = sum(rows * columns * anchors for rows, columns, anchors in config.grids)
    if slots > limits.SLOTS_PER_IMAGE:
        yield f"`size` {shown} gives {slots:,} slots per image, over the limit of {limits.SLOTS_PER_IMAGE:,}; lower it"


def _pairing_faults(config: Config) -> Iterator[str]:
    matcher, in_cells = config.matcher, isinstance(config.coder, CellCoder)
    by_shape = isinstance(matcher, BestShape | SideRatio)
    if by_shape and config.priors != "yolo":
        yield f"`priors: {config.priors}` needs a `matcher` of type iou or atss"
    if in_cells and not by_shape:
        yield "this `matcher` picks slots far from a box's own cell; set `coder: {type: offsets}`"
    if in_cells and isinstance(matcher, SideRatio) and any(level.scale_xy < 2 for level in config.levels):
        yield "the side_ratio `matcher` also picks neighbouring cells; set `scale_xy: 2` on every level"
    if isinstance(matcher, Overlap) and matcher.ignore is not None and matcher.ignore > matcher.positive:
        yield "`matcher.ignore` is the lower end of the ignored band; set it below `matcher.positive`"


def _class_faults(config: Config) -> Iterator[str]:
    for key, names in (("classes", config.classes), ("subset", config.subset)):
        if names is not None and not 1 <= len(names) <= limits.CLASSES:
            yield f"`{key}` must list from 1 to {limits.CLASSES:,} names; leave the key out to use the sources' classes"
        for name, count in Counter(names).items():
            if count > 1:
                yield f"`{key}` lists {name!r} {count} times; give each class its own name"
