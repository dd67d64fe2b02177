"""COCO's records → columns. Typed decoding skips the polygons, which are most of a file."""

import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from math import nan
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct

from anchorprep.arrays import Array, Floats, Mask, texts
from anchorprep.readers.parsed import enclosing_corners, is_set, is_turned, numbers

NO_ID = np.iinfo(np.int64).min
OTHER_TABLE = "other"
# A record put at each cut: a table that starts with it began in an earlier piece; one that ends with it goes on.
CUT_MARK = b'{"id":"\\u0000cut","bbox":[0,0,0,0]}'
_CUT_ID = "\0cut"

Id = int | str | None
# MessagePack gives each box as a tag and four tagged doubles: the quickest way from objects to an array.
_PACKED_BOX = np.dtype([("tag", "u1"), ("sides", [("tag", "u1"), ("value", ">f8")], 4)])


_MASK = msgspec.json.Decoder(float_hook=float)

_MOST_PIXELS = 1 << 28
_COMPRESSED_RUNS = re.compile(r"(?:[P-o]{0,5}[0-O])+")  # each run: continued characters, then a final one


class _Image(Struct, gc=False):
    id: Any = None
    width: Any = None
    height: Any = None
    file_name: Any = None
    coco_url: Any = None


class _Category(Struct, gc=False):
    id: Any = None
    name: Any = None


class _Attributes(Struct, gc=False):
    rotation: Any = None  # CVAT's


class _Annotation(Struct, gc=False, kw_only=True):
    image_id: Any = None
    category_id: Any = None
    id: Any = None
    iscrowd: Any = 0
    ignore: Any = None
    attributes: _Attributes | list[Any] | str | float | bool | None = None


class _Box(Struct, gc=False, array_like=True, forbid_unknown_fields=True):
    x: float
    y: float
    width: float
    height: float


class _Plain(_Annotation, gc=False):
    bbox: _Box


class _Odd(_Annotation, gc=False):
    """Any record, with its mask left undecoded."""

    bbox: Any = None
    segmentation: Raw = Raw(b"null")
    caption: Any = None
    segments_info: Any = None


class _InMemory(_Odd, gc=False):
    segmentation: Any = None


A = TypeVar("A", bound=_Annotation)


class _Document(Struct, Generic[A]):
    images: list[_Image] | None = None
    annotations: list[A] | None = None
    categories: list[_Category] | None = None


class Tables(Struct):
    """The records in one stretch of a file. Ids are integers where all fit, otherwise objects."""

    begun: list[str]  # the tables that begin here
    open_table: str  # the one that goes on in the next stretch
    categories: list[tuple[Id, str]]
    image_columns: tuple[Array, Array]  # id (I,), size (2, I)
    file_names: list[str]
    box_image_id: Array  # (N,)
    box_category_id: Array
    box_columns: tuple[Array, ...]  # id, crowd, ignore, rotated, from mask (N,), corners (4, N)
    wrong_kind: str | None  # "rotated", "captions" or "panoptic", if a record shows that


_PLAIN = msgspec.json.Decoder(_Document[_Plain])
_ODD = msgspec.json.Decoder(_Document[_Odd], float_hook=float)  # the hook lets 1e999 through, as infinity


def decode_tables(text: bytes) -> Tables:
    """Raises msgspec's errors. Only a stretch with an odd box takes the slower way."""
    try:
        return _tables(_PLAIN.decode(text), _plain_boxes)
    except msgspec.ValidationError:
        return _tables(_ODD.decode(text), _odd_boxes)


def convert_tables(dataset: Any) -> Tables:
    return _tables(msgspec.convert(dataset, _Document[_InMemory]), _odd_boxes)


def _tables(document: _Document[Any], read_boxes: Callable[[list[Any]], tuple[Array, Array, str | None]]) -> Tables:
    begun, open_table = [], OTHER_TABLE
    for table in document.__struct_fields__:
        if (records := getattr(document, table)) is not None:
            if records and records[0].id == _CUT_ID:
                del records[0]
            else:
                begun.append(table)
            if records and records[-1].id == _CUT_ID:
                open_table = table
                records.pop()
    images, annotations = document.images or [], document.annotations or []
    corners, from_mask, wrong_kind = read_boxes(annotations)
    corners[2:] += corners[:2]
    return Tables(
        begun,
        open_table,
        [(_id(record.id), "" if record.name is None else str(record.name)) for record in document.categories or []],
        (
            _ids([image.id for image in images]),
            np.stack([numbers([image.width for image in images]), numbers([image.height for image in images])]),
        ),
        [str(image.file_name or str(image.coco_url or "").rpartition("/")[2]).replace("\\", "/") for image in images],
        _narrowed(_ids([record.image_id for record in annotations])),
        _narrowed(_ids([record.category_id for record in annotations])),
        (
            _box_ids(_ids([record.id for record in annotations])),
            *_flag_columns(annotations),
            from_mask,
            corners,
        ),
        wrong_kind,
    )


