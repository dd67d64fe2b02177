"""Train from shards. NumPy only, yet usable as a PyTorch map-style dataset."""

import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anchorprep.arguments import as_indices, whole_number
from anchorprep.arrays import Array, Indices
from anchorprep.detector.placement import InputSizes, Resizing, Size, SizeLike, Window, holds, parse_size
from anchorprep.errors import InputError
from anchorprep.loader.augmentation import Augment, Recipe
from anchorprep.loader.batch import Batch
from anchorprep.loader.encoder import Encoder
from anchorprep.loader.epochs import Loader
from anchorprep.loader.evaluation import Detections, Evaluation, evaluate
from anchorprep.loader.pixels import InFolder, InShards, PixelSource
from anchorprep.photos.decode import DeepPhotos, photo_from_memory, require_size
from anchorprep.photos.headers import orientation_of
from anchorprep.photos.resize import PAD_COLOUR, paint, size_of, stacked
from anchorprep.runtime import storage
from anchorprep.runtime.workers import available_cores
from anchorprep.shards.content import GROUPS, IMAGE_COLUMNS, PER_IMAGE, Content, group_offsets, take_images
from anchorprep.shards.manifest import read_manifest, unlisted_files
from anchorprep.shards.read import read_shard
from anchorprep.targets.dense import DenseLevel
from anchorprep.targets.result import REASON_NAMES, STATUS_NAMES

_MOST_THREADS = 8  # by default. Each holds a batch in memory


