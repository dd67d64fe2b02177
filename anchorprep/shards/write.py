"""Write shards: assign each row group's boxes, make its table, and write it."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anchorprep import limits
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import Content, ImageFile
from anchorprep.shards.destination import Destination
from anchorprep.shards.manifest import Settings, Shard, shard_file
from anchorprep.shards.schema import IMAGE, schema_for, to_table
from anchorprep.targets.outcome import ROW_GROUP_IMAGES, Outcome, assign, row_groups, shard_starts

_ROW_GROUP_BYTES, _SHARD_BYTES = 4 * limits.MIB, 256 * limits.MIB  # of images
# Compressing every column with zstd would save a third of the bytes, and take twice as long.
_IN_SMALL_STEPS = ("grid_y", "grid_x", "anchor", "ignore_slots", "target_class")
_UNCOMPRESSED = (*_IN_SMALL_STEPS, "tx", "ty", "iou", IMAGE)
_VALUES_AT_ONCE = 1 << 16
_ONE_PAGE = 1 << 30  # so that a row group's images lie end to end, and one can be read without the others

Written = tuple[Shard, Outcome]


def write_targets(
    placed: Placed, config: Config, settings: Settings, to: Destination, workers: Workers
) -> list[Written]:
    """Shards without images. Each is one task for a worker."""
    starts = shard_starts(placed.rows.box_count, settings.shard_size)
    tasks = (
        partial(_targets_shard, part, config, settings, name, to.place_for(name, workers.are_remote))
        for name, part in zip(map(shard_file, range(len(starts))), placed.split(starts))
    )
    written = []
    for (shard, outcome), data in workers.run(tasks, len(starts), "encoding"):
        to.add(shard.file, data)
        written.append((shard, outcome))
    return written


def _targets_shard(
    placed: Placed, config: Config, settings: Settings, name: str, place: str | None
) -> tuple[Written, bytes | None]:
    """Writes the shard to `place`, or else returns its bytes."""
    memory = io.BytesIO()
    with storage.new_file(place) if place else nullcontext(memory) as file:
        written = _write_shard(file, name, ((group, ()) for group in row_groups(placed)), config, settings)
    return written, None if place else memory.getvalue()


def write_with_images(
    placed: Placed, images: Iterable[tuple[int, ImageFile]], config: Config, settings: Settings, to: Destination
) -> list[Written]:
    """This process packs the images in order. So the cuts, which go by bytes, do not depend on the workers."""
    written, most_images = [], shard_starts(placed.rows.box_count, settings.shard_size).step
    for number, groups in groupby(_image_groups(images, most_images), lambda group: group.shard):
        name, parts = shard_file(number), ((placed.take(np.array(group.rows)), group.images) for group in groups)
        with storage.new_file(cast(str, to.place_for(name, from_any_machine=False))) as file:
            written.append(_write_shard(file, name, parts, config, settings))
        to.add(name, None)
    return written


def _write_shard(
    file: BinaryIO, name: str, groups: Iterable[tuple[Placed, Sequence[ImageFile]]], config: Config, settings: Settings
) -> Written:
    sink, schema = _Checksummed(file), schema_for(config, has_images=settings.image_format is not None)
    outcomes, rows = [], 0
    with _parquet_writer(sink, schema) as writer:
        for placed, images in groups:
            targets, outcome = assign(placed, config, settings.rescue_iou)
            table = to_table(Content.of(placed, targets, outcome.reason), schema, images)
            writer.write_table(table)
            outcomes.append(outcome)
            rows += len(table)
    return Shard(name, rows, sink.length, sink.digest.hexdigest()), Outcome.join(outcomes)


class _ImageGroup(NamedTuple):
    """A row group."""

    shard: int
    rows: list[int]
    images: list[ImageFile]


def _image_groups(images: Iterable[tuple[int, ImageFile]], most_images: int) -> Iterator[_ImageGroup]:
    group = _ImageGroup(0, [], [])
    group_bytes = shard_bytes = shard_images = 0
    for row, image in images:
        group.rows.append(row)
        group.images.append(image)
        group_bytes, shard_bytes = group_bytes + len(image.data), shard_bytes + len(image.data)
        shard_images += 1
        ends_shard = shard_bytes >= _SHARD_BYTES or shard_images == most_images
        if ends_shard or group_bytes >= _ROW_GROUP_BYTES or len(group.rows) == ROW_GROUP_IMAGES:
            yield group
            group, group_bytes = _ImageGroup(group.shard + ends_shard, [], []), 0
        if ends_shard:
            shard_bytes = shard_images = 0
    if group.rows:
        yield group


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


def _parquet_writer(sink: _Checksummed, schema: Any) -> Any:
    paths = {path: field.name for field in schema for path in _paths(field.name, field.type)}
    return pq.ParquetWriter(
        sink,
        schema,
        compression={path: "none" if column in _UNCOMPRESSED else "snappy" for path, column in paths.items()},
        column_encoding={path: "DELTA_BINARY_PACKED" for path, column in paths.items() if column in _IN_SMALL_STEPS},
        use_dictionary=False,  # compression does as well on these columns, sooner
        write_batch_size=_VALUES_AT_ONCE,
        write_statistics=["image_id", "source"],
        data_page_size=_ONE_PAGE if IMAGE in schema.names else None,
    )


def _paths(name: str, kind: Any) -> list[str]:
    """Parquet's names for a column's values."""
    if hasattr(kind, "value_type"):
        return _paths(f"{name}.list.element", kind.value_type)
    return [f"{name}.{field.name}" for field in kind] if pa.types.is_struct(kind) else [name]
