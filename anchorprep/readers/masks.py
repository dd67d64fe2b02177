"""The box that encloses a polygon or a COCO mask."""

import re
from typing import Any

import numpy as np

from anchorprep.readers.parsed import numbers

_MOST_PIXELS = 1 << 28
_COMPRESSED_RUNS = re.compile(r"(?:[P-o]{0,5}[0-O])+")  # each run: continued characters, then a final one


def mask_box(mask: Any) -> list[float] | None:
    """x, y, width and height of polygons or an RLE; None if there is no readable mask."""
    if isinstance(mask, dict):
        return _rle_box(mask.get("counts"), mask.get("size"))
    if not isinstance(mask, list):
        return None
    polygons = mask if all(isinstance(polygon, list) for polygon in mask) else [mask]
    if not any(polygons) or any(len(polygon) % 2 for polygon in polygons):
        return None
    left, top, right, bottom = enclosing_corners([value for polygon in polygons for value in polygon])
    return [left, top, right - left, bottom - top]


def enclosing_corners(coordinates: list[Any]) -> list[float]:
    """x, y, x, y, … however written → the corners of the box round those points."""
    points = numbers(coordinates).reshape(-1, 2)
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def _rle_box(counts: Any, size: Any) -> list[float] | None:
    """pycocotools trusts its input, so only a well-formed RLE may reach it."""
    from pycocotools import mask

    if not (_are_counts(size) and len(size) == 2 and 0 < size[0] * size[1] < _MOST_PIXELS):
        return None
    counts = counts.decode("latin-1") if isinstance(counts, bytes) else counts
    rle = {"counts": counts, "size": size}
    if _are_counts(counts) and sum(counts) == size[0] * size[1]:
        rle = mask.frPyObjects(rle, *size)
    elif not (isinstance(counts, str) and _COMPRESSED_RUNS.fullmatch(counts)):
        return None
    box: list[float] = np.ravel(mask.toBbox(rle)).tolist()
    return box


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, int) and value >= 0 for value in values)
