"""Overlap of boxes and of shapes. All axes but the first, which holds the coordinates, broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from anchorprep.arguments import as_rows
from anchorprep.arrays import Corners, Floats, Indices, Shapes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_PAIRS_AT_ONCE = 1 << 16  # temporaries of this size stay in the CPU's cache


Similarity = Callable[[Shapes, Shapes], Floats]


def overlap(low: Floats, high: Floats, other_low: Floats, other_high: Floats) -> Floats:
    """The length that two intervals share."""
    length: Floats = np.minimum(high, other_high) - np.maximum(low, other_low)
    return np.maximum(length, 0, out=length)


def sides_of(corners: Corners) -> Shapes:
    return corners[2:] - corners[:2]


def area(corners: Corners) -> Floats:
    left, top, right, bottom = corners
    product: Floats = (right - left) * (bottom - top)
    return product


def iou_of(intersection: Floats, first_area: Floats, second_area: Floats) -> Floats:
    """IoU, with the trainers' order of operations: float32 rounding decides their ties."""
    return intersection / ((first_area + second_area) - intersection)


def corner_iou(a: Corners, b: Corners) -> Floats:
    shared_width, shared_height = overlap(a[0], a[2], b[0], b[2]), overlap(a[1], a[3], b[1], b[3])
    return iou_of(shared_width * shared_height, area(a), area(b))


def shape_iou(a: Shapes, b: Shapes) -> Floats:
    """IoU of two shapes that share a centre."""
    shared_width, shared_height = np.minimum(a[0], b[0]), np.minimum(a[1], b[1])
    return iou_of(shared_width * shared_height, a[0] * a[1], b[0] * b[1])


def side_ratio(a: Shapes, b: Shapes) -> Floats:
    """The worse of two shapes' width and height ratios, at most 1."""
    of_widths, of_heights = (np.minimum(a[side], b[side]) / np.maximum(a[side], b[side]) for side in (0, 1))
    worse: Floats = np.minimum(of_widths, of_heights)
    return worse


def box_iou(a: ArrayLike, b: ArrayLike) -> Floats:
    """(N, 4) and (M, 4) xyxy corners → (N, M) IoU. Boxes without area score 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        iou = corner_iou(as_rows(a, 4, "a").T[:, :, None], as_rows(b, 4, "b").T[:, None, :])
    return np.where(iou > 0, iou, 0)


def best_anchors(shapes: Shapes, anchors: Shapes, similarity: Similarity = shape_iou) -> tuple[Indices, Floats]:
    """(2, N) shapes and (2, k) anchors → each shape's first best anchor and its similarity, both (N,)."""
    anchors = anchors.astype(shapes.dtype)[:, :, None]
    k, count = anchors.shape[1], shapes.shape[1]
    best, score = np.empty(count, np.uint8), np.empty(count, shapes.dtype)
    # argmax is slow on a short axis. The first best anchor is the one that ties with the highest countdown.
    countdown = np.arange(k - 1, -1, -1, dtype=np.uint8)[:, None]
    step = _PAIRS_AT_ONCE // k
    for start in range(0, count, step):
        part = slice(start, start + step)
        table = similarity(shapes[:, None, part], anchors)
        table.max(axis=0, out=score[part])
        best[part] = k - 1 - ((table == score[part]) * countdown).max(axis=0)
    return best, score
