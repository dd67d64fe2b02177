"""COCO JSON, from a file or from a pycocotools object: join its three tables."""

import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np

from anchorprep.annotations import ReadOptions, Source
from anchorprep.arrays import Array, Floats, Growing, Mask, run_heads, texts
from anchorprep.errors import InputError
from anchorprep.names import some_of
from anchorprep.photos.find import PhotoSearch
from anchorprep.readers.coco_pieces import decode_pieces, sample_of
from anchorprep.readers.coco_records import NO_ID, Id, Tables, convert_tables
from anchorprep.readers.foreign import WHAT_IS_READ
from anchorprep.readers.parsed import Claim, Parsed, Skip, SourcePhotos, distinct_names
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

_BYTES_PER_BOX = 200  # a first guess at the room that a file's boxes need
_MOST_FILES = 100  # of JSON, in a folder that might be COCO's
_TABLE_KEY = re.compile(rb'"(images|annotations|categories|category_id|file_name)"\s*:')
_CLEARLY_MORE = 2  # beside labels of another format, a COCO file is usually their copy, and counts only for half
_WRONG_KINDS = {
    "rotated": "a `bbox` has five values, as rotated boxes do; export axis-aligned [x, y, width, height] boxes",
    "captions": "this is a captions file, without boxes; pass the instances file",
    "panoptic": "this is a panoptic file; pass the instances file",
}


