"""YOLO with several levels: IoU k-means within each level.

1. A box belongs to the finest level on which it is at most LEVEL_STRIDES strides, or to that of its best given anchor
   if that is finer still: a pretrained detector has learnt its size there.
2. Each level's boxes are clustered into as many *working* anchors as there is room for, or fewer if two would be
   near-copies.
3. *Spare* anchors fill the room that is left, so that the head keeps its shape.
"""

import math
from collections.abc import Sequence

import numpy as np

from anchorprep.arrays import Indices, Shapes, owners
from anchorprep.boxes import best_anchors, shape_iou
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.kmeans import fit_roughly
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.layouts import SMALLEST_ANCHOR, Yolo, anchor_shapes, at_ratios, layout_of
from anchorprep.fitting.constants import LEVEL_STRIDES, NEAR_COPY_IOU
from anchorprep.fitting.options import pairs_of, rounded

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
