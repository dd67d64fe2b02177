"""Read shards, and hold each to the manifest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anchorprep.arrays import Integers, Texts, offsets_of
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.arrow import to_numpy
from anchorprep.shards.content import Content, group_offsets, take_images
from anchorprep.shards.manifest import Manifest, Shard, require_whole
from anchorprep.shards.schema import CONFIG_HASH_KEY, IMAGE, IMAGE_BYTES, PHOTO_HASH, from_table, schema_for

_LENGTH_BYTES = 4  # before each image


def read_shard(folder: str, manifest: Manifest, shard: Shard, is_checked: bool = False) -> Content:
    """All but the images, once the shard is seen to be the one that the manifest lists."""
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
        table = file.read([name for name in stored.names if name not in (IMAGE, PHOTO_HASH)], use_threads=False)
        return from_table(table, manifest.config)


def read_photo_hashes(folder: str, shard: Shard) -> Texts:
    """Empty texts, if the shard has no images or is older than format version 4."""
    with _opened(folder, shard) as file:
        if PHOTO_HASH not in file.schema_arrow.names:
            return np.full(shard.rows, "", object)
        return to_numpy(file.read([PHOTO_HASH], use_threads=False)[0].combine_chunks(), PHOTO_HASH)


class ShardImages:
    """Reads any of a shard's images without the others. The shard's checksum must have been checked."""

    def __init__(self, folder: str, shard: Shard) -> None:
        self._folder, self._shard, self.path = folder, shard, storage.join(folder, shard.file)
        with storage.open_binary(self.path) as file:
            self._stamp = storage.stamp(file)
        self._spans = _image_spans(folder, shard)

    def __getitem__(self, row: int) -> bytes:
        return self.neighbours([row])[0]

    def neighbours(self, rows: Sequence[int]) -> list[bytes]:
        """The images of some ascending rows, in one read of all that lies between."""
        spans = self._spans[list(rows)].tolist()
        first = spans[0][0]
        with storage.naming(self.path), storage.open_binary(self.path) as file:
            if (stamp := storage.stamp(file)) != self._stamp:
                self._require_same_bytes()
                self._stamp = stamp
            file.seek(first)
            data = file.read(spans[-1][1] - first)
        return [data[start - first + _LENGTH_BYTES : end - first] for start, end in spans]

    def _require_same_bytes(self) -> None:
        try:
            require_whole(self._folder, self._shard)
        except InputError:
            raise InputError(f"{self.path}: has changed since it was opened; open the data set again") from None


def _image_spans(folder: str, shard: Shard) -> Integers:
    """(rows, 2) where in the file each image starts, with its length before it, and where it ends."""
    with _opened(folder, shard) as file:
        lengths = to_numpy(file.read([IMAGE_BYTES], use_threads=False)[0].combine_chunks(), IMAGE_BYTES)
        column = [each.path for each in file.schema].index(f"{IMAGE}.bytes")
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    # A row group's images end where its column does.
    rows, chunks = np.array([group.num_rows for group in groups]), [group.column(column) for group in groups]
    group_ends = np.array([chunk.data_page_offset + chunk.total_compressed_size for chunk in chunks])
    offsets = offsets_of(lengths.astype(np.int64) + _LENGTH_BYTES)
    shift = (group_ends - offsets[rows.cumsum()]).repeat(rows)
    return np.stack([offsets[:-1] + shift, offsets[1:] + shift], axis=1)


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


def find_image(folder: str, manifest: Manifest, wanted: str, source: int | None) -> tuple[Content, Shard, int]:
    """The image with this id or, if none has it, with this file name: its content, its shard, and its row there."""
    by_id, by_name = [], []
    for shard in manifest.shards:
        images = read_shard(folder, manifest, shard).images
        rows = zip(images.source.tolist(), images.image_id, images.file_name)
        for row, (own_source, image_id, file_name) in enumerate(rows):
            if source in (None, own_source) and image_id == wanted:
                by_id.append((shard, row, f"--source {own_source}"))
            elif source in (None, own_source) and f"/{file_name}".endswith(f"/{wanted}"):
                by_name.append((shard, row, repr(image_id) + f" --source {own_source}" * (len(manifest.sources) > 1)))
        if by_id and (source is not None or len(manifest.sources) == 1):
            break
    if not (found := by_id or by_name):
        raise InputError(
            f"{folder}: has no such image id or file name as {wanted!r}; its ids look like {images.image_id[0]!r}"
        )
    if len(found) > 1:
        raise InputError(
            f"{folder}: has several images {wanted!r}; pass {' or '.join(choice for *_, choice in found[:5])}"
        )
    ((shard, row, _),) = found
    columns = read_shard(folder, manifest, shard, is_checked=True).columns()
    return take_images(manifest.config, columns, group_offsets(columns), np.array([row])), shard, row
