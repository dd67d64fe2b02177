"""Where a source image lands in the network's input: input = source · scale + pad.

This is the one step that reads a config's size and resize mode. Later steps take their sizes from its result.
"""

import re
from collections.abc import Iterator, Sequence
from operator import index
from typing import Literal, NamedTuple, cast, get_args

import numpy as np
from msgspec import Struct

from anchorprep.annotations import Rows
from anchorprep.arguments import require_choice
from anchorprep.arrays import Corners, Floats, Indices, Integers, Shapes, offsets_of, ranges
from anchorprep.boxes import sides_of
from anchorprep.errors import InputError

Resize = Literal["stretch", "letterbox", "pad", "shortest"]
RESIZE_MODES: tuple[Resize, ...] = get_args(Resize)
Size = tuple[int, int]  # width, height
SizeLike = int | str | Sequence[int]

PADDING_STEP = 32  # `shortest` pads each image to multiples of this
_IMAGES_AT_ONCE = 4096  # keeps temporaries small


def parse_size(size: SizeLike) -> Size:
    """416, "416", "608x352" or (608, 352) → width, height."""
    try:
        sides = list(map(int, re.split("[xX×]", size))) if isinstance(size, str) else list(map(index, np.ravel(size)))
        width, height = sides * 2 if len(sides) == 1 else sides
    except (TypeError, ValueError):
        raise InputError(f"size {size!r} is not whole pixels; write 416, or 608x352 with the width first") from None
    return width, height


def size_text(size: Sequence[int]) -> str:
    return f"{size[0]}x{size[1]}"


def holds(outer: Size, inner: Size) -> bool:
    return outer[0] >= inner[0] and outer[1] >= inner[1]


class InputSizes(NamedTuple):
    """The input size of each of some images. Few sizes occur, and each needs anchors of its own."""

    distinct: tuple[Size, ...]
    of_image: Indices  # (I,) each image's position in `distinct`

    @staticmethod
    def same(size: Size, images: int) -> "InputSizes":
        return InputSizes((size,), np.zeros(images, np.intp))

    @staticmethod
    def from_sides(width: Integers, height: Integers) -> "InputSizes":
        packed, of_image = np.unique(width.astype(np.int64) << 32 | height, return_inverse=True)
        return InputSizes(tuple(divmod(both, 1 << 32) for both in packed.tolist()), of_image)

    @property
    def sides(self) -> Integers:
        """(2, I) each image's input width and height."""
        return np.array(self.distinct, np.int32).T.take(self.of_image, axis=1)

    @property
    def largest(self) -> Size:
        """The smallest input that holds each of these images."""
        width, height = self.sides.max(axis=1, initial=0).tolist()
        return width, height

    def take(self, images: slice | Indices) -> "InputSizes":
        return InputSizes(self.distinct, self.of_image[images])


class Window(NamedTuple):
    """The part of an input that one image fills."""

    size: Size
    left: int
    top: int
    input_size: Size

    @property
    def area(self) -> tuple[slice, slice]:
        """Its rows and its columns."""
        return slice(self.top, self.top + self.size[1]), slice(self.left, self.left + self.size[0])

    def in_input(self, xyxy: Floats, photo_size: Size) -> Floats:
        """(..., 4) boxes on a photo of this size, which fills the window → in input pixels."""
        moved: Floats = xyxy * np.tile(np.divide(self.size, photo_size), 2) + (self.left, self.top) * 2
        return moved


class Placement(Struct, frozen=True):
    scale: Floats  # (2, I)
    pad: Floats  # (2, I) on the left and at the top
    inputs: InputSizes

    def windows(self, width: Integers, height: Integers) -> list[Window]:
        """For source images of these sizes."""
        sizes, pads = np.rint(self.scale * (width, height)).astype(int).T.tolist(), self.pad.astype(int).T.tolist()
        inputs = (self.inputs.distinct[each] for each in self.inputs.of_image.tolist())
        return [Window((w, h), left, top, own) for (w, h), (left, top), own in zip(sizes, pads, inputs)]

    def take(self, images: slice | Indices) -> "Placement":
        return Placement(self.scale[:, images], self.pad[:, images], self.inputs.take(images))


