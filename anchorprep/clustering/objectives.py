"""What a fit maximises: the mean, over boxes, of a similarity to the best anchor."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Array
from anchorprep.boxes import shape_iou, side_ratio

RATIO_FLOOR = 0.25  # YOLOv5 matches a box only within a factor of 4
_FLOOR_BAND = 0.1  # in log ratio
_PAIRS_AT_ONCE = 1 << 16  # temporaries of this size stay in the CPU's cache

Similarity = Callable[[Array, Array], Array]


class Objective(Struct, frozen=True):
    similarity: Similarity  # shapes, anchors → 0 to 1
    slope: Callable[[Array, Array, Array], Array]  # shapes, anchors, similarity → (2, ...) by log anchor side


def _iou_slope(shapes: Array, anchors: Array, iou: Array) -> Array:
    # Growing a side always adds to the union, and adds to the intersection while the box is the longer.
    anchor_area = anchors[0] * anchors[1]
    anchor_share = anchor_area / (anchor_area + shapes[0] * shapes[1])
    slope: Array = iou * (1 + iou) * ((anchors < shapes) - anchor_share)
    return slope


def ratio_fitness(shapes: Array, anchors: Array) -> Array:
    """YOLOv5's fitness: the worse side ratio, or 0 where the box would not be matched."""
    ratio = side_ratio(shapes, anchors)
    ratio *= ratio > RATIO_FLOOR
    return ratio


def _ratio_slope(shapes: Array, anchors: Array, fitness: Array) -> Array:
    gap = np.log(shapes / anchors)
    distance = np.abs(gap)
    # Fitness drops to 0 at the floor. Boxes in a band just above it stand in for the rate of those drops.
    near_floor = (fitness > 0) & (fitness < RATIO_FLOOR * np.exp(_FLOOR_BAND))
    pull = fitness + near_floor * np.float32(RATIO_FLOOR / _FLOOR_BAND)
    slope: Array = pull * np.sign(gap) * (distance >= distance[::-1])  # only the worse side counts
    return slope


OBJECTIVES = {"iou": Objective(shape_iou, _iou_slope), "ratio": Objective(ratio_fitness, _ratio_slope)}


def best_anchors(shapes: Array, anchors: Array, similarity: Similarity = shape_iou) -> tuple[Array, Array]:
    """(2, N) shapes and (2, k) anchors → each shape's first best anchor and its similarity, both (N,)."""
    anchors = anchors.astype(shapes.dtype)[:, :, None]
    k, count = anchors.shape[1], shapes.shape[1]
    index, score = np.empty(count, np.uint8), np.empty(count, shapes.dtype)
    countdown = np.arange(k - 1, -1, -1, dtype=np.uint8)[:, None]
    step = _PAIRS_AT_ONCE // k
    for start in range(0, count, step):
        part = slice(start, start + step)
        table = similarity(shapes[:, None, part], anchors)
        table.max(axis=0, out=score[part])
        index[part] = k - 1 - ((table == score[part]) * countdown).max(axis=0)  # argmax is slow on a short axis
    return index, score
