"""One shard's bytes: writing them, and reading them back against the manifest."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anchorprep.arrays import Integers, offsets_of
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.arrow import to_numpy
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import Manifest, Shard, require_whole
from anchorprep.shards.schema import CONFIG_HASH_KEY, PICTURE, PICTURE_BYTES, schema_for
from anchorprep.shards.table import from_table

# Compressing every column with zstd would save a third of the bytes, and take twice as long.
_IN_SMALL_STEPS = ("grid_y", "grid_x", "anchor", "ignore_slots")
_UNCOMPRESSED = (*_IN_SMALL_STEPS, "tx", "ty", "iou", PICTURE)
_VALUES_AT_ONCE = 1 << 16
_ONE_PAGE = 1 << 30  # so that a row group's pictures lie end to end, and one can be read without the others
_LENGTH_BYTES = 4  # before each picture


class _Checksummed(io.RawIOBase):
    """Passes what is written on to a file, and keeps its length and SHA-256."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.length, self.digest = file, 0, sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.digest.update(data)
        self.length += len(data)
        return len(data)


def write_shard(file: BinaryIO, name: str, schema: Any, row_groups: Iterable[Any]) -> Shard:
    sink, rows = _Checksummed(file), 0
    paths = {path: field.name for field in schema for path in _paths(field.name, field.type)}
    with pq.ParquetWriter(
        sink,
        schema,
        compression={path: "none" if column in _UNCOMPRESSED else "snappy" for path, column in paths.items()},
        column_encoding={path: "DELTA_BINARY_PACKED" for path, column in paths.items() if column in _IN_SMALL_STEPS},
        use_dictionary=False,  # compression does as well on these columns, sooner
        write_batch_size=_VALUES_AT_ONCE,
        write_statistics=["image_id", "source"],
        data_page_size=_ONE_PAGE if PICTURE in schema.names else None,
    ) as writer:
        for table in row_groups:
            writer.write_table(table)
            rows += len(table)
    return Shard(name, rows, sink.length, sink.digest.hexdigest())


def _paths(name: str, kind: Any) -> list[str]:
    """Parquet's names for a column's values."""
    if hasattr(kind, "value_type"):
        return _paths(f"{name}.list.element", kind.value_type)
    return [f"{name}.{field.name}" for field in kind] if pa.types.is_struct(kind) else [name]


def read_shard(folder: str, manifest: Manifest, shard: Shard, is_checked: bool = False) -> Content:
    """All but the pictures, once the shard is seen to be the one that the manifest lists."""
    if not is_checked:
        require_whole(folder, shard)
    with _opened(folder, shard) as file:
        stored, expected = (
            file.schema_arrow,
            schema_for(manifest.config, bool(manifest.photos), manifest.format_version),
        )
        if (stored.metadata or {}).get(CONFIG_HASH_KEY) != manifest.config_hash.encode():
            raise ValueError("it was encoded with another config than the manifest's")
        if file.metadata.num_rows != shard.rows:
            raise ValueError(f"it has {file.metadata.num_rows} rows, not {shard.rows}")
        if not stored.equals(expected):
            raise ValueError("its schema is not that of its format version")
        table = file.read([name for name in stored.names if name != PICTURE], use_threads=False)
        return from_table(table, manifest.config)


def picture_spans(folder: str, shard: Shard) -> Integers:
    """(rows, 2) where in the file each picture starts, with its length before it, and where it ends."""
    with _opened(folder, shard) as file:
        lengths = to_numpy(file.read([PICTURE_BYTES], use_threads=False)[0].combine_chunks(), PICTURE_BYTES)
        column = [each.path for each in file.schema].index(f"{PICTURE}.bytes")
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    # A row group's pictures end where its column does.
    rows, chunks = np.array([group.num_rows for group in groups]), [group.column(column) for group in groups]
    group_ends = np.array([chunk.data_page_offset + chunk.total_compressed_size for chunk in chunks])
    offsets = offsets_of(lengths.astype(np.int64) + _LENGTH_BYTES)
    shift = (group_ends - offsets[rows.cumsum()]).repeat(rows)
    return np.stack([offsets[:-1] + shift, offsets[1:] + shift], axis=1)


def read_picture(path: str, start: int, end: int) -> bytes:
    with storage.naming(path), storage.open_binary(path) as file:
        file.seek(start)
        data = file.read(end - start)
    if int.from_bytes(data[:_LENGTH_BYTES], "little") != end - start - _LENGTH_BYTES:
        raise InputError(f"{path}: has changed since it was opened; open it again")
    return data[_LENGTH_BYTES:]


@contextmanager
def _opened(folder: str, shard: Shard) -> Iterator[Any]:
    path = storage.join(folder, shard.file)
    with storage.open_binary(path) as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False)
        except (ValueError, OSError, pa.ArrowException) as error:
            raise InputError(f"{path}: {error}; run `anchorprep encode` again") from None


def is_shard(path: str) -> bool:
    """Whether anchorprep wrote this file, going by its footer."""
    try:
        with storage.open_binary(path) as file:
            return CONFIG_HASH_KEY in (pq.read_schema(file).metadata or {})
    except (ValueError, OSError, pa.ArrowException):
        return False
