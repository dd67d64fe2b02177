"""YOLO with several levels: IoU k-means within each level.

1. A box belongs to the finest level on which it is at most LEVEL_STRIDES strides, or to that of its best given anchor
   if that is finer still: a pretrained detector has learnt its size there.
2. Each level's boxes are clustered into as many *working* anchors as there is room for, or fewer if two would be
   near-copies.
3. *Spare* anchors fill the room that is left, so that the head keeps its shape.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Floats, Indices, Mask, Shapes, owners
from anchorprep.boxes import best_anchors, shape_iou
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.kmeans import by_area, fit_roughly
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.layouts import SMALLEST_ANCHOR, Yolo, anchor_shapes, at_ratios, layout_of
from anchorprep.fitting.boxes import ratio_objective

# YOLO: a level takes boxes of up to this many strides. Finer levels train better until objects outgrow their view.
LEVEL_STRIDES = 10
# YOLO: anchors with a higher shape IoU would split one kind of object. No two of YOLOv3's own overlap more.
NEAR_COPY_IOU = 0.45

# Where a matcher has a threshold, the anchors stay while this share of the boxes meet it. It is autoanchor's test.
MATCHED_OVERALL = 0.98
# YOLOv5 and v7: and while this share of each class does. Their stock anchors give every class of COCO about as much.
MATCHED_IN_EACH_CLASS = 0.9

_BINS = 600  # any more move the anchors by under 1%
_SPARE_RATIOS = np.array([1, 2, 1 / 2, 3, 1 / 3])

Groups = list[list[Pair]]  # each level's anchors, finest level first


def box_levels(shapes: Shapes, config: Config) -> Indices:
    largest = LEVEL_STRIDES * np.array(config.strides[:-1], np.float64)
    levels: Indices = largest.searchsorted(np.sqrt(shapes[0] * shapes[1]))
    if (given := anchor_shapes(config)).max() > SMALLEST_ANCHOR:  # and so not placeholders
        levels = np.minimum(levels, owners(np.array(layout_of(config).counts)).take(best_anchors(shapes, given)[0]))
    return levels


def fit_levels(config: Config, shapes: Shapes, room: Sequence[int], seed: int, most_iou: float) -> Groups:
    """The working anchors, of which no two have a shape IoU above `most_iou`."""
    box_level = box_levels(shapes, config)

    def clustered(level: int, most: int) -> list[Pair]:
        return cluster(shapes[:, box_level == level], most, Iou(), seed)

    groups = [clustered(level, most) for level, most in enumerate(room)]
    while levels := _levels_of_near_copies(groups, most_iou):
        finer, coarser = levels
        if len(groups[coarser]) > 1:
            groups[coarser] = clustered(coarser, len(groups[coarser]) - 1)
        else:  # one kind of object lies across two levels, and the finer takes it all
            box_level[box_level == coarser] = finer
            groups[finer], groups[coarser] = clustered(finer, room[finer]), []
    return groups


def cluster(shapes: Shapes, most: int, objective: Objective, seed: int) -> list[Pair]:
    """As many anchors as these shapes can use."""
    if not shapes.size:
        return []
    bins = bin_shapes(shapes).coarsened(_BINS)
    return within(fit_roughly(bins, min(most, len(bins)), objective, seed), shapes)


def within(anchors: Shapes, shapes: Shapes) -> list[Pair]:
    """As a config stores them, and no longer than the longest box, so that they lie within the input."""
    return pairs_of(rounded(np.minimum(anchors, shapes.max(axis=1, keepdims=True))))


def _levels_of_near_copies(groups: Groups, most_iou: float) -> tuple[int, int] | None:
    """The levels of the two anchors that are most alike, finer first, if they are too alike."""
    anchors, level = _shapes_of(groups), owners(np.array([len(group) for group in groups]))
    iou = np.triu(shape_iou(anchors[:, :, None], anchors[:, None]), 1)
    first, second = np.unravel_index(iou.argmax(), iou.shape)
    return (level[first], level[second]) if iou.max() > most_iou else None


def with_spares(config: Config, working: Groups, room: Sequence[int]) -> Config:
    """Each spare is the first of its level's ordinary shapes that is no near-copy, or else the least alike."""
    groups = [list(group) for group in working]
    for group, count, level in zip(groups, room, config.levels):
        ordinary = _ordinary_shapes(config, level, count)
        while len(group) < count:
            likeness = best_anchors(_shapes_of([ordinary]), _shapes_of(groups))[1]
            group.append(ordinary[np.maximum(likeness, NEAR_COPY_IOU).argmin()])
    return with_sorted_groups(config, groups)


