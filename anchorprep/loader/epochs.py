"""One object for all of a training run's epochs. Each batch depends on the seed, the epoch and its step alone."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import RawArray
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import astuple, replace

from anchorprep.arguments import whole_number
from anchorprep.arrays import Array, Indices
from anchorprep.detector.placement import Placement, Resizing, Size
from anchorprep.loader.augmentation import (
    MOSAIC_PHOTOS,
    Augment,
    Boxes,
    Recipe,
    call_augment,
    change_colours,
    lay_out,
    move_boxes,
    paint_tiles,
)
from anchorprep.loader.batch import Batch
from anchorprep.loader.tensors import dataloader_worker
from anchorprep.photos.resize import size_of, stacked
from anchorprep.shards.content import Content, Images

if TYPE_CHECKING:
    from anchorprep.loader.dataset import ShardDataset

_MOST_WORKERS = 1024  # of one DataLoader
_SIZES, _GEOMETRY, _AUGMENT, _COLOURS = range(1, 5)  # each draws from a random stream of its own


class _Loaded(NamedTuple):
    """A batch before `augment` and before its targets."""

    rows: Indices
    content: Content  # of its images, followed by any other photos of its mosaics
    resizing: Resizing
    placement: Placement
    pixels: Array | None
    boxes: Boxes | None  # None if they lie as they are stored


class Loader:
    """What `ShardDataset.batches` gives. Each pass over it is the next epoch, also within a DataLoader."""

    def __init__(
        self,
        dataset: ShardDataset,
        order: Callable[..., Indices],
        batch_size: int,
        drop_last: bool,
        sizes: Sequence[Size],
        recipe: Recipe,
        seed: int,
        epoch: int,
        threads: int,
    ) -> None:
        """`order(epoch=n)` gives this rank's rows."""
        self._dataset, self._order, self._batch_size = dataset, order, batch_size
        self._sizes, self._recipe, self._seed, self._threads = sizes, recipe, seed, threads
        rows = len(order(epoch=epoch))
        self._steps = rows // batch_size if drop_last else -(-rows // batch_size)
        # A DataLoader's workers are copies, and may be new for each pass. So the next epoch is kept in shared memory,
        # with a slot for each worker, which needs no lock.
        self._next_epochs: Any = RawArray("q", [epoch] * _MOST_WORKERS)
        self._stepping: Iterator[Batch] | None = None

    def __len__(self) -> int:
        return self._steps

    def set_epoch(self, epoch: int) -> None:
        """The next pass is this epoch."""
        self._next_epochs[:], self._stepping = [whole_number(epoch, "epoch")] * _MOST_WORKERS, None

    def __iter__(self) -> Iterator[Batch]:
        worker = dataloader_worker()
        own, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        epoch = self._next_epochs[own]
        # It also moves on its share of the slots past the last worker's, as the next pass may have more workers.
        self._next_epochs[own::workers] = [epoch + 1] * len(range(own, _MOST_WORKERS, workers))
        order, size = self._order(epoch=epoch), self._batch_size
        loads = (
            partial(self._load, epoch, step, order[step * size :][:size]) for step in range(own, len(self), workers)
        )
        return _Pass(loads, partial(self._finish, epoch), 1 if worker else self._threads)

    def __next__(self) -> Batch:
        """Steps through a pass of its own. After the end of that, it starts the next."""
        self._stepping = self._stepping or iter(self)
        try:
            return next(self._stepping)
        except StopIteration:
            self._stepping = None
            raise

    @property  # type: ignore[misc]
    def __class__(self) -> type[Loader]:
        """`isinstance` asks for this. So a DataLoader finds an IterableDataset, whenever PyTorch was imported."""
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Loader)
        return Loader

    def __getstate__(self) -> dict[str, Any]:
        """A process that is being started shares the count of epochs. Any other copy counts for itself."""
        epochs = self._next_epochs if get_spawning_popen() else list(self._next_epochs)
        return vars(self) | {"_next_epochs": epochs, "_stepping": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._next_epochs, list):
            self._next_epochs = RawArray("q", self._next_epochs)

    def _random(self, epoch: int, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, epoch, *stream])

    def _load(self, epoch: int, step: int, index: Indices) -> _Loaded:
        """The part of a batch that any thread may do."""
        dataset, recipe, rows = self._dataset, self._recipe, index
        random = self._random(epoch, _GEOMETRY, step, int(index[0]))
        if recipe.mosaic and len(index) < MOSAIC_PHOTOS:
            rows = np.append(index, random.integers(len(dataset), size=MOSAIC_PHOTOS - len(index)))
        content, resizing, source = dataset.content(rows), dataset.config.resizing, dataset.pixel_source
        if self._sizes:  # every rank draws the same size, as it has the same seed and step
            resizing = resizing.scaled_to(
                self._sizes[int(self._random(epoch, _SIZES, step).integers(len(self._sizes)))]
            )
        placement = resizing.place(content.images.width, content.images.height)

        if self._sizes or recipe.moves_boxes:
            size, stored = placement.inputs.take(slice(len(index))).largest, content.windows()
            windows = placement.windows(content.images.width, content.images.height)
            photos = (
                [source.photo(*each) for each in zip(rows.tolist(), stored, (w.size for w in windows))]
                if source
                else []
            )
            photo_sizes = np.array(list(map(size_of, photos)) or [window.size for window in windows])
            tiles = lay_out(recipe, len(index), windows, photo_sizes, size, resizing.mode == "letterbox", random)
            pixels = paint_tiles(tiles, photos, len(index), size) if source else None
            boxes = move_boxes(tiles, content, photo_sizes, drops_slivers=recipe.crops)
        else:
            pixels, boxes = dataset.stored_pixels(index, content), None
        if recipe.hsv is not None and pixels is not None:
            change_colours(pixels, recipe.hsv, self._random(epoch, _COLOURS, step, int(index[0])))
        return _Loaded(index, content, resizing, placement.take(slice(len(index))), pixels, boxes)

    def _finish(self, epoch: int, loaded: _Loaded) -> Batch:
        """This runs on the caller's thread and in order, so `augment` may have state of its own."""
        index, content, _, placement, pixels, boxes = loaded
        encoder = self._dataset.encoder
        if boxes is None:
            return Batch.of(index, content.images, content.box_id, content.targets, pixels, encoder)
        if self._recipe.augment and pixels is not None:
            pixels, boxes = self._augmented(self._recipe.augment, epoch, loaded, pixels, boxes)
        size = placement.inputs.largest if pixels is None else size_of(pixels[0])
        counts = np.bincount(boxes.image, minlength=len(index))
        targets = encoder.encode_columns(boxes.xyxy.T, counts, boxes.classes, boxes.is_ignored, size)
        images = Images(*(column[: len(index)] for column in astuple(content.images)))
        (scale_x, scale_y), (pad_x, pad_y) = placement.scale.astype(np.float32), placement.pad.astype(np.float32)
        images = replace(images, scale_x=scale_x, scale_y=scale_y, pad_x=pad_x, pad_y=pad_y)
        return Batch.of(index, images, boxes.box_id, targets, pixels, encoder, self._recipe.moves_boxes)

    def _augmented(
        self, augment: Augment, epoch: int, loaded: _Loaded, pixels: Array, boxes: Boxes
    ) -> tuple[Array, Boxes]:
        images, parts, config, classes = [], [], self._dataset.config, len(self._dataset.classes)
        for position, (row, (width, height)) in enumerate(zip(loaded.rows.tolist(), loaded.placement.inputs.sides.T)):
            # With `shortest`, an image is given without the batch's padding, unless a photo may have moved into that.
            own = pixels[position] if self._recipe.crops else pixels[position, :height, :width]
            random = self._random(epoch, _AUGMENT, row)
            image, part = call_augment(
                augment, own, boxes.where(boxes.image == position), random, loaded.resizing, config, classes
            )
            images.append(image)
            parts.append(part._replace(image=np.full(len(part.xyxy), position)))
        return stacked(images), Boxes(*map(np.concatenate, zip(*parts)))


class _Pass(Iterator[Batch]):
    """One epoch's batches, loaded ahead on threads. Unlike a generator, it goes on after an error in one of them.

    Its threads are never waited for: the garbage collector may drop an abandoned pass on any thread, where that could
    deadlock. They end by themselves.
    """

    def __init__(
        self, loads: Iterator[Callable[[], _Loaded]], finish: Callable[[_Loaded], Batch], threads: int
    ) -> None:
        self._loads, self._finish, self._width = loads, finish, threads
        self._threads = ThreadPoolExecutor(threads) if threads > 1 else None
        self._ahead: deque[Future[_Loaded]] = deque()

    def __next__(self) -> Batch:
        if self._threads is None:
            load = next(self._loads)
        else:
            self._ahead.extend(map(self._threads.submit, islice(self._loads, self._width + 1 - len(self._ahead))))
            if not self._ahead:
                self._threads.shutdown(wait=False)
                raise StopIteration
            load = self._ahead.popleft().result
        try:
            return self._finish(load())
        except StopIteration as error:  # which would end the epoch without a word
            raise RuntimeError("StopIteration was raised while a batch was made, perhaps by `augment`") from error
