"""Put an image's pixels where placement puts its boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cykooz_resizer import CropBox, FilterType, ResizeAlg, ResizeOptions, Resizer
from PIL import Image

from anchorprep.arrays import Array
from anchorprep.detector.placement import Size, Window
from anchorprep.errors import InputError

PAD_COLOUR = 114  # YOLO's grey
_MOST_CHANNELS = 16  # an image with more along its last axis, and few along its first, has its channels first


def scaled(image: Image.Image, size: Size, extent: Sequence[float] | None = None) -> Image.Image:
    """Antialiased and bilinear, as in Pillow but far faster. `extent` is the size of the part to take."""
    if size == image.size == tuple(extent or size):
        return image
    result, part = Image.new(image.mode, size, None), CropBox(0, 0, *(extent or image.size))
    Resizer().resize_pil(image, result, ResizeOptions(ResizeAlg.convolution(FilterType.bilinear), crop_box=part))
    return result


def paint(pixels: Array, window: Window, fill: int = PAD_COLOUR) -> Array:
    """The input that holds these pixels, of any resolution, in this window."""
    if size_of(pixels) != window.size:
        planes = [pixels] if pixels.shape[2:] == (3,) else np.moveaxis(np.atleast_3d(pixels), 2, 0)
        resized = np.dstack([np.asarray(scaled(Image.fromarray(plane), window.size)) for plane in planes])
        pixels = resized.reshape(*window.size[::-1], *pixels.shape[2:])
    if window.size == window.input_size:
        return pixels
    canvas = np.full((*window.input_size[::-1], *pixels.shape[2:]), fill, np.uint8)
    canvas[window.area] = pixels
    return canvas


def stacked(images: Sequence[Array]) -> Array:
    """(B, H, W, 3), padded to the largest width and height."""
    batch = np.empty((len(images), *np.max([image.shape for image in images], axis=0)), np.uint8)
    for image, out in zip(images, batch):
        put_padded(image, out)
    return batch


def put_padded(pixels: Array, out: Array) -> None:
    """Copy (H, W, 3) pixels into the top left of `out`, and pad the rest."""
    width, height = size_of(pixels)
    out[height:], out[:height, width:] = PAD_COLOUR, PAD_COLOUR
    if pixels.strides[1] > 0:
        out[:height, :width] = pixels
    else:  # NumPy mirrors one channel at a time four times as fast as all three at once
        for channel in range(3):
            out[:height, :width, channel] = pixels[..., channel]


def size_of(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]


def as_pixels(image: Any) -> Array:
    pixels = np.asarray(image)
    has_channels_first = pixels.ndim == 3 and pixels.shape[0] <= _MOST_CHANNELS < pixels.shape[2]
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or has_channels_first or not pixels.size:
        raise InputError(
            f"an image must be uint8 of shape (H, W) or (H, W, channels), not {pixels.dtype}{pixels.shape}"
        )
    return pixels
