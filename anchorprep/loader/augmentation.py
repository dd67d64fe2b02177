"""Change a batch's images and boxes alike.

Sizes, flips, jitter, scale, translate and mosaic are one idea: where each photo lands in the input. That is worked
out first, as *tiles*. Pixels and boxes then both follow the tiles, so each pixel is resampled once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from anchorprep.arguments import as_indices, as_numbers, as_rows, fraction
from anchorprep.arrays import Array, Floats, Indices, Integers, Mask, members, offsets_of, owners, positions
from anchorprep.boxes import area as box_area
from anchorprep.detector.config import Config, Drop
from anchorprep.detector.placement import Resizing, Size, Window, holds
from anchorprep.errors import InputError
from anchorprep.loader.encoder import require_pixels
from anchorprep.photos.resize import PAD_COLOUR, paint, scaled, size_of
from anchorprep.shards.content import Content
from anchorprep.targets.result import Status, drop_reasons

Augment = Callable[[Array, Floats, Indices, np.random.Generator], tuple[Any, Any, Any]]

MOSAIC_PHOTOS = 4
IGNORED_LABEL = -1
_LEAST_SIDE = 1  # px; every trainer drops a thinner sliver
# The corner of each of a mosaic's photos that is at its centre, as fractions of the photo
_MOSAIC_CORNERS = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])
# Brightness and two axes of colour, as in NTSC. Hue is the angle in the plane of those two.
_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_YIQ_TO_RGB = np.linalg.inv(_RGB_TO_YIQ)


class Recipe(Struct, frozen=True):
    """The random changes that a loader makes. docs/loading.md describes each."""

    flip: bool = False
    jitter: float = 0
    scale: float = 0
    translate: float = 0
    mosaic: float = 0
    hsv: Sequence[float] | None = None
    augment: Augment | None = None

    def __post_init__(self) -> None:
        for name, stop in (("jitter", 0.5), ("scale", 1)):
            if fraction(getattr(self, name), name) >= stop:
                raise InputError(f"{name} must be under {stop}, or nothing might be left of a photo")
        fraction(self.translate, "translate")
        fraction(self.mosaic, "mosaic")
        if self.hsv is not None:
            if (gains := as_numbers(self.hsv, "hsv")).shape != (3,):
                raise InputError("hsv must be three gains, such as (0.015, 0.7, 0.4)")
            for gain in gains.tolist():
                fraction(gain, "each gain of hsv")
        if self.augment is not None and not callable(self.augment):
            raise InputError("`augment` must be a function of pixels, boxes, labels and random")

    @property
    def crops(self) -> bool:
        return bool(self.jitter or self.scale or self.translate or self.mosaic)

    @property
    def moves_boxes(self) -> bool:
        return bool(self.flip or self.crops or self.augment)


class Tiles(NamedTuple):
    """One row for each part of a photo that shows in an image, in order of image."""

    image: Indices  # (P,) in the batch
    photo: Indices  # (P,) among the batch's photos
    is_flipped: Mask  # (P,)
    crop: Integers  # (P, 4) xyxy in the photo's pixels, after any flip
    area: Integers  # (P, 4) xyxy in the input, which the crop fills


class Boxes(NamedTuple):
    """A batch's boxes, in order of image."""

    xyxy: Floats  # (N, 4) in input pixels
    image: Indices
    classes: Indices
    is_ignored: Mask
    box_id: Integers

    def where(self, kept: Mask) -> "Boxes":
        return Boxes._make(column[kept] for column in self)