class ShardDataset:
    """The images of an encoded folder, in source order.

    Opening checks every shard's checksum. Pixels come from the shards, or else from the folder `images`.

    `dataset[i]` is the shard's row as a dict of arrays. With dense=True its lists give way to `levels`, tensors
    that PyTorch's default collation stacks: all have the shape for `size`, the largest input among the images.
    With rescued=False, rescued boxes count as lost.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        images: str | os.PathLike[str] | None = None,
        rescued: bool = True,
        dense: bool = False,
    ) -> None:
        self.folder = storage.absolute(os.fspath(folder))
        self.manifest = read_manifest(self.folder)
        self.config, self.classes = self.manifest.config, self.manifest.classes
        if stray := [file for file in unlisted_files(self.folder, self.manifest.shards) if file.endswith(".parquet")]:
            raise InputError(f"{self.folder}: {stray[0]} is not in the manifest; remove it, or encode again")
        floor = self.manifest.settings.rescue_iou if rescued else None
        self.encoder = Encoder(self.config, rescue=floor is not None, rescue_iou=floor)
        self._rescued, self._dense = rescued, dense
        self._open(is_checked=False)
        self.size = InputSizes.from_sides(self._columns["input_width"], self._columns["input_height"]).largest
        self.pixel_source: PixelSource | None = None
        if self.manifest.photos:
            self.pixel_source = InShards(self.folder, self.manifest.shards)
        elif images is not None:
            self.pixel_source = InFolder(storage.absolute(os.fspath(images)), self.manifest, self._columns)
        self._require_unchanged()

    def _open(self, is_checked: bool) -> None:
        contents = (read_shard(self.folder, self.manifest, shard, is_checked) for shard in self.manifest.shards)
        self._columns = mapped_columns(contents if self._rescued else map(Content.without_rescued, contents))
        self._offsets = group_offsets(self._columns)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker unpacks the shards for itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_columns", "_offsets")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._require_unchanged()
        self._open(is_checked=True)
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if read_manifest(self.folder) != self.manifest:
            raise InputError(f"{self.folder}: has changed since it was opened; open the data set again")

    def __len__(self) -> int:
        return len(self._columns["image_id"])

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = self._row(index)
        row: dict[str, Any] = {"index": index} | {name: self._columns[name][index] for name in IMAGE_COLUMNS}
        if self.pixel_source:
            (stored,) = self.content(np.array([index])).windows()
            row["pixels"] = pixels = self.pixel_source.image(index, stored)
            if self._dense:
                row["pixels"] = paint(pixels, Window(stored.input_size, 0, 0, self.size))
        if self._dense:
            levels = self.encoder.dense(self.content(np.array([index])).targets, size=self.size)
            row["input_width"], row["input_height"] = np.array(self.size, np.int32)
            return row | {"levels": [DenseLevel(*(tensor[0] for tensor in level)) for level in levels]}
        for count, names in GROUPS.items():
            rows = slice(*self._offsets[count][index : index + 2].tolist())
            row |= {name: self._columns[name][rows].copy() for name in names}
        row["box_status"] = STATUS_NAMES[row.pop("box_code")]
        row["box_lost_reason"] = REASON_NAMES[row.pop("box_reason")]
        return row

    def _row(self, index: int) -> int:
        """Past the end, this raises IndexError, which is how a `for` loop over the data set ends."""
        return range(len(self))[whole_number(index, "an index", -len(self))]

    def batch(self, indices: ArrayLike) -> Batch:
        """These images, with their targets as `Encoder.encode` gives them. `encoder.dense` makes tensors of those."""
        index = as_indices(indices, "indices", -len(self), len(self))
        if index.ndim != 1 or not len(index):
            raise InputError(f"indices must be a list of rows, not of shape {index.shape}")
        content = self.content(index)
        return Batch.of(
            index, content.images, content.box_id, content.targets, self.stored_pixels(index, content), self.encoder
        )

    def stored_pixels(self, index: Indices, content: Content) -> Array | None:
        if (source := self.pixel_source) is None:
            return None
        return stacked([source.image(row, window) for row, window in zip(index.tolist(), content.windows())])

    def content(self, index: Indices) -> Content:
        return take_images(self.config, self._columns, self._offsets, index)

    def collate(self, rows: Sequence[dict[str, Any]]) -> Batch:
        """A DataLoader's `collate_fn` for sparse rows."""
        index = np.array([self._row(row["index"]) for row in rows], np.int64)
        content, pixels = self.content(index), stacked([row["pixels"] for row in rows]) if self.pixel_source else None
        return Batch.of(index, content.images, content.box_id, content.targets, pixels, self.encoder)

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
        sizes: Sequence[SizeLike] | None = None,
        flip: bool = False,
        jitter: float = 0,
        scale: float = 0,
        translate: float = 0,
        mosaic: float = 0,
        hsv: Sequence[float] | None = None,
        augment: Augment | None = None,
        jobs: int | None = None,
    ) -> Loader:
        """Each pass over the result is the next epoch, from `epoch` on. docs/loading.md describes each option."""
        recipe = Recipe(bool(flip), jitter, scale, translate, mosaic, hsv, augment)
        if (recipe.moves_boxes or hsv is not None) and not self.pixel_source:
            raise InputError("these options need pixels: encode --with-images, or pass ShardDataset(images=…)")
        threads = min(available_cores(), _MOST_THREADS) if jobs is None else whole_number(jobs, "jobs", 1)
        return Loader(
            self,
            partial(self.order, shuffle=shuffle, seed=seed, rank=rank, world_size=world_size),
            whole_number(batch_size, "batch_size", 1),
            drop_last,
            [] if sizes is None else self._input_sizes(sizes),
            recipe,
            seed,
            epoch,
            threads if self.pixel_source else 1,
        )

    def evaluate(self, detections: Detections) -> Evaluation:
        """COCO's AP against all the boxes here. Each row has its boxes in source pixels, its scores and its classes."""
        return evaluate(self.content(np.arange(len(self))), self.classes, detections)

    def _input_sizes(self, sizes: Sequence[SizeLike]) -> list[Size]:
        if isinstance(sizes, str) or not isinstance(sizes, Collection) or not len(sizes):
            raise InputError(f"sizes must be a list such as [320, 416, (608, 352)], not {sizes!r}")
        inputs = [Resizing(parse_size(size), self.config.resize).usual_input for size in sizes]
        for size in inputs:
            self.encoder.encode([], size=size)  # refuses one that the detector cannot take
        return inputs

    def transform(
        self, image: Any, index: int | None = None, fill: int = PAD_COLOUR, size: SizeLike | None = None
    ) -> Array:
        """A PIL image or an array → the network's input, on which the targets lie.

        With `index`, an image of another size than the annotations state is refused. `size` is the input to scale to.
        But with `resize: shortest`, one that a batch of this data set could have only pads, as it does in the batch.
        """
        pixels, values = photo_from_memory(image, self.config)
        DeepPhotos([values]).require_detail(is_whole_set=self.pixel_source is None)  # or else the set was judged
        stated = size_of(pixels)
        if index is not None:
            index = self._row(index)
            stated = int(self._columns["width"][index]), int(self._columns["height"][index])
            orientation = orientation_of(image) if hasattr(image, "getexif") else 1
            require_size(size_of(pixels), stated, self._columns["file_name"][index], orientation, self.config.exif)
        resizing, window = self.config.resizing, self.config.resizing.window(stated)
        wanted = self._input_sizes([size])[0] if size is not None else self.size if self._dense else window.input_size
        if resizing.mode == "shortest" and holds(wanted, window.input_size) and holds(self.size, wanted):
            window = window._replace(input_size=wanted)
        elif wanted != window.input_size:
            window = resizing.scaled_to(wanted).window(stated)
        return np.array(paint(pixels, window, whole_number(fill, "fill", 0, 255)))


def mapped_columns(contents: Iterable[Content]) -> dict[str, Array]:
    """The lists go to unnamed temporary files, of which forked workers share one copy."""
    with ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile()) for names in GROUPS.values() for name in names}
        per_image: dict[str, list[Array]] = {name: [] for name in PER_IMAGE}
        for content in contents:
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
