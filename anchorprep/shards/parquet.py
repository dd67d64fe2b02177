"""One shard's bytes: writing them, and reading them back against the manifest."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import Manifest, Shard, checked_bytes
from anchorprep.shards.schema import CONFIG_HASH_KEY, SCHEMA, from_table, from_version_1, to_table


def _path(column: str) -> str:
    """Parquet's name for the column's values."""
    kind = SCHEMA.field(column).type
    while hasattr(kind, "value_type"):
        column, kind = f"{column}.list.element", kind.value_type
    return column


# Compressing every column with zstd would save a third of the bytes, and take twice as long.
_PATHS = list(map(_path, SCHEMA.names))
_IN_SMALL_STEPS = list(map(_path, ("grid_y", "grid_x", "anchor", "ignore_slots")))
_UNCOMPRESSED = {*_IN_SMALL_STEPS, *map(_path, ("tx", "ty", "iou"))}
_VALUES_AT_ONCE = 1 << 16


def shard_bytes(row_groups: Iterable[Content], hash_of_config: str) -> memoryview:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        SCHEMA.with_metadata({CONFIG_HASH_KEY: hash_of_config}),
        compression={path: "none" if path in _UNCOMPRESSED else "snappy" for path in _PATHS},
        column_encoding=dict.fromkeys(_IN_SMALL_STEPS, "DELTA_BINARY_PACKED"),
        use_dictionary=False,  # compression does as well on these columns, sooner
        write_batch_size=_VALUES_AT_ONCE,
        write_statistics=["image_id", "source"],
    ) as writer:
        for content in row_groups:
            writer.write_table(to_table(content))
    return memoryview(sink.getvalue())


def read_shard(folder: str, manifest: Manifest, shard: Shard) -> Content:
    """The shard's content, once it is seen to be the one that the manifest lists."""
    path, data = storage.join(folder, shard.file), checked_bytes(folder, shard)
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if (file.schema_arrow.metadata or {}).get(CONFIG_HASH_KEY) != manifest.config_hash.encode():
            raise ValueError("it was encoded with another config than the manifest's")
        if file.metadata.num_rows != shard.rows:
            raise ValueError(f"it has {file.metadata.num_rows} rows, not {shard.rows}")
        table = file.read(use_threads=False)
        if manifest.format_version == 1:
            table = from_version_1(table, manifest.config.resizing.usual_input)
        return from_table(table, manifest.config)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: {error}; run `anchorprep encode` again") from None


def is_shard(path: str) -> bool:
    """Whether anchorprep wrote this file, going by its footer."""
    try:
        with storage.open_binary(path) as file:
            return CONFIG_HASH_KEY in (pq.read_schema(file).metadata or {})
    except (ValueError, OSError, pa.ArrowException):
        return False