def lay_out(
    recipe: Recipe,
    images: int,
    windows: Sequence[Window],
    photo_sizes: Integers,
    size: Size,
    is_letterbox: bool,
    random: np.random.Generator,
) -> Tiles:
    """The first photos are the images' own, and any others serve in mosaics.

    `windows` are where the photos would lie without any change, and (photos, 2) `photo_sizes` those of their pixels.
    """
    is_mosaic, sides = random.random(images) < recipe.mosaic, np.array(size)
    counts = np.where(is_mosaic, MOSAIC_PHOTOS, 1)
    image, corner = owners(counts), positions(counts)
    lots = random.random((images, len(windows)))
    np.fill_diagonal(lots, -1)  # so that an image's own photo is among those that it draws
    drawn = lots.argsort(axis=1)[:, np.arange(MOSAIC_PHOTOS) % len(windows)]
    photo = np.where(is_mosaic[image], random.permuted(drawn, axis=1)[image, corner], image)
    is_flipped = (random.random(len(image)) < 0.5) & recipe.flip

    # The frame that each photo is seen through: its window, or else its quarter of a mosaic
    extent = np.array([window.size for window in windows], float)[photo]
    origin = np.array([(window.left, window.top) for window in windows], float)[photo]
    if is_letterbox:  # odd padding is mirrored too
        origin[:, 0] = np.where(is_flipped, sides[0] - origin[:, 0] - extent[:, 0], origin[:, 0])
    centre = np.rint(random.random((images, 2)) * sides)[image]
    origin = np.where(is_mosaic[image, None], centre - _MOSAIC_CORNERS[corner] * extent, origin)

    # The whole image zooms round its middle, and shifts.
    zoom = random.uniform(1 - recipe.scale, 1 + recipe.scale, (images, 1))[image]
    shift = random.uniform(-recipe.translate, recipe.translate, (images, 2))[image] * sides
    origin, extent = (origin - sides / 2) * zoom + sides / 2 + shift, extent * zoom

    # Jitter chooses the part of the photo that fills the frame. That part may overhang the photo.
    low, high = random.uniform(-recipe.jitter, recipe.jitter, (2, len(image), 2))
    whole_extent = extent / (1 + high - low)
    whole_origin = origin - low * whole_extent

    shown = np.hstack([np.maximum(origin, whole_origin), np.minimum(origin + extent, whole_origin + whole_extent)])
    area = np.rint(shown.clip(0, size * 2)).astype(int)
    pixels = np.tile(photo_sizes[photo], 2)
    crop = np.rint((area - np.tile(whole_origin, 2)) / np.tile(whole_extent, 2) * pixels).clip(0, pixels).astype(int)
    is_seen = (area[:, 2:] > area[:, :2]).all(axis=1) & (crop[:, 2:] > crop[:, :2]).all(axis=1)
    return Tiles(*(column[is_seen] for column in (image, photo, is_flipped, crop, area)))


def paint_tiles(tiles: Tiles, photos: Sequence[Array], images: int, size: Size) -> Array:
    """(images, H, W, 3). Bilinear, as in the trainers; but a photo that shrinks by over half is antialiased."""
    batch = np.empty((images, *size[::-1], 3), np.uint8)
    batch[np.bincount(tiles.image, box_area(tiles.area.T.astype(float)), images) < size[0] * size[1]] = PAD_COLOUR
    for image, photo, is_flipped, (x1, y1, x2, y2), (left, top, right, bottom) in zip(
        *(each.tolist() for each in tiles)
    ):
        width, out = photos[photo].shape[1], batch[image, top:bottom, left:right]
        crop = photos[photo][y1:y2, width - x2 : width - x1] if is_flipped else photos[photo][y1:y2, x1:x2]
        if crop.shape == out.shape or not holds((2 * out.shape[1], 2 * out.shape[0]), size_of(crop)):
            out[:] = scaled(crop, size_of(out))
        else:
            cv2.resize(crop, size_of(out), out)
        if is_flipped:
            cv2.flip(out, 1, out)
    return batch


def move_boxes(tiles: Tiles, content: Content, photo_sizes: Integers, drops_slivers: bool) -> Boxes:
    """The boxes of the photos in `content`, where the tiles put them."""
    targets, stored = content.targets, content.windows()
    tile, row = members(offsets_of(targets.box_count)[tiles.photo], targets.box_count[tiles.photo])
    photo, is_flipped, crop, area = (column[tile] for column in (tiles.photo, tiles.is_flipped, tiles.crop, tiles.area))
    origin, extent = np.array([[(window.left, window.top) * 2, window.size * 2] for window in stored])[photo].swapaxes(
        0, 1
    )
    fractions = (targets.box_xyxy[row] - origin) / extent
    fractions[is_flipped, ::2] = 1 - fractions[is_flipped, 2::-2]
    zoom = np.tile((area[:, 2:] - area[:, :2]) / (crop[:, 2:] - crop[:, :2]), 2)
    xyxy = (fractions * np.tile(photo_sizes[photo], 2) - np.tile(crop[:, :2], 2)) * zoom + np.tile(area[:, :2], 2)
    clipped = xyxy.clip(np.tile(area[:, :2], 2), np.tile(area[:, 2:], 2))
    boxes = Boxes(
        clipped, tiles.image[tile], targets.box_class[row], targets.box_code[row] == Status.IGNORED, content.box_id[row]
    )
    return boxes.where(_are_no_slivers(clipped, xyxy, targets.config.drop)) if drops_slivers else boxes


