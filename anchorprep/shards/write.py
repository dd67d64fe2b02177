"""Assign a data set's boxes, and write them as shards."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anchorprep import limits
from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import Content, Picture
from anchorprep.shards.destination import Destination
from anchorprep.shards.images import make_pictures, photos_hash
from anchorprep.shards.manifest import BadImage, Photos, Settings, Shard, shard_file
from anchorprep.shards.schema import PICTURE, schema_for
from anchorprep.targets.outcome import ROW_GROUP_IMAGES, Outcome, assign, shard_starts

_ROW_GROUP_BYTES, _SHARD_BYTES = 4 * limits.MIB, 256 * limits.MIB  # of pictures

# Compressing every column with zstd would save a third of the bytes, and take twice as long.
_IN_SMALL_STEPS = ("grid_y", "grid_x", "anchor", "ignore_slots")
_UNCOMPRESSED = (*_IN_SMALL_STEPS, "tx", "ty", "iou", PICTURE)
_VALUES_AT_ONCE = 1 << 16
_ONE_PAGE = 1 << 30  # so that a row group's pictures lie end to end, and one can be read without the others


class Written(NamedTuple):
    shards: list[Shard]
    outcome: Outcome
    photos: Photos | None = None


def write_targets(placed: Placed, config: Config, settings: Settings, to: Destination, workers: Workers) -> Written:
    starts = shard_starts(placed.rows.box_count, settings.shard_size)
    files = list(map(shard_file, range(len(starts))))
    tasks = (
        partial(_encode_shard, part, config, settings.rescue_iou, file, to.place_for(file, workers.are_remote))
        for file, part in zip(files, placed.split(starts))
    )
    shards, outcomes = [], []
    for shard, data, outcome in workers.run(tasks, len(starts), "encoding"):
        to.add(shard.file, data)
        shards.append(shard)
        outcomes.append(outcome)
    return Written(shards, Outcome.join(outcomes))


def _encode_shard(
    placed: Placed, config: Config, rescue_iou: float | None, name: str, place: str | None
) -> tuple[Shard, bytes | None, Outcome]:
    """Writes the shard to `place`, or else returns its bytes."""
    encoder, memory = ShardEncoder(config, rescue_iou, has_pictures=False), io.BytesIO()
    with storage.new_file(place) if place else nullcontext(memory) as file:
        shard = encoder.write(file, name, [(placed, ())])
    return shard, None if place else memory.getvalue(), Outcome.join(encoder.outcomes)


class ShardEncoder:
    """Assigns boxes as it writes them, and keeps what became of each."""

    def __init__(self, config: Config, rescue_iou: float | None, has_pictures: bool) -> None:
        self._config, self._rescue_iou, self._has_pictures = config, rescue_iou, has_pictures
        self.outcomes: list[Outcome] = []

    def write(self, file: BinaryIO, name: str, parts: Iterable[tuple[Placed, Sequence[Picture]]]) -> Shard:
        """A part that has pictures must fit in one row group."""
        from anchorprep.shards.schema import to_table

        schema = schema_for(self._config, self._has_pictures)

        def row_groups() -> Iterator[Any]:
            for placed, pictures in parts:
                for group, targets, outcome in assign(placed, self._config, self._rescue_iou):
                    self.outcomes.append(outcome)
                    yield to_table(Content.of(group, targets, outcome.reason), schema, pictures)

        return write_shard(file, name, schema, row_groups())


class _RowGroup(NamedTuple):
    shard: int
    images: list[int]
    pictures: list[Picture]


def write_with_images(
    annotations: Annotations,
    config: Config,
    settings: Settings,
    to: Destination,
    workers: Workers,
    tell: Callable[[str, str], None],
) -> Written:
    """`tell` is given each bad photo. Unless those are to be skipped, they end the run once all have been named."""
    placed, digests, bad = Placed.of(annotations, config.resizing), [], []

    def good_pictures() -> Iterator[tuple[int, Picture]]:
        for row, made in enumerate(make_pictures(annotations, placed, settings.image_format or "auto", workers)):
            digests.append(made.digest)
            if made.picture is None:
                tell("skipped" if settings.skip_bad_images else "bad image", made.message)
                bad.append(BadImage(int(annotations.source[row]), annotations.image_id[row], made.reason))
            elif settings.skip_bad_images or not bad:
                yield row, made.picture

    encoder, shards = ShardEncoder(config, settings.rescue_iou, has_pictures=True), []
    most_images = shard_starts(annotations.box_count, settings.shard_size).step
    for number, groups in groupby(_row_groups(good_pictures(), most_images), lambda group: group.shard):
        name, parts = shard_file(number), ((placed.take(np.array(group.images)), group.pictures) for group in groups)
        with storage.new_file(cast(str, to.place_for(name, from_any_machine=False))) as file:
            shards.append(encoder.write(file, name, parts))
        to.add(name, None)

    photos = Photos(photos_hash(digests), bad)
    if bad and (not settings.skip_bad_images or photos.applied(annotations).box_ignored.all()):
        way_out = (
            "as no box is left without them"
            if settings.skip_bad_images
            else "or pass --skip-bad-images to leave them out"
        )
        raise InputError(
            f"{len(bad):,} of {len(digests):,} photos cannot be used, so nothing was written; mend them or point "
            f"--images at their folder, {way_out}"
        )
    return Written(shards, Outcome.join(encoder.outcomes), photos)


def _row_groups(pictures: Iterable[tuple[int, Picture]], most_images: int) -> Iterator[_RowGroup]:
    group = _RowGroup(0, [], [])
    group_bytes = shard_bytes = shard_images = 0
    for image, picture in pictures:
        group.images.append(image)
        group.pictures.append(picture)
        group_bytes, shard_bytes = group_bytes + len(picture.data), shard_bytes + len(picture.data)
        shard_images += 1
        ends_shard = shard_bytes >= _SHARD_BYTES or shard_images == most_images
        if ends_shard or group_bytes >= _ROW_GROUP_BYTES or len(group.images) == ROW_GROUP_IMAGES:
            yield group
            group, group_bytes = _RowGroup(group.shard + ends_shard, [], []), 0
        if ends_shard:
            shard_bytes = shard_images = 0
    if group.images:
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
