"""NumPy columns to and from Arrow arrays.

They cross over as buffers: pyarrow's own converters would load pandas, which takes longer than a small job.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from anchorprep.arrays import Array, Integers, offsets_of


def to_arrow(values: Array, kind: Any) -> Any:
    if kind == pa.string():
        return joined_bytes([text.encode() for text in values.tolist()], kind)
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel(), kind.value_type), kind.list_size)
    values = np.ascontiguousarray(values, _dtype(kind))
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def joined_bytes(items: Sequence[bytes], kind: Any) -> Any:
    return _packed(b"".join(items), np.fromiter(map(len, items), np.int64, len(items)), kind)


def names_to_arrow(codes: Integers, names: Sequence[str | None]) -> Any:
    """Each code's name. None is null."""
    encoded = [(name or "").encode() for name in names]
    lengths = np.take(list(map(len, encoded)), codes)
    is_named = lengths > 0
    text = np.array(encoded).take(codes[is_named]).tobytes().replace(b"\0", b"")
    return _packed(text, lengths, pa.string(), pa.py_buffer(np.packbits(is_named, bitorder="little")))


def names_to_codes(values: Any, names: Sequence[str | None], column: str) -> Integers:
    encoded = values.dictionary_encode(null_encoding="encode")
    found = encoded.dictionary.to_pylist()
    if unknown := [name for name in found if name not in names]:
        raise ValueError(f"`{column}` holds {unknown[0]!r}")
    codes: Integers = np.array(list(map(names.index, found)), np.uint8).take(to_numpy(encoded.indices, column))
    return codes


def _packed(data: bytes, lengths: Integers, kind: Any, validity: Any = None) -> Any:
    offsets = pa.py_buffer(offsets_of(lengths).astype(np.int32))
    return pa.Array.from_buffers(kind, len(lengths), [validity, offsets, pa.py_buffer(data)])


def to_numpy(values: Any, name: str) -> Array:
    if values.null_count:
        raise ValueError(f"`{name}` holds nulls")
    if values.type == pa.string():
        return np.fromiter(values.to_pylist(), object, len(values))
    if pa.types.is_fixed_size_list(values.type):
        return to_numpy(values.values, name).reshape(-1, values.type.list_size)
    items = np.frombuffer(values.buffers()[1] or b"", _dtype(values.type), len(values) + values.offset)
    return items[values.offset :]


def _dtype(kind: Any) -> str:
    return f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}"
