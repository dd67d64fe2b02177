"""The shards' columns: their types, and what each says of itself."""

import json
from typing import Any, NamedTuple

import pyarrow as pa

from anchorprep.detector.config import Config
from anchorprep.detector.stored import FORMAT_VERSION, config_hash
from anchorprep.targets.coders import formulas

CONFIG_HASH_KEY = b"anchorprep.config_hash"
PICTURE, PICTURE_BYTES = "image", "image_bytes"


class Column(NamedTuple):
    kind: Any  # of a value, or of a list's items
    meaning: str  # {x}, {y}, {w} and {h} stand for the config's formulas
    since: int = 1  # the format version


_INPUT = "input = source · scale + pad"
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
_BOX, _TARGET = "For each box: ", "For each target: "
# Each group's count for each image → its parallel lists
LISTS = {
    "box_count": {
        "box_id": Column(pa.int64(), _BOX + "COCO's id, or else its position in its file"),
        "box_class": Column(pa.int32(), _BOX + "its index in the manifest's classes. Targets have `target_class`"),
        "box_xyxy": Column(pa.list_(pa.float32(), 4), _BOX + "its corners in input pixels"),
        "box_status": Column(pa.string(), _BOX + "assigned, rescued, lost or ignored"),
        "box_lost_reason": Column(pa.string(), _BOX + "why it has no target; null unless it is lost", since=3),
    },
    "target_count": {
        "target_box": Column(pa.int32(), _TARGET + "its box's position in this row's box lists, from 0"),
        "target_class": Column(pa.int32(), _TARGET + "its index in the manifest's classes", since=3),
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
_PICTURES = {
    PICTURE: Column(
        pa.struct([("bytes", pa.binary()), ("path", pa.string())]), "The network's input, as a JPEG or PNG file"
    ),
    PICTURE_BYTES: Column(pa.int32(), "The length of that file"),
}
_AS_PICTURE = {b"huggingface": json.dumps({"info": {"features": {PICTURE: {"_type": "Image"}}}})}


def schema_for(config: Config, has_pictures: bool, version: int = FORMAT_VERSION) -> Any:
    lists = {name: each._replace(kind=pa.list_(each.kind)) for group in LISTS.values() for name, each in group.items()}
    columns, words = PER_ROW | lists | (_PICTURES if has_pictures else {}), formulas(config)
    fields = [
        pa.field(name, column.kind, metadata={"description": column.meaning.format(**words)})
        for name, column in columns.items()
        if column.since <= version
    ]
    return pa.schema(fields, {CONFIG_HASH_KEY: config_hash(config)} | (_AS_PICTURE if has_pictures else {}))
