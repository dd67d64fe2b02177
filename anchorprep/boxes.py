"""Overlap of boxes and of shapes.

Inside the package, coordinates run along the first axis, so that each is contiguous in memory:
`corners` is (4, ...) x1, y1, x2, y2, and `shapes` is (2, ...) width, height. Other axes broadcast.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep.arrays import Array
from anchorprep.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def as_rows(values: ArrayLike, columns: int, name: str) -> Array:
    """A caller's values as an (N, columns) float array; float32 stays float32."""
    try:
        rows = np.asarray(values)
        rows = rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers of shape (N, {columns}): {error}") from None
    if rows.shape == (0,):
        return rows.reshape(0, columns)
    if rows.ndim != 2 or rows.shape[1] != columns:
        raise InputError(f"{name} must have shape (N, {columns}), not {rows.shape}")
    return rows


def overlap(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
    """The length that two intervals share."""
    length: Array = np.minimum(high, other_high) - np.maximum(low, other_low)
    return np.maximum(length, 0)


def area(corners: Array) -> Array:
    product: Array = (corners[2] - corners[0]) * (corners[3] - corners[1])
    return product


def iou_of(intersection: Array, first_area: Array, second_area: Array) -> Array:
    """IoU, with the trainers' order of operations: float32 rounding decides their ties."""
    iou: Array = intersection / ((first_area + second_area) - intersection)
    return iou


def corner_iou(a: Array, b: Array) -> Array:
    return iou_of(overlap(a[0], a[2], b[0], b[2]) * overlap(a[1], a[3], b[1], b[3]), area(a), area(b))


def shape_iou(a: Array, b: Array) -> Array:
    """IoU of two shapes that share a centre."""
    return iou_of(np.minimum(a[0], b[0]) * np.minimum(a[1], b[1]), a[0] * a[1], b[0] * b[1])


def side_ratio(a: Array, b: Array) -> Array:
    """The worse of two shapes' width and height ratios, at most 1."""
    width, height = (np.minimum(a[side], b[side]) / np.maximum(a[side], b[side]) for side in (0, 1))
    worse: Array = np.minimum(width, height)
    return worse


def box_iou(a: ArrayLike, b: ArrayLike) -> Array:
    """(N, 4) and (M, 4) xyxy corners → (N, M) IoU. Boxes without area score 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        iou = corner_iou(as_rows(a, 4, "a").T[:, :, None], as_rows(b, 4, "b").T[:, None, :])
    return np.where(iou > 0, iou, 0)
