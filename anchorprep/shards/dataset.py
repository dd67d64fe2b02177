"""Train from shards. NumPy only, yet usable as a PyTorch map-style dataset."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from anchorprep.arguments import as_indices, whole_number
from anchorprep.arrays import Array, Indices, Integers
from anchorprep.detector.placement import PAD_COLOUR, InputSizes, Size, SizeLike, parse_size
from anchorprep.encoder import Encoder
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import Manifest, read_manifest, unlisted_files
from anchorprep.shards.parquet import read_shard
from anchorprep.shards.schema import FLAT_GROUPS, IMAGE_COLUMNS, PER_IMAGE, group_offsets, take_images
from anchorprep.targets.dense import DenseLevel
from anchorprep.targets.result import STATUS_NAMES, Targets


@dataclass(frozen=True, eq=False)
class Batch:
    index: Indices  # (images,) rows of the data set
    images: dict[str, Array]  # the shard's image columns
    box_id: Integers
    targets: Targets

    @property
    def size(self) -> Size:
        """The batch's input: the largest width and height among its images'. `encoder.dense` works at this size."""
        return self.targets.inputs.largest


class ShardDataset:
    """The images of an encoded folder, in source order.

    Opening checks every shard's checksum and unpacks the columns into unnamed temporary files, which are mapped
    into memory. Any order of access then costs the same, and forked workers share one copy.

    `dataset[i]` is the shard's row as a dict of arrays. With dense=True its lists give way to `levels`, tensors
    that PyTorch's default collation stacks: all have the shape for `size`, the largest input among the images.
    With rescued=False, rescued boxes count as lost.
    """

    def __init__(self, folder: str | os.PathLike[str], *, rescued: bool = True, dense: bool = False) -> None:
        self.folder = storage.absolute(os.fspath(folder))
        self.manifest = read_manifest(self.folder)
        self.config, self.classes = self.manifest.config, self.manifest.classes
        if stray := [file for file in unlisted_files(self.folder, self.manifest.shards) if file.endswith(".parquet")]:
            raise InputError(f"{self.folder}: {stray[0]} is not in the manifest; remove it, or encode again")
        floor = self.manifest.settings.rescue_iou if rescued else None
        self.encoder = Encoder(self.config, rescue=floor is not None, rescue_iou=floor)
        self._rescued, self._dense = rescued, dense
        self._open()
        self.size = InputSizes.from_sides(self._columns["input_width"], self._columns["input_height"]).largest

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
        index = self._row(index)
        row: dict[str, Any] = {"index": index} | {name: self._columns[name][index] for name in IMAGE_COLUMNS}
        if self._dense:
            levels = self.encoder.dense(self.batch([index]).targets, size=self.size)
            row["input_width"], row["input_height"] = np.array(self.size, np.int32)
            return row | {"levels": [DenseLevel(*(tensor[0] for tensor in level)) for level in levels]}
        for count, names in FLAT_GROUPS.items():
            rows = slice(*self._offsets[count][index : index + 2].tolist())
            row |= {name: self._columns[name][rows].copy() for name in names}
        row["box_status"] = STATUS_NAMES[row.pop("box_code")]
        return row

    def _row(self, index: int) -> int:
        """Past the end, this raises IndexError, which is how a `for` loop over the data set ends."""
        return range(len(self))[whole_number(index, "an index", -len(self))]

    def batch(self, indices: ArrayLike) -> Batch:
        """These images, with their targets as `Encoder.encode` gives them. `encoder.dense` makes tensors of those."""
        index = as_indices(indices, "indices", -len(self), len(self))
        if index.ndim != 1:
            raise InputError(f"indices must be a list of rows, not of shape {index.shape}")
        content = take_images(self.config, self._columns, self._offsets, index)
        images = {name: self._columns[name][index] for name in IMAGE_COLUMNS}
        return Batch(index, images, content.box_id, content.targets)

    def collate(self, rows: Sequence[dict[str, Any]]) -> Batch:
        """A DataLoader's `collate_fn` for sparse rows."""
        return self.batch([row["index"] for row in rows])

    def order(
        self, *, shuffle: bool = True, seed: int = 0, epoch: int = 0, rank: int = 0, world_size: int = 1
    ) -> Indices:
        """One rank's images for one epoch. Shares are equal: up to world_size − 1 images come twice."""
        whole_number(rank, "rank", 0, whole_number(world_size, "world_size", 1) - 1)
        random = np.random.default_rng([whole_number(seed, "seed"), whole_number(epoch, "epoch")])
        order = random.permutation(len(self)) if shuffle else np.arange(len(self))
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
        whole_number(batch_size, "batch_size", 1)
        order = self.order(shuffle=shuffle, seed=seed, epoch=epoch, rank=rank, world_size=world_size)
        stop = len(order) - len(order) % batch_size if drop_last else len(order)
        return (self.batch(order[start : start + batch_size]) for start in range(0, stop, batch_size))

    def transform(
        self, image: Any, index: int | None = None, fill: int = PAD_COLOUR, size: SizeLike | None = None
    ) -> Array:
        """A PIL image or uint8 array → the network's input, on which the targets lie.

        With `index`, an image of another size than the annotations state is refused. `size`, such as a batch's, pads
        the input further on the right and at the bottom; with dense=True it is the data set's by default.
        """
        if hasattr(image, "getexif"):
            from PIL import ImageOps

            image = ImageOps.exif_transpose(image).convert("RGB")
        pixels = np.asarray(image)
        if index is not None:
            index = self._row(index)
            stated = tuple(int(self._columns[side][index]) for side in ("width", "height"))
            if pixels.shape[1::-1] != stated:
                name = self._columns["file_name"][index]
                raise InputError(f"{name}: is {pixels.shape[1::-1]} pixels, but its boxes were drawn on {stated}")
        padded_to = parse_size(size) if size is not None else self.size if self._dense else None
        return self.config.resizing.resize_image(pixels, whole_number(fill, "fill", 0, 255), padded_to)


def _mapped_columns(folder: str, manifest: Manifest, rescued: bool) -> dict[str, Array]:
    with ExitStack() as stack:
        files = {
            name: stack.enter_context(tempfile.TemporaryFile()) for names in FLAT_GROUPS.values() for name in names
        }
        per_image: dict[str, list[Array]] = {name: [] for name in PER_IMAGE}
        for shard in manifest.shards:
            content = read_shard(folder, manifest, shard)
            if not rescued:
                content = replace(content, targets=content.targets.without_rescued())
            columns = content.columns()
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
