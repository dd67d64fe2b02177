"""The shards' columns, to and from NumPy.

Arrays cross over as buffers: pyarrow's own converters would load pandas, which takes longer than a small job.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from anchorprep.arrays import Array, Indices, offsets_of, ranges
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Size
from anchorprep.shards.content import Content
from anchorprep.targets.result import STATUS_NAMES, Status

CONFIG_HASH_KEY = b"anchorprep.config_hash"

INPUT_COLUMNS = ("input_width", "input_height")  # since format version 2
IMAGE_COLUMNS = {
    **dict.fromkeys(("image_id", "file_name"), pa.string()),
    **dict.fromkeys(("source", "width", "height"), pa.int32()),
    **dict.fromkeys(("scale_x", "scale_y", "pad_x", "pad_y"), pa.float32()),
    **dict.fromkeys(INPUT_COLUMNS, pa.int32()),
}
# Each group's per-image count → its parallel lists, with the type of their items.
LIST_COLUMNS = {
    "box_count": {
        "box_id": pa.int64(),
        "box_class": pa.int32(),
        "box_xyxy": pa.list_(pa.float32(), 4),
        "box_status": pa.string(),
    },
    "target_count": {
        "target_box": pa.int32(),
        **dict.fromkeys(("level", "grid_y", "grid_x", "anchor"), pa.int16()),
        **dict.fromkeys(("tx", "ty", "tw", "th", "iou"), pa.float32()),
    },
    "ignore_count": {"ignore_slots": pa.int32()},
}
SCHEMA = pa.schema(
    [
        *IMAGE_COLUMNS.items(),
        *((name, pa.list_(item)) for group in LIST_COLUMNS.values() for name, item in group.items()),
    ]
)
# The same groups as flat NumPy columns, in which the status is a code.
FLAT_GROUPS = {
    count: ["box_code" if name == "box_status" else name for name in group] for count, group in LIST_COLUMNS.items()
}
PER_IMAGE = (*IMAGE_COLUMNS, *FLAT_GROUPS)
_STATUSES = STATUS_NAMES[: Status.SKIPPED].tolist()
_STATUS_BYTES = np.array(_STATUSES, "S8")


def to_table(content: Content) -> Any:
    """One row for each image."""
    columns = content.columns()
    arrays = [_flat(columns[name], kind) for name, kind in IMAGE_COLUMNS.items()]
    for count, group in LIST_COLUMNS.items():
        offsets = _flat(offsets_of(columns[count]), pa.int32())
        for name, kind in group.items():
            items = _statuses(columns["box_code"]) if name == "box_status" else _flat(columns[name], kind)
            arrays.append(pa.ListArray.from_arrays(offsets, items))
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def from_table(table: Any, config: Config) -> Content:
    """The reverse of `to_table`. Raises ValueError where the table cannot have come from it."""
    if not table.schema.equals(SCHEMA):
        raise ValueError("its schema is not that of its format version")
    columns = {name: _numpy(table[name].combine_chunks(), name) for name in IMAGE_COLUMNS}
    for count, group in LIST_COLUMNS.items():
        for name in group:
            lists = table[name].combine_chunks()
            lengths = np.diff(_numpy(lists.offsets, name)).astype(np.int64)
            if lists.null_count or not np.array_equal(columns.setdefault(count, lengths), lengths):
                raise ValueError(f"`{name}` does not run in parallel with the lists beside it")
            if name == "box_status":
                columns["box_code"] = _codes(lists.values)
            else:
                columns[name] = _numpy(lists.values, name)
    return Content.from_columns(config, columns)


def from_version_1(table: Any, input_size: Size) -> Any:
    """The same table in version 2. In version 1, every image had the config's input size."""
    for name, side in zip(INPUT_COLUMNS, input_size):
        table = table.add_column(SCHEMA.get_field_index(name), name, _flat(np.full(len(table), side), pa.int32()))
    return table


def group_offsets(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {count: offsets_of(columns[count]) for count in FLAT_GROUPS}


def take_images(
    config: Config, columns: Mapping[str, Array], offsets: Mapping[str, Indices], images: Indices
) -> Content:
    """These images alone; `offsets` are the columns' `group_offsets`."""
    chosen = {name: columns[name][images] for name in PER_IMAGE}
    for count, names in FLAT_GROUPS.items():
        rows = ranges(offsets[count][:-1][images], chosen[count])
        for name in names:
            chosen[name] = columns[name].take(rows, axis=0)
    return Content.from_columns(config, chosen)


def _flat(values: Array, kind: Any) -> Any:
    if kind == pa.string():
        encoded = [text.encode() for text in values.tolist()]
        return _strings(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(_flat(values.ravel(), kind.value_type), kind.list_size)
    values = np.ascontiguousarray(values, _dtype(kind))
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def _strings(text: bytes, lengths: Array) -> Any:
    offsets = pa.py_buffer(offsets_of(lengths).astype(np.int32))
    return pa.Array.from_buffers(pa.string(), len(lengths), [None, offsets, pa.py_buffer(text)])


def _statuses(code: Array) -> Any:
    return _strings(_STATUS_BYTES.take(code).tobytes().replace(b"\0", b""), np.take(list(map(len, _STATUSES)), code))


def _codes(statuses: Any) -> Array:
    encoded = statuses.dictionary_encode(null_encoding="encode")
    names = encoded.dictionary.to_pylist()
    if unknown := [name for name in names if name not in _STATUSES]:
        raise ValueError(f"`box_status` holds {unknown[0]!r}")
    codes: Array = np.array([_STATUSES.index(name) for name in names], np.uint8).take(_numpy(encoded.indices, ""))
    return codes


def _numpy(values: Any, name: str) -> Array:
    if values.null_count:
        raise ValueError(f"`{name}` holds nulls")
    if values.type == pa.string():
        return np.fromiter(values.to_pylist(), object, len(values))
    if pa.types.is_fixed_size_list(values.type):
        return _numpy(values.values, name).reshape(-1, values.type.list_size)
    items = np.frombuffer(values.buffers()[1] or b"", _dtype(values.type), len(values) + values.offset)
    return items[values.offset :]


def _dtype(kind: Any) -> str:
    return f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}"