class Resizing(Struct, frozen=True):
    """How a detector fits images to its input."""

    size: Size
    mode: Resize

    def __post_init__(self) -> None:
        require_choice(self.mode, "resize", RESIZE_MODES)

    def __str__(self) -> str:
        return f"{size_text(self.size)} ({self.mode})"

    @property
    def usual_input(self) -> Size:
        """The input of an image that has the proportions of `size`."""
        if self.mode != "shortest":
            return self.size
        width, height = _padded(np.array(self.size)).tolist()
        return width, height

    def scaled_to(self, size: Size) -> "Resizing":
        """For an input of exactly this size, whatever the image."""
        return Resizing(size, "pad" if self.mode == "shortest" else self.mode)

    def window(self, source: Size) -> Window:
        width, height = np.array(source)[:, None]
        return self.place(width, height).windows(width, height)[0]

    def place(self, width: Integers, height: Integers) -> Placement:
        source = np.stack([width, height])
        no_pad = np.zeros(source.shape)
        if self.mode == "shortest":
            scale = np.minimum(min(self.size) / source.min(axis=0), max(self.size) / source.max(axis=0))
            resized = np.maximum(np.floor(source * scale), 1)
            return Placement(resized / source, no_pad, InputSizes.from_sides(*_padded(resized.astype(np.int64))))
        target, inputs = np.array(self.size, np.float64)[:, None], InputSizes.same(self.size, len(width))
        if self.mode == "stretch":
            return Placement(target / source, no_pad, inputs)
        resized = np.maximum(np.rint(source * (target / source).min(axis=0)), 1)
        return Placement(resized / source, (target - resized) // 2 if self.mode == "letterbox" else no_pad, inputs)


def _padded(sides: Integers) -> Integers:
    return -(-sides // PADDING_STEP) * PADDING_STEP


class Placed(Struct, frozen=True):
    """Rows, and where each of their images lands in the network's input."""

    rows: Rows
    placement: Placement

    @staticmethod
    def of(rows: Rows, resizing: Resizing) -> "Placed":
        return Placed(rows, resizing.place(rows.width, rows.height))

    def corners(self) -> Corners:
        """(4, N) in input pixels."""
        scale = self.placement.scale.repeat(self.rows.box_count, axis=1)
        pad = self.placement.pad.repeat(self.rows.box_count, axis=1)
        points = self.rows.corners.reshape(2, 2, -1)  # top left and bottom right, each an x and a y
        return (points * scale + pad).reshape(4, -1)

    def shapes(self) -> Shapes:
        """(2, M) float32 in input pixels, of the boxes that are not ignored."""
        parts = []
        for part in self.split(range(0, len(self.rows.box_count), _IMAGES_AT_ONCE)):
            sides = sides_of(part.rows.corners)
            sides *= part.placement.scale.repeat(part.rows.box_count, axis=1)
            parts.append(sides.astype(np.float32).compress(~part.rows.box_ignored, axis=1))
        return np.concatenate(parts, axis=1)

    def split(self, starts: Sequence[int]) -> Iterator["Placed"]:
        """Consecutive runs of images, one from each start."""
        for images, boxes in self.rows.runs(starts):
            yield Placed(self.rows.select(images, boxes), self.placement.take(images))

    def take(self, images: Indices) -> "Placed":
        boxes = ranges(offsets_of(self.rows.box_count)[images], self.rows.box_count[images])
        return Placed(self.rows.select(images, boxes), self.placement.take(images))


def shapes_at(rows: Rows, size: SizeLike, resize: str) -> Shapes:
    if min(sides := parse_size(size)) < 1:
        raise InputError(f"size {size!r} must be at least 1 pixel on each side")
    return Placed.of(rows, Resizing(sides, cast(Resize, resize))).shapes()
