"""What a config must satisfy beyond its types. Each message names the key and the fix."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from anchorprep import limits
from anchorprep.detector.config import Adaptive, CellCoder, Config, Overlap, SideRatio
from anchorprep.detector.layouts import LAYOUTS, Layout, layout_of
from anchorprep.detector.placement import PADDING_STEP, Size, size_text
from anchorprep.detector.yaml_form import checked_types
from anchorprep.errors import InputError


def validate(config: Config, name: str = "config") -> Config:
    config = checked_types(config, name)
    for fault in _faults(config):
        raise InputError(f"{name}: {fault}")
    return config


def _faults(config: Config) -> Iterator[str]:
    """Later checks rely on the earlier ones, so only the first fault may be drawn."""
    if config.priors not in LAYOUTS:
        yield f"`priors`: {config.priors!r} is unknown; choose from {', '.join(LAYOUTS)}"
    if not config.levels:
        yield "`levels` is empty; add one, such as {stride: 32, anchors: [[40, 60]]}"
    if any(finer >= coarser for finer, coarser in pairwise(stride or inf for stride in config.strides)):
        yield "`levels` are out of order; list them finest first, each `stride` larger than the one before"
    layout = layout_of(config)
    if sum(layout.counts) > limits.ANCHORS:
        yield f"`levels` hold {sum(layout.counts):,} anchors, over the limit of {limits.ANCHORS}; use fewer"
    yield from layout.faults()
    if config.resize == "shortest" and not (layout.allows_any_input and PADDING_STEP % layout.size_step == 0):
        yield "`resize: shortest` gives each image its own input size, which this detector cannot take; choose another"
    if min(config.resizing.size) < 1:
        yield f"`size` {size_text(config.resizing.size)} is outside the limits; each side must be at least 1"
    yield from input_faults(layout, config.resizing.usual_input)
    if config.pixel_range and not -inf < config.pixel_range[0] < config.pixel_range[1] < inf:
        yield "`pixel_range` must be two finite numbers, the lower one first"
    yield from _pairing_faults(config, layout)
    yield from _class_faults(config)


def input_faults(layout: Layout, size: Size) -> Iterator[str]:
    shown, step = size_text(size), layout.size_step
    if not all(1 <= side <= limits.INPUT_SIDE for side in size):
        yield f"`size` {shown} is outside the limits; each side must be from 1 to {limits.INPUT_SIDE:,}"
    if any(side % step for side in size):
        nearest = size_text([max(round(side / step), 1) * step for side in size])
        yield f"`size` {shown} does not suit this detector: sides must be multiples of {step}; try {nearest}"
    if (slots := layout.slots(size)) > limits.SLOTS_PER_IMAGE:
        yield f"`size` {shown} gives {slots:,} slots per image, over the limit of {limits.SLOTS_PER_IMAGE:,}; lower it"


def _pairing_faults(config: Config, layout: Layout) -> Iterator[str]:
    matcher, in_cells = config.matcher, isinstance(config.coder, CellCoder)
    if config.matches_by_shape and not layout.allows_shape_matchers:
        yield f"`priors: {layout.name}` needs a `matcher` of type iou or atss"
    if isinstance(matcher, Adaptive) and max(layout.counts) > 1:
        yield f"`levels[{layout.counts.index(max(layout.counts))}]` must have one anchor for the atss matcher"
    if in_cells and not config.matches_by_shape:
        yield "this `matcher` picks slots far from a box's own cell; set `coder: {type: offsets}`"
    if in_cells and isinstance(matcher, SideRatio) and any(level.scale_xy < 2 for level in config.levels):
        yield "the side_ratio `matcher` also picks neighbouring cells; set `scale_xy: 2` on every level"
    if isinstance(matcher, Overlap) and matcher.ignore is not None and matcher.ignore > matcher.positive:
        yield "`matcher.ignore` is the lower end of the ignored band; set it below `matcher.positive`"
    if isinstance(matcher, Overlap) and matcher.min_iou and matcher.best_slot != "own_ties":
        yield "`matcher.min_iou` belongs to mmdet's rule; set `best_slot: own_ties`"


def _class_faults(config: Config) -> Iterator[str]:
    for key, names in (("classes", config.classes), ("subset", config.subset)):
        if names is not None and not 1 <= len(names) <= limits.CLASSES:
            yield f"`{key}` must list from 1 to {limits.CLASSES:,} names; leave the key out to use the sources' classes"
        for name, count in Counter(names).items():
            if count > 1:
                yield f"`{key}` lists {name!r} {count} times; give each class its own name"
