"""Shards → one row for each target, as Parquet or CSV."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from anchorprep.arrays import Indices, texts
from anchorprep.names import spreadsheet_text
from anchorprep.shards.arrow import to_arrow
from anchorprep.shards.content import Content, group_offsets, take_images
from anchorprep.shards.manifest import Manifest
from anchorprep.shards.parquet import read_shard
from anchorprep.targets.assigner import Located
from anchorprep.targets.result import STATUS_NAMES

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