def claim(folder: str, files: list[str]) -> Claim:
    """Only the start and the end of each file are read, so the images are a rough count, and a low one."""
    json_files = [name for name in files if name.lower().endswith((".json", ".json.gz"))]
    if len(json_files) > _MOST_FILES:  # one for each image, as other formats have
        return Claim([], 0)
    samples = {name: sample_of(storage.join(folder, name)) for name in json_files}
    coco = {name: sample for name, sample in samples.items() if len(set(_TABLE_KEY.findall(sample))) > 1}
    return Claim(list(coco), sum(sample.count(b'"file_name"') for sample in coco.values()) // _CLEARLY_MORE)


def parse_folder(folder: str, files: list[str], claim: Claim, options: ReadOptions, workers: Workers) -> Parsed:
    if len(claim.files) > 1:
        raise InputError(f"{folder}: holds several COCO files ({some_of(claim.files, 12)}); pass those that you mean")
    return parse_file(os.path.join(folder, claim.files[0]), options, workers)


def parse_file(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    search = PhotoSearch(options.images, storage.parent(path), path)
    with storage.naming(path):
        return _join(
            path, decode_pieces(path, workers), search, options, min(storage.size(path) // _BYTES_PER_BOX, 1 << 24)
        )


def parse_coco_object(dataset: Any, options: ReadOptions) -> Parsed:
    name = "the COCO object"
    try:
        tables = convert_tables(dataset)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: not COCO annotations: {error}") from None
    parsed = _join(name, [tables], PhotoSearch(options.images), options)
    parsed.source.files.clear()
    return parsed


def _join(
    path: str, stream: Iterable[Tables], search: PhotoSearch, options: ReadOptions, likely_boxes: int = 0
) -> Parsed:
    pieces = []
    kinds = (((), np.int64), *[((), bool)] * 4, ((4,), np.float64))  # those of `box_columns`
    columns = [Growing(np.empty((*shape, likely_boxes), dtype)) for shape, dtype in kinds]
    for piece in stream:
        if piece.wrong_kind:
            raise InputError(f"{path}: {_WRONG_KINDS[piece.wrong_kind]}")
        for column, part in zip(columns, piece.box_columns):
            column.extend(part)
        piece.box_columns = ()
        pieces.append(piece)
    for table in ("images", "annotations", "categories"):
        if (lists := sum(piece.begun.count(table) for piece in pieces)) > 1:
            raise InputError(f"{path}: the key `{table}` appears more than once at the top level; join its lists")
        if not lists:
            raise InputError(
                f"{path}: not COCO annotations: there is no `{table}` list at the top level. {WHAT_IS_READ}"
            )

    categories = _categories(path, chain.from_iterable(piece.categories for piece in pieces))
    class_names = distinct_names(categories.values(), categories)
    image_id, size = (np.concatenate(parts, axis=-1) for parts in zip(*(piece.image_columns for piece in pieces)))
    file_name = texts(list(chain.from_iterable(piece.file_names for piece in pieces)))
    rows = _first_listings(path, image_id, file_name, size)
    ids, file_name, size = image_id[rows].tolist(), file_name[rows], size[:, rows]

    box_id, crowd, ignore, rotated, from_mask, corners = (column.values for column in columns)
    without_id = np.flatnonzero(box_id == NO_ID)
    box_id[without_id] = without_id
    return Parsed(
        source=Source(path, "coco", None, dict(zip(class_names, categories)), [path], declares_classes=True),
        class_names=class_names,
        photos=SourcePhotos(search, file_name.tolist()),
        image_id=texts(list(map(str, ids))),
        file_name=file_name,
        label_file=None,
        size=size,
        box_image=_rows_of([piece.box_image_id for piece in pieces], ids),
        box_class=_rows_of([piece.box_category_id for piece in pieces], list(categories)),
        box_id=box_id,
        record=None,
        corners=corners,
        ignored=ignore if options.crowd else ignore | crowd,
        skip=rotated * np.uint8(Skip.ROTATED),
        repaired={"box_from_mask": from_mask},
        warnings=() if options.crowd else _mostly_crowds(path, crowd),
    )


def _mostly_crowds(path: str, crowd: Mask) -> tuple[str, ...]:
    if 2 * (crowds := np.count_nonzero(crowd)) <= len(crowd):
        return ()
    return (
        f"{path}: {crowds:,} of {len(crowd):,} boxes are crowds, which get no target. CVAT marks every brushed "
        "object so; pass --crowd to train on them",
    )


def _categories(path: str, records: Iterable[tuple[Id, str]]) -> dict[int | str, str]:
    """Id → name, numbers first and ascending."""
    names: dict[int | str, str] = {}
    for own_id, name in records:
        if own_id is None:
            raise InputError(f"{path}: the category {name!r} has no `id`; give it a whole number or a text")
        if names.setdefault(own_id, name).strip() != name.strip():
            raise InputError(f"{path}: category id {own_id!r} is both {names[own_id]!r} and {name!r}; renumber one")
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _first_listings(path: str, image_id: Array, file_name: Array, size: Floats) -> slice | list[int]:
    """The rows of the images, less identical repeats."""
    if image_id.dtype == np.int64 and run_heads(np.sort(image_id)).all():
        return slice(None)
    first: dict[Id, int] = {}
    for row, own_id in enumerate(image_id.tolist()):
        if own_id is None:
            raise InputError(f"{path}: image {row + 1} has no usable `id`; give it a whole number or a text")
        other = first.setdefault(own_id, row)
        if other == row:
            continue
        if file_name[other] != file_name[row] or not np.array_equal(size[:, other], size[:, row], equal_nan=True):
            raise InputError(
                f"{path}: the image id {own_id!r} belongs to two different images, {file_name[other]!r} and "
                f"{file_name[row]!r}; renumber them, or pass the merged files as separate sources"
            )
    return list(first.values())


def _rows_of(pieces: list[Array], ids: list[Any]) -> Array:
    """Each key's position among the distinct ids, or −1: by a table where ids are dense numbers, else by a dict."""
    low, high = (min(ids) - 1, max(ids) + 1) if set(map(type, ids)) == {int} else (-(2**63), 2**63)
    table = None
    if high - low < 8 * sum(map(len, pieces)) and max(-low, high) < 2**63:
        table = np.full(high - low + 1, -1, np.int32)
        table[np.array(ids) - low] = np.arange(len(ids))
    by_id = cache(lambda: {own_id: row for row, own_id in enumerate(ids)})
    return np.concatenate(
        [
            table.take(keys.astype(np.int64).clip(low, high) - low)
            if table is not None and keys.dtype != object
            else np.fromiter(map(by_id().get, keys.tolist(), repeat(-1)), np.int32, len(keys))
            for keys in pieces
        ]
    )