def _are_no_slivers(clipped: Floats, whole: Floats, rule: Drop) -> Mask:
    """Whether the trainer would keep what is left of each box."""
    by_shape = replace(rule, max_boxes=None, min_side=max(rule.min_side, _LEAST_SIDE))
    is_dropped = drop_reasons(by_shape, clipped.T, np.array([len(whole)]), np.zeros(len(whole), bool)) > 0
    is_kept: Mask = ~is_dropped & (box_area(clipped.T) > rule.min_visible * box_area(whole.T))
    return is_kept


def change_colours(pixels: Array, gains: Sequence[float], random: np.random.Generator) -> None:
    """In place, by one colour matrix for each image. The gain of hue is a share of a whole turn."""
    for image, (hue, saturation, brightness) in zip(
        pixels, random.uniform(-1, 1, (len(pixels), 3)) * np.asarray(gains)
    ):
        cos, sin = (1 + saturation) * np.cos(2 * np.pi * hue), (1 + saturation) * np.sin(2 * np.pi * hue)
        in_yiq = (1 + brightness) * np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        cv2.transform(image, _YIQ_TO_RGB @ in_yiq @ _RGB_TO_YIQ, image)


def call_augment(
    augment: Augment,
    pixels: Array,
    boxes: Boxes,
    random: np.random.Generator,
    resizing: Resizing,
    config: Config,
    classes: int,
) -> tuple[Array, Boxes]:
    """The user's function, on one image. What it returns is placed in the input again, without slivers."""
    given_size, given = size_of(pixels), np.where(boxes.is_ignored, IGNORED_LABEL, boxes.classes).astype(np.int64)
    pixels, xyxy, labels = _checked(augment(pixels, boxes.xyxy.astype(np.float32), given, random), classes)
    own_size = size_of(pixels)
    clipped = xyxy.clip(0, own_size * 2)
    if own_size != given_size:
        window = resizing.window(own_size)
        pixels = paint(pixels, window)
        clipped, xyxy = window.in_input(clipped, own_size), window.in_input(xyxy, own_size)
    found = Boxes(
        clipped, np.zeros_like(labels), labels.clip(min=0).astype(np.int32), labels < 0, np.full(len(labels), -1)
    )
    return pixels, found.where(_are_no_slivers(clipped, xyxy, config.drop))


def _checked(result: Any, classes: int) -> tuple[Array, Floats, Indices]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise InputError("`augment` must return pixels, boxes and labels")
    pixels, boxes = np.asarray(result[0]), as_rows(result[1], 4, "the boxes from `augment`").astype(np.float64)
    labels = as_indices(result[2], "the labels from `augment`, which are classes or −1,", IGNORED_LABEL, classes)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(f"`augment` must return (H, W, 3) uint8 pixels, not {pixels.dtype}{pixels.shape}")
    if labels.shape != (len(boxes),):
        raise InputError("`augment` must return one label for each box")
    if not np.isfinite(boxes).all():
        raise InputError("`augment` returned a box with NaN or infinite corners")
    if (is_inverted := (boxes[:, 2:] < boxes[:, :2]).any(axis=1)).any():
        raise InputError(
            f"`augment` returned an inverted box, {boxes[is_inverted][0].tolist()}; boxes are x1, y1, x2, y2"
        )
    if (boxes[:, :2] > 0).any():  # a crop may well leave a speck in the very corner
        require_pixels(boxes.T, "the boxes from `augment`")
    return pixels, boxes, labels
