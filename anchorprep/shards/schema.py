"""The shards' columns: their types, and what each says of itself."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from anchorprep.arrays import offsets_of, texts
from anchorprep.detector.config import Config
from anchorprep.detector.placement import InputSizes
from anchorprep.photos.find import stem
from anchorprep.shards.arrow import joined_bytes, names_to_arrow, names_to_codes, to_arrow, to_numpy
from anchorprep.shards.content import Content, ImageFile, derived_lists
from anchorprep.shards.manifest import FORMAT_VERSION, config_hash
from anchorprep.targets.coders import formulas
from anchorprep.targets.result import REASON_NAMES, STATUS_NAMES, Status, Targets

CONFIG_HASH_KEY = b"anchorprep.config_hash"
IMAGE, IMAGE_BYTES, PHOTO_HASH = "image", "image_bytes", "photo_sha256"
# Hugging Face datasets takes only int64 for a ClassLabel. Before version 4, and in memory, these are int32.
CLASS_COLUMNS = ("box_class", "target_class")


_INPUT = "input = source · scale + pad"
_BOX, _TARGET = "For each box: ", "For each target: "

_STATUSES = STATUS_NAMES[: Status.SKIPPED].tolist()
# The columns of names → the flat column of codes for each, and the names
_NAMED = {"box_status": ("box_code", _STATUSES), "box_lost_reason": ("box_reason", REASON_NAMES.tolist())}


class Column(NamedTuple):
    kind: Any  # of a value, or of a list's items
    meaning: str  # {x}, {y}, {w} and {h} stand for the config's formulas
    since: int = 1  # the format version


PER_ROW = {
    "image_id": Column(pa.string(), "The source's own id; with `source`, the row's key"),
    "file_name": Column(pa.string(), "The photo's name in the source"),
    "source": Column(pa.int32(), "Position among the sources"),
    "width": Column(pa.int32(), "Of the source image, in pixels"),
    "height": Column(pa.int32(), "Of the source image, in pixels"),
    "scale_x": Column(pa.float32(), _INPUT),
    "scale_y": Column(pa.float32(), _INPUT),
    "pad_x": Column(pa.float32(), _INPUT),
    "pad_y": Column(pa.float32(), _INPUT),
    "input_width": Column(pa.int32(), "Of the network's padded input, which sets the grids", since=2),
    "input_height": Column(pa.int32(), "Of the network's padded input, which sets the grids", since=2),
}
# Each group's count for each image → its parallel lists
LISTS = {
    "box_count": {
        "box_id": Column(pa.int64(), _BOX + "COCO's id, or else its position in its file"),
        "box_class": Column(pa.int64(), _BOX + "its index in the manifest's classes. Targets have `target_class`"),
        "box_xyxy": Column(pa.list_(pa.float32(), 4), _BOX + "its corners in input pixels"),
        "box_status": Column(pa.string(), _BOX + "assigned, rescued, lost or ignored"),
        "box_lost_reason": Column(pa.string(), _BOX + "why it has no target; null unless it is lost", since=3),
    },
    "target_count": {
        "target_box": Column(pa.int32(), _TARGET + "its box's position in this row's box lists, from 0"),
        "target_class": Column(pa.int64(), _TARGET + "its index in the manifest's classes", since=3),
        "level": Column(pa.int16(), _TARGET + "its level, from 0 for the finest"),
        "grid_y": Column(pa.int16(), _TARGET + "its cell's row"),
        "grid_x": Column(pa.int16(), _TARGET + "its cell's column"),
        "anchor": Column(pa.int16(), _TARGET + "its anchor's position in the cell"),
        "tx": Column(pa.float32(), _TARGET + "{x}"),
        "ty": Column(pa.float32(), _TARGET + "{y}"),
        "tw": Column(pa.float32(), _TARGET + "{w}"),
        "th": Column(pa.float32(), _TARGET + "{h}"),
        "iou": Column(pa.float32(), _TARGET + "its box's IoU with the anchor; for YOLO, that of their shapes"),
    },
    "ignore_count": {
        "ignore_slots": Column(
            pa.int32(), "Neither targets nor background: level offset + (grid_y · columns + grid_x) · anchors + anchor"
        )
    },
}
_WITH_IMAGES = {
    IMAGE: Column(
        pa.struct([("bytes", pa.binary()), ("path", pa.string())]), "The network's input, as a JPEG or PNG file"
    ),
    IMAGE_BYTES: Column(pa.int32(), "The length of that file"),
    PHOTO_HASH: Column(pa.string(), "The SHA-256 of the photo's file, in hexadecimal", since=4),
}


def schema_for(config: Config, has_images: bool, version: int = FORMAT_VERSION) -> Any:
    lists = {name: each._replace(kind=pa.list_(each.kind)) for group in LISTS.values() for name, each in group.items()}
    columns, words = PER_ROW | lists | (_WITH_IMAGES if has_images else {}), formulas(config)
    fields = [
        pa.field(name, column.kind, metadata={"description": column.meaning.format(**words)})
        for name, column in columns.items()
        if column.since <= version
    ]
    if version < 4:
        fields = [field.with_type(pa.list_(pa.int32())) if field.name in CLASS_COLUMNS else field for field in fields]
    labels = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": config.classes}}
    features = dict.fromkeys(CLASS_COLUMNS, labels) | ({IMAGE: {"_type": "Image"}} if has_images else {})
    return pa.schema(
        fields, {CONFIG_HASH_KEY: config_hash(config), b"huggingface": json.dumps({"info": {"features": features}})}
    )


def to_table(content: Content, schema: Any, images: Sequence[ImageFile] = ()) -> Any:
    columns = content.columns()
    arrays = [to_arrow(columns[name], column.kind) for name, column in PER_ROW.items()]
    for count, group in LISTS.items():
        offsets = to_arrow(offsets_of(columns[count]), pa.int32())
        for name, column in group.items():
            if name in _NAMED:
                items = names_to_arrow(columns[_NAMED[name][0]], _NAMED[name][1])
            else:
                items = to_arrow(columns[name], column.kind)
            arrays.append(pa.ListArray.from_arrays(offsets, items))
    if images:
        files = joined_bytes([image.data for image in images], pa.binary())
        names = [f"{stem(name)}.{image.suffix}" for name, image in zip(content.images.file_name, images)]
        arrays.append(pa.StructArray.from_arrays([files, to_arrow(texts(names), pa.string())], ["bytes", "path"]))
        arrays.append(to_arrow(np.array([len(image.data) for image in images]), pa.int32()))
        arrays.append(to_arrow(texts([image.photo_sha256 for image in images]), pa.string()))
    return pa.Table.from_arrays(arrays, schema=schema)


def from_table(table: Any, config: Config) -> Content:
    """The reverse, from any format version. Raises ValueError where the table cannot have come from `to_table`."""
    stored = set(table.column_names)
    columns = {name: to_numpy(table[name].combine_chunks(), name) for name in PER_ROW if name in stored}
    for count, group in LISTS.items():
        for name in filter(stored.__contains__, group):
            lists = table[name].combine_chunks()
            lengths = np.diff(to_numpy(lists.offsets, name)).astype(np.int64)
            if lists.null_count or not np.array_equal(columns.setdefault(count, lengths), lengths):
                raise ValueError(f"`{name}` does not run in parallel with the lists beside it")
            if name in _NAMED:
                columns[_NAMED[name][0]] = names_to_codes(lists.values, _NAMED[name][1], name)
            else:
                columns[name] = to_numpy(lists.values, name)
    columns |= {name: columns[name].astype(np.int32, copy=False) for name in CLASS_COLUMNS if name in stored}
    if "input_width" not in stored:  # in version 1, every image had the config's input
        columns["input_width"], columns["input_height"] = InputSizes.same(config.resizing.usual_input, len(table)).sides
    if "target_class" not in stored:  # before version 3
        columns |= derived_lists(Targets.from_columns(config, columns))
    return Content.from_columns(config, columns)
