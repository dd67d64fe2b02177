"""Shards → COCO JSON, or a table with a row for each target."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from msgspec import UNSET, Struct, UnsetType

from anchorprep.arrays import Floats, Indices, run_heads, stable_order, texts
from anchorprep.names import spreadsheet_text
from anchorprep.shards.arrow import to_arrow
from anchorprep.shards.content import Content, group_offsets, take_images
from anchorprep.shards.manifest import Manifest
from anchorprep.shards.read import read_shard
from anchorprep.targets.assigner import Located
from anchorprep.targets.result import STATUS_NAMES, Status

_OPENING = b'{"info":{"description":"Decoded by anchorprep"},'
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}")

MARK = b"anchorprep.flat_table"
SCHEMA = pa.schema(
    [
        ("source", pa.int32()),
        *((name, pa.string()) for name in ("image_id", "file_name")),
        ("box_id", pa.int64()),
        ("class", pa.int32()),
        *((name, pa.string()) for name in ("class_name", "status")),
        *((name, pa.int16()) for name in ("level", "grid_y", "grid_x", "anchor")),
        *((name, pa.float32()) for name in ("anchor_width", "anchor_height", "tx", "ty", "tw", "th", "iou")),
        *((name, pa.float32()) for name in ("x1", "y1", "x2", "y2")),
    ],
    {MARK: b"1"},
)
_IMAGES_AT_ONCE = 256


class _Image(Struct, gc=False):
    id: int | str
    file_name: str
    width: int
    height: int
    source: int
    source_image_id: int | str | UnsetType = UNSET


class _Annotation(Struct, gc=False):
    id: int
    image_id: int | str
    category_id: int | str
    bbox: list[float]
    area: float
    iscrowd: int
    status: str


class CocoText:
    """The JSON in pieces, a shard at a time. `boxes` counts the annotations given so far."""

    def __init__(self, folder: str, manifest: Manifest, only_targets: bool) -> None:
        self._folder, self._manifest, self._only_targets = folder, manifest, only_targets
        self.images, self._category_ids = _images(folder, manifest), _category_ids(manifest)
        self.boxes = 0

    def __iter__(self) -> Iterator[bytes]:
        categories = [{"id": own_id, "name": name} for own_id, name in zip(self._category_ids, self._manifest.classes)]
        yield _OPENING + msgspec.json.encode({"images": self.images, "categories": categories})[1:-1]
        yield b',"annotations":['
        first_image = 0
        for shard in self._manifest.shards:
            if annotations := self._annotations(read_shard(self._folder, self._manifest, shard), first_image):
                yield (b"," if self.boxes else b"") + msgspec.json.encode(annotations)[1:-1]
            first_image, self.boxes = first_image + shard.rows, self.boxes + len(annotations)
        yield b"]}"

    def _annotations(self, content: Content, first_image: int) -> list[_Annotation]:
        targets = content.targets
        kept = targets.has_target if self._only_targets else slice(None)
        xywh = _source_xywh(content)[kept].round(3)
        area, is_crowd = (xywh[:, 2] * xywh[:, 3]).round(3), targets.box_code[kept] == Status.IGNORED
        image, box_class = targets.box_image[kept] + first_image, targets.box_class[kept]
        columns = image, box_class, xywh, area, is_crowd.astype(int), targets.box_status[kept]
        rows = zip(count(self.boxes + 1), *(column.tolist() for column in columns))
        return [
            _Annotation(number, self.images[row].id, self._category_ids[index], *details)
            for number, row, index, *details in rows
        ]


def _source_xywh(content: Content) -> Floats:
    """(N, 4) x, y, width and height in source pixels. A box with targets is decoded from its first."""
    targets = content.targets
    by_box = stable_order(targets.box_row)
    first_targets = by_box[run_heads(targets.box_row[by_box])]
    xyxy: Floats = targets.box_xyxy.astype(np.float64)
    xyxy[targets.box_row[first_targets]] = Located(targets).decoded(first_targets)
    xyxy = content.in_source_pixels(xyxy, targets.box_image)
    return np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])


def _images(folder: str, manifest: Manifest) -> list[_Image]:
    """With the sources' ids if those are unique; otherwise numbered from 1, the old id in `source_image_id`."""
    images = []
    for shard in manifest.shards:
        stored = read_shard(folder, manifest, shard).images
        columns = stored.image_id, stored.file_name, stored.width, stored.height, stored.source
        images += [_Image(*row) for row in zip(*(column.tolist() for column in columns))]
    ids = [str(image.id) for image in images]
    if len(set(ids)) < len(ids):
        for number, image in enumerate(images, 1):
            image.source_image_id, image.id = image.id, number
    elif all(map(_WHOLE_NUMBER.fullmatch, ids)):
        for image in images:
            image.id = int(image.id)
    return images