def _flag_columns(records: list[_Annotation]) -> tuple[Mask, Mask, Mask]:
    """`iscrowd`, `ignore`, and whether CVAT has rotated the box."""
    ignore = rotated = np.zeros(len(records), bool)
    if [record for record in records if record.ignore or record.attributes]:  # most files have neither key
        ignore = _flags([record.ignore or 0 for record in records])
        rotated = np.array([is_turned(getattr(record.attributes, "rotation", 0)) for record in records], bool)
    return _flags([record.iscrowd for record in records]), ignore, rotated


def _plain_boxes(records: list[_Plain]) -> tuple[Array, Array, None]:
    packed = msgspec.msgpack.encode([record.bbox for record in records])
    boxes = np.frombuffer(packed, _PACKED_BOX, offset=len(packed) - len(records) * _PACKED_BOX.itemsize)
    xywh = boxes["sides"]["value"].T.astype(np.float64, order="C")
    if not xywh.any(axis=0).all():
        raise msgspec.ValidationError("a box of zeros may have a mask")
    return _finite_sums(xywh), np.zeros(len(records), bool), None


def _odd_boxes(records: list[_Odd]) -> tuple[Array, Array, str | None]:
    values: list[Any] = []
    absent, wrong_kind = [], None
    for row, record in enumerate(records):
        box = record.bbox
        length = len(box) if isinstance(box, (list, tuple, np.ndarray)) else -1 if box else 0
        values.extend(box if length == 4 else (nan,) * 4)
        if length == 5:
            wrong_kind = "rotated"
        elif length == 0:
            absent.append(row)
            if record.caption is not None or record.segments_info is not None:
                wrong_kind = "panoptic" if record.caption is None else "captions"
    xywh = numbers(values).reshape(-1, 4).T.copy()
    from_mask = np.zeros(len(records), bool)
    for row in [*absent, *np.flatnonzero(~xywh.any(axis=0)).tolist()]:
        mask = records[row].segmentation
        if enclosing := mask_box(_MASK.decode(mask) if isinstance(mask, Raw) else mask):
            xywh[:, row], from_mask[row] = enclosing, True
    return _finite_sums(xywh), from_mask, wrong_kind


def _finite_sums(xywh: Floats) -> Array:
    """Turn infinite and absurd values into NaN, which adds without a warning."""
    xywh[np.abs(xywh) > 1e300] = nan
    return xywh


def _id(value: Any) -> Id:
    """One form for each id: "1" and 1.0 are 1, while "007" stays text."""
    if isinstance(value, str):
        digits = value.removeprefix("-")
        return int(value) if digits.isdecimal() and len(digits) < 1000 and str(int(value)) == value else value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return int(value) if isinstance(value, int | np.integer) else None


def _ids(values: list[Any]) -> Array:
    with suppress(TypeError, OverflowError):
        return np.frombuffer(array("q", values), np.int64)
    values = list(map(_id, values))
    with suppress(TypeError, OverflowError):
        return np.frombuffer(array("q", values), np.int64)
    return texts(values)


def _narrowed(ids: Array) -> Array:
    """In the smallest type that holds them, since they wait in memory until the whole file is read."""
    if ids.dtype == object or not len(ids) or ids.min() < 0:
        return ids
    return ids.astype(np.min_scalar_type(ids.max()))


def _box_ids(ids: Array) -> Array:
    if ids.dtype == np.int64:
        return ids
    return np.array([value if isinstance(value, int) and abs(value) < 2**63 else NO_ID for value in ids], np.int64)


def _flags(values: list[Any]) -> Array:
    try:
        return np.frombuffer(bytes(values), np.uint8) > 0
    except (TypeError, ValueError):
        return np.array([bool(value) and is_set(value) for value in values], bool)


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