def with_sorted_groups(config: Config, groups: Groups) -> Config:
    return Yolo(config).with_groups([sorted(group, key=math.prod) for group in groups])


def _ordinary_shapes(config: Config, level: Level, count: int) -> list[Pair]:
    """Those within the input, of the level's given anchors and then of the two octaves of sizes that it takes."""
    width, height = config.resizing.size if config.resize != "shortest" else [min(config.resizing.size)] * 2
    largest = min(LEVEL_STRIDES * (level.stride or 1), width, height)
    sizes = np.geomspace(largest, largest / 4, count + 2)
    given = [pair for pair in Yolo(config).anchors_of(level) if min(pair) > SMALLEST_ANCHOR]  # not placeholders
    shapes = given + [pair for size in sizes for pair in at_ratios(size, _SPARE_RATIOS)]
    return [pair for pair in shapes if pair[0] <= width and pair[1] <= height]


def _shapes_of(groups: Groups) -> Shapes:
    return np.array([pair for group in groups for pair in group]).T


class Matched(NamedTuple):
    """The boxes that some anchor matches: YOLOv5's *best possible recall*."""

    is_matched: Mask  # (N,)
    by_class: Floats  # the share of each class's boxes; 1 for a class without any

    @staticmethod
    def of(config: Config, shapes: Shapes, classes: Indices) -> "Matched":
        is_matched = best_anchors(shapes, anchor_shapes(config), ratio_objective(config).similarity)[1] > 0
        boxes = np.bincount(classes)
        return Matched(is_matched, 1 - np.bincount(classes[~is_matched], minlength=len(boxes)) / np.maximum(boxes, 1))

    @property
    def is_enough(self) -> bool:
        return bool(self.is_matched.mean() >= MATCHED_OVERALL and self.by_class.min() >= MATCHED_IN_EACH_CLASS)


def matching_every_class(config: Config, shapes: Shapes, classes: Indices, seed: int) -> Config:
    """k-means passes over a rare class. So while one falls short, it gets the anchor that the others miss least."""
    matched = Matched.of(config, shapes, classes)
    while not matched.is_enough:
        unmatched = shapes[:, ~matched.is_matched & (classes == matched.by_class.argmin())]
        (anchor,) = cluster(unmatched, 1, ratio_objective(config), seed)
        changes = [(Matched.of(each, shapes, classes), each) for each in _with_one_replaced(config, anchor)]
        better, changed = max(changes, key=lambda change: change[0].by_class.mean())
        if better.by_class.mean() <= matched.by_class.mean():
            break
        matched, config = better, changed
    return config


def _with_one_replaced(config: Config, anchor: Pair) -> Iterator[Config]:
    """The config with this anchor in place of each of those on its level."""
    (level,) = box_levels(np.array([anchor]).T, config)
    for position in range(layout_of(config).counts[level]):
        groups = [list(Yolo(config).anchors_of(each)) for each in config.levels]
        groups[level][position] = anchor
        yield with_sorted_groups(config, groups)


def rounded(anchors: Shapes) -> Shapes:
    return by_area(anchors.round(2).clip(min=SMALLEST_ANCHOR))


def pairs_of(anchors: Shapes) -> list[Pair]:
    return [(width, height) for width, height in anchors.T.tolist()]


def room_for(config: Config, k: int) -> list[int]:
    """The anchors on each level: as the head has them, or else in equal shares."""
    counts = layout_of(config).counts
    return counts if k == sum(counts) else [k // len(counts)] * len(counts)
