"""One batch: scale and flip its images and boxes alike, augment them, and assign targets to what is left."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict, replace

from anchorprep.arguments import as_indices, as_rows
from anchorprep.arrays import Array, Counts, Floats, Indices, Integers, Mask, offsets_of
from anchorprep.boxes import area
from anchorprep.detector.placement import Size, Window
from anchorprep.errors import InputError
from anchorprep.loader.encoder import Encoder
from anchorprep.loader.pixels import PixelSource
from anchorprep.photos.resize import paint, put_padded, size_of, stacked
from anchorprep.shards.content import Content
from anchorprep.targets.result import Status, Targets, drop_reasons

Augment = Callable[[Array, Floats, Indices, np.random.Generator], tuple[Any, Any, Any]]
_LEAST_SIDE = 1  # px; every trainer drops a thinner sliver


@dataclass(frozen=True, eq=False)
class Batch:
    index: Indices  # (images,) rows of the data set
    images: dict[str, Array]  # the shard's image columns
    box_id: Integers
    targets: Targets
    pixels: Array | None = None  # (images, height, width, 3) uint8, at `size`

    @property
    def size(self) -> Size:
        """The batch's input: the largest width and height among its images'. `encoder.dense` works at this size."""
        return self.targets.inputs.largest


class Draft:
    """A batch whose pixels are yet to be loaded, perhaps on other threads."""

    def __init__(
        self, index: Indices, content: Content, source: PixelSource | None, size: Size | None, flips: Mask | None
    ) -> None:
        self._index, self._content, self._source, self._flips = index, content, source, flips
        self._is_stored = size is None and flips is None
        self._resizing, self._placement = content.targets.config.resizing, content.placement
        if size:
            self._resizing = self._resizing.scaled_to(size)
            self._placement = self._resizing.place(content.images.width, content.images.height)
        self._pixels: Array | None = None
        if source:
            self._stored = content.windows()
            self._windows = self._placement.windows(content.images.width, content.images.height)
            self._pixels = np.empty((len(index), *self._placement.inputs.largest[::-1], 3), np.uint8)

    def loads(self) -> list[Callable[[], None]]:
        """One task for each image, all of which must end before `finish`."""
        if self._source is None or self._pixels is None:
            return []
        return [partial(self._load, self._source, position, out) for position, out in enumerate(self._pixels)]

    def loaded(self) -> Self:
        """After running those tasks on this thread."""
        for load in self.loads():
            load()
        return self

    def _load(self, source: PixelSource, position: int, out: Array) -> None:
        window, is_flipped = self._windows[position], self._flips is not None and bool(self._flips[position])
        pixels = source.load(int(self._index[position]), self._stored[position], window, is_flipped)
        put_padded(pixels[:, -self._mirrored_width(window) :] if is_flipped else pixels, out)

    def _mirrored_width(self, window: Window) -> int:
        """A letterbox is mirrored whole. Padding on the right alone stays there."""
        return window.input_size[0] if self._resizing.mode == "letterbox" else window.size[0]

    def finish(self, encoder: Encoder, augment: Augment | None = None, randoms: Iterable[Any] = ()) -> Batch:
        """`randoms` are a generator for each image."""
        content, placement, pixels = self._content, self._placement, self._pixels
        (scale_x, scale_y), (pad_x, pad_y) = placement.scale.astype(np.float32), placement.pad.astype(np.float32)
        images = asdict(replace(content.images, scale_x=scale_x, scale_y=scale_y, pad_x=pad_x, pad_y=pad_y))
        targets = content.targets
        rows: Indices = np.arange(len(content.box_id))
        if augment or not self._is_stored:
            xyxy, counts, size = self._boxes(), targets.box_count, placement.inputs.largest
            if augment and pixels is not None:
                pixels, xyxy, rows, counts = self._augmented(pixels, xyxy, augment, randoms)
                size = size_of(pixels[0])
            is_ignored = targets.box_code[rows] == Status.IGNORED
            targets = encoder.encode_columns(xyxy.T, counts, targets.box_class[rows], is_ignored, size)
        images |= {"input_width": targets.input_width, "input_height": targets.input_height}
        return Batch(self._index, images, content.box_id[rows], targets, pixels)

    def _boxes(self) -> Floats:
        """(N, 4) on the loaded pixels."""
        targets, stored, image = self._content.targets, self._content.placement, self._content.targets.box_image
        zoom = self._placement.scale / stored.scale
        shift = self._placement.pad - stored.pad * zoom
        xyxy: Floats = targets.box_xyxy * np.tile(zoom.T, 2)[image].astype(float) + np.tile(shift.T, 2)[image]
        if self._flips is not None:
            is_flipped, width = self._flips[image], np.array(list(map(self._mirrored_width, self._windows)))[image]
            xyxy[is_flipped, ::2] = width[is_flipped, None] - xyxy[is_flipped, 2::-2]
        return xyxy

    def _augmented(
        self, pixels: Array, xyxy: Floats, augment: Augment, randoms: Iterable[Any]
    ) -> tuple[Array, Floats, Indices, Counts]:
        """The pixels; and the boxes that stay, their rows among the old ones, and how many each image has."""
        offsets, samples = offsets_of(self._content.targets.box_count).tolist(), []
        for padded, window, (first, stop), random in zip(pixels, self._windows, pairwise(offsets), randoms):
            own = padded[: window.input_size[1], : window.input_size[0]]
            changed = _checked(
                augment(own, xyxy[first:stop].astype(np.float32), np.arange(stop - first), random), stop - first
            )
            image, boxes, labels = self._placed_again(*changed, window.input_size)
            samples.append((image, boxes, first + labels))
        images, all_boxes, rows = zip(*samples)
        return stacked(images), np.concatenate(all_boxes), np.concatenate(rows), np.array(list(map(len, rows)))

    def _placed_again(self, pixels: Array, xyxy: Floats, labels: Indices, size: Size) -> tuple[Array, Floats, Indices]:
        """At the input's size, with the boxes clipped to the pixels, and without slivers."""
        own_size, rule = size_of(pixels), self._content.targets.config.drop
        clipped = xyxy.clip(0, own_size * 2)
        is_visible = area(clipped.T) > rule.min_visible * area(xyxy.T)
        if own_size != size:
            window = self._resizing.window(own_size)
            pixels = paint(pixels, window)
            clipped = clipped * np.tile(np.divide(window.size, own_size), 2) + (window.left, window.top) * 2
        by_shape = replace(rule, max_boxes=None, min_side=max(rule.min_side, _LEAST_SIDE))
        is_sliver = drop_reasons(by_shape, clipped.T, np.array([len(xyxy)]), np.zeros(len(xyxy), bool)) > 0
        return pixels, clipped[is_visible & ~is_sliver], labels[is_visible & ~is_sliver]


def _checked(result: Any, boxes_given: int) -> tuple[Array, Floats, Indices]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise InputError("`augment` must return pixels, boxes and labels")
    pixels, boxes = np.asarray(result[0]), as_rows(result[1], 4, "the boxes from `augment`")
    labels = as_indices(result[2], "the labels from `augment`, which are those that it was given,", 0, boxes_given)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or labels.shape != (len(boxes),):
        raise InputError("`augment` must return (H, W, 3) uint8 pixels, and one label for each box")
    return pixels, boxes.astype(np.float64), labels
