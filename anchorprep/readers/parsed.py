"""What a format's reader takes and gives."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import compress
from math import nan
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from anchorprep.annotations import PhotoFault, Source
from anchorprep.arrays import Corners, Floats, Indices, Integers, Mask, Texts
from anchorprep.names import canonical
from anchorprep.photos.find import PhotoSearch


class Claim(NamedTuple):
    """The files in a folder that are in one format, and about how many images they cover."""

    files: list[str]
    images: int


class Skip(IntEnum):
    """Why a box is left out. The first that applies is the one counted."""

    KEPT = 0
    ROTATED = 1
    NO_IMAGE = 2
    UNKNOWN_IMAGE = 3
    UNKNOWN_CLASS = 4
    CLASS_NOT_SELECTED = 5
    NO_IMAGE_SIZE = 6
    BAD_COORDINATES = 7
    INVERTED = 8
    NO_AREA = 9
    OUTSIDE_IMAGE = 10
    DUPLICATE = 11


class SourcePhotos:
    """A source's photos. Unless its reader has `found` them already, they are sought once, when first needed."""

    def __init__(
        self,
        search: PhotoSearch,
        names: list[str],
        label_folders: Sequence[str] = (),
        found: list[str | PhotoFault] | None = None,
    ) -> None:
        self._search, self._names, self._label_folders, self._found = search, names, label_folders, found

    def of(self, images: Mask) -> list[str | PhotoFault]:
        if self._found is None:
            self._found = self._search.find(self._names, self._label_folders)
        return list(compress(self._found, images))

    def has_any(self) -> bool:
        if self._found is None:
            return self._search.has_any(self._names)
        return any(isinstance(photo, str) for photo in self._found)


class Parsed(Struct, kw_only=True):
    """One source as written: I images and N boxes, in any order and not yet validated."""

    source: Source
    class_names: list[str]
    photos: SourcePhotos

    image_id: Texts  # (I,) str
    file_name: Texts  # (I,) str
    label_file: Texts | None  # (I,) the file that holds each image's boxes, if it is not the source itself
    same_photo: dict[int, int] = {}  # an image → an earlier one that is the same photo, and takes its boxes
    size: Floats  # (2, I) float64, NaN if unknown

    box_image: Indices  # (N,) row among the images, or −1
    box_class: Indices  # (N,) row among class_names, or −1
    box_id: Integers  # (N,) int64
    record: Integers | None  # (N,) from 1, within its file; None: simply its position
    corners: Corners  # (4, N) float64 in source pixels, NaN if unreadable
    ignored: Mask  # (N,) bool
    skip: Integers  # (N,) uint8: a Skip that only the format can tell
    repaired: dict[str, Mask] = {}  # reason → (N,) bool
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def number(value: Any) -> float:
    """A number however it is written, decimal comma included; otherwise NaN."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return nan


def numbers(values: Sequence[Any]) -> Floats:
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except (TypeError, ValueError, OverflowError):
        return np.fromiter(map(number, values), np.float64, len(values))


def is_set(flag: Any) -> bool:
    """1, true or yes, as a number, a boolean or text."""
    return abs(number(flag)) > 0 or (isinstance(flag, str) and flag.strip().lower() in ("true", "yes"))


def is_turned(rotation: Any) -> bool:
    """Whether CVAT's `rotation`, in degrees, makes a box other than its corners say."""
    return number(rotation) % 180 > 0


def distinct_names(names: Iterable[str], ids: Iterable[Any]) -> list[str]:
    """Trimmed class names; a repeated one becomes name#id."""
    distinct: dict[str, None] = {}
    for name, own_id in zip(names, ids):
        name = canonical(name) or str(own_id)
        while name in distinct:
            name = f"{name}#{own_id}"
        distinct[name] = None
    return list(distinct)


def enclosing_corners(coordinates: list[Any]) -> list[float]:
    """x, y, x, y, … however written → the corners of the box round those points."""
    points = numbers(coordinates).reshape(-1, 2)
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]