def _category_ids(manifest: Manifest) -> list[int | str]:
    """The sources' ids if every class has its own single one; otherwise the class index plus 1."""
    declared = [
        {source.category_ids[name] for source in manifest.sources if name in source.category_ids}
        for name in manifest.classes
    ]
    uses = Counter(own_id for ids in declared for own_id in ids)
    if any(len(ids) > 1 for ids in declared) or any(times > 1 for times in uses.values()):
        return list(range(1, len(declared) + 1))
    free = (number for number in count(1) if number not in uses)
    return [ids.pop() if ids else next(free) for ids in declared]


class _Pieces(io.BytesIO):
    """What a writer has written since the last time that it was asked."""

    def taken(self) -> bytes:
        piece = self.getvalue()
        self.seek(0)
        self.truncate()
        return piece


def flat_table(folder: str, manifest: Manifest, as_csv: bool) -> Iterator[bytes]:
    """The file in pieces. In CSV, users' text is kept from being taken for a formula."""
    sink = _Pieces()
    if as_csv:
        yield codecs.BOM_UTF8  # or a spreadsheet would guess the encoding
    with pyarrow.csv.CSVWriter(sink, SCHEMA) if as_csv else pq.ParquetWriter(sink, SCHEMA) as writer:
        for shard in manifest.shards:
            columns = read_shard(folder, manifest, shard).columns()
            offsets = group_offsets(columns)
            for images in np.array_split(np.arange(shard.rows), -(-shard.rows // _IMAGES_AT_ONCE)):
                content = take_images(manifest.config, columns, offsets, images)
                writer.write_table(_rows(content, manifest.classes, spreadsheet_text if as_csv else str))
                yield sink.taken()
    yield sink.taken()


def _rows(content: Content, classes: Sequence[str], escape: Callable[[str], str]) -> Any:
    targets, images, located = content.targets, content.images, Located(content.targets)
    image, box, priors = targets.image, targets.box_row, located.assigner.priors

    def chosen(names: Iterable[str], rows: Indices) -> Any:
        return to_arrow(texts(list(map(escape, names))), pa.string()).take(to_arrow(rows, pa.int64()))

    words = {
        "image_id": chosen(images.image_id, image),
        "file_name": chosen(images.file_name, image),
        "class_name": chosen(classes, content.target_class),
        "status": chosen(STATUS_NAMES.tolist(), targets.box_code[box]),
    }
    anchors = priors.shapes[:, priors.first_shape[targets.level] + targets.anchor]
    numbers = (
        targets.columns()
        | {"source": images.source[image], "box_id": content.box_id[box], "class": content.target_class}
        | dict(zip(("anchor_width", "anchor_height"), anchors))
        | dict(zip(("x1", "y1", "x2", "y2"), content.in_source_pixels(located.decoded(), image).round(3).T))
    )
    arrays = [
        words[name] if name in words else to_arrow(numbers[name], kind)
        for name, kind in zip(SCHEMA.names, SCHEMA.types)
    ]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)
