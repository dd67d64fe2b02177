"""Train from shards. NumPy only, yet usable as a PyTorch map-style dataset."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from operator import index as whole_number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anchorprep.arrays import Array
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.resize import resize_image
from anchorprep.shards.manifest import Manifest, read_manifest, unlisted_files
from anchorprep.shards.parquet import read_shard
from anchorprep.shards.schema import FLAT_GROUPS, IMAGE_COLUMNS, group_offsets, lists_of
from anchorprep.targets.dense import DenseLevel
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import STATUS_NAMES, Targets


@dataclass(frozen=True, eq=False)
class Batch:
    index: Array  # (images,) rows of the data set
    images: dict[str, Array]  # the shard's image columns
    box_id: Array
    targets: Targets


class ShardDataset:
    """The images of an encoded folder, in source order.

    Opening checks every shard's checksum and unpacks the columns into unnamed temporary files, which are mapped
    into memory. Any order of access then costs the same, and forked workers share one copy.

    `dataset[i]` is the shard's row as a dict of arrays. With dense=True its lists give way to `levels`, tensors
    of fixed shape that PyTorch's default collation stacks. With rescued=False, rescued boxes count as lost.
    """

    def __init__(self, folder: str | os.PathLike[str], *, rescued: bool = True, dense: bool = False) -> None:
        self.folder = storage.absolute(os.fspath(folder))
        self.manifest = read_manifest(self.folder)
        self.config, self.classes = self.manifest.config, self.manifest.classes
        if stray := [file for file in unlisted_files(self.folder, self.manifest.shards) if file.endswith(".parquet")]:
            raise InputError(f"{self.folder}: {stray[0]} is not in the manifest; remove it, or encode again")
        self.encoder = Encoder(self.config)
        self._rescued, self._dense = rescued, dense
        self._open()

    def _open(self) -> None:
        self._columns = _mapped_columns(self.folder, self.manifest, self._rescued)
        self._offsets = group_offsets(self._columns)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker unpacks the shards for itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_columns", "_offsets")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __len__(self) -> int:
        return len(self._columns["image_id"])

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[whole_number(index)]
        row: dict[str, Any] = {"index": index} | {name: self._columns[name][index] for name in IMAGE_COLUMNS}
        if self._dense:
            levels = self.encoder.dense(self.batch([index]).targets)
            return row | {"levels": [DenseLevel(*(tensor[0] for tensor in level)) for level in levels]}
        for count, names in FLAT_GROUPS.items():
            rows = slice(*self._offsets[count][index : index + 2].tolist())
            row |= {name: self._columns[name][rows].copy() for name in names}
        row["box_status"] = STATUS_NAMES[row.pop("box_code")]
        return row

    def batch(self, indices: ArrayLike) -> Batch:
        """These images, with their targets as `Encoder.encode` gives them. `encoder.dense` makes tensors of those."""
        index = np.asarray(indices, np.int64)
        columns = lists_of(self._columns, self._offsets, index)
        images = {name: self._columns[name][index] for name in IMAGE_COLUMNS}
        return Batch(index, images, columns["box_id"], Targets.from_columns(columns))

    def collate(self, rows: Sequence[dict[str, Any]]) -> Batch:
        """A DataLoader's `collate_fn` for sparse rows."""
        return self.batch([row["index"] for row in rows])

    def order(
        self, *, shuffle: bool = True, seed: int = 0, epoch: int = 0, rank: int = 0, world_size: int = 1
    ) -> Array:
        """One rank's images for one epoch. Shares are equal: up to world_size − 1 images come twice."""
        if not 0 <= rank < world_size:
            raise InputError(f"rank must be from 0 to world_size − 1, not {rank} of {world_size}")
        order = np.random.default_rng([seed, epoch]).permutation(len(self)) if shuffle else np.arange(len(self))
        return np.resize(order, -(-len(self) // world_size) * world_size)[rank::world_size]

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
    ) -> Iterator[Batch]:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        order = self.order(shuffle=shuffle, seed=seed, epoch=epoch, rank=rank, world_size=world_size)
        stop = len(order) - len(order) % batch_size * drop_last
        return (self.batch(order[start : start + batch_size]) for start in range(0, stop, batch_size))

    def transform(self, image: Any, index: int | None = None, fill: int = 114) -> Array:
        """A PIL image or uint8 array → the network's input, on which the targets lie.

        With `index`, an image of another size than the annotations state is refused.
        """
        if hasattr(image, "getexif"):
            from PIL import ImageOps

            image = ImageOps.exif_transpose(image).convert("RGB")
        pixels = np.asarray(image)
        if index is not None:
            stated = tuple(int(self._columns[side][index]) for side in ("width", "height"))
            if pixels.shape[1::-1] != stated:
                name = self._columns["file_name"][index]
                raise InputError(f"{name}: is {pixels.shape[1::-1]} pixels, but its boxes were drawn on {stated}")
        return resize_image(pixels, self.config.size, self.config.resize, fill)


def _mapped_columns(folder: str, manifest: Manifest, rescued: bool) -> dict[str, Array]:
    with ExitStack() as stack:
        files = {
            name: stack.enter_context(tempfile.TemporaryFile()) for names in FLAT_GROUPS.values() for name in names
        }
        per_image: dict[str, list[Array]] = {name: [] for name in (*IMAGE_COLUMNS, *FLAT_GROUPS)}
        for shard in manifest.shards:
            columns = read_shard(folder, manifest, shard)
            if not rescued:
                columns |= vars(Targets.from_columns(columns).without_rescued())
            for name, parts in per_image.items():
                parts.append(columns[name])
            for name, file in files.items():
                file.write(columns[name].tobytes())
                file.flush()
        mapped = {name: np.concatenate(parts) for name, parts in per_image.items()}
        for name, file in files.items():
            like = columns[name]
            flat = np.memmap(file, like.dtype, "r") if file.tell() else like
            mapped[name] = np.asarray(flat).reshape(-1, *like.shape[1:])
        return mapped
