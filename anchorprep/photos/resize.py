"""Put an image's pixels where placement puts its boxes."""

from collections.abc import Sequence
from math import floor, sqrt

import cv2
import numpy as np

from anchorprep.arrays import Array
from anchorprep.detector.placement import Size, Window

PAD_COLOUR = 114  # YOLO's grey

# Work is spread over photos instead. OpenCV's own threads would also hang a process that is forked after their use.
cv2.setNumThreads(0)


def scaled(pixels: Array, size: Size, extent: Sequence[float] | None = None) -> Array:
    """Bilinear, and antialiased where it shrinks. `extent` is the size of the part to take, from the top left."""
    if size == size_of(pixels) == tuple(extent or size):
        return pixels
    channels, ratios = pixels.shape[2:], np.divide(extent or size_of(pixels), size)
    while ratios.min() >= 2:  # averaging is quick for blocks of 2 × 2 alone
        pixels, ratios = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), ratios / 2
    # A bilinear filter that is widened by the ratio, as in Pillow, has a variance of ratio² / 6. Blur up to that.
    if ratios.max() > 1:
        across, down = (sqrt(max(ratio**2 - 1, 1e-6) / 6) for ratio in ratios)
        taps = [2 * floor(ratio) + 1 for ratio in ratios]
        pixels = cv2.GaussianBlur(pixels, taps, sigmaX=across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    if (ratios != 1).any():
        pixels = cv2.resize(pixels, None, fx=1 / ratios[0], fy=1 / ratios[1])
    return pixels[: size[1], : size[0]].reshape(*size[::-1], *channels)


def paint(pixels: Array, window: Window, fill: int = PAD_COLOUR) -> Array:
    """The input that holds these pixels, of any resolution, in this window."""
    pixels = scaled(pixels, window.size)
    if window.size == window.input_size:
        return pixels
    canvas = np.full((*window.input_size[::-1], *pixels.shape[2:]), fill, np.uint8)
    canvas[window.area] = pixels
    return canvas


def stacked(images: Sequence[Array]) -> Array:
    """(B, H, W, 3), padded on the right and at the bottom to the largest width and height."""
    batch = np.empty((len(images), *np.max([image.shape for image in images], axis=0)), np.uint8)
    for image, out in zip(images, batch):
        put_padded(image, out)
    return batch


def put_padded(pixels: Array, out: Array) -> None:
    width, height = size_of(pixels)
    out[:height, :width], out[height:], out[:height, width:] = pixels, PAD_COLOUR, PAD_COLOUR


def size_of(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]
