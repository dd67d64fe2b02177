"""Overlap of boxes and of shapes. All axes but the first, which holds the coordinates, broadcast."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep.arguments import as_rows
from anchorprep.arrays import Corners, Floats, Shapes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
