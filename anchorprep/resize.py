"""Where a source image lands in the network's input: input = source · scale + pad."""

import re
from collections.abc import Sequence
from operator import index
from typing import Literal, get_args

import numpy as np

from anchorprep.arrays import Array
from anchorprep.errors import InputError

Resize = Literal["stretch", "letterbox", "pad"]
RESIZE_MODES = get_args(Resize)
Size = int | str | Sequence[int]


def parse_size(size: Size) -> tuple[int, int]:
    """416, "416", "608x352" or (608, 352) → width, height."""
    try:
        sides = list(map(int, re.split("[xX×]", size))) if isinstance(size, str) else list(map(index, np.ravel(size)))
        width, height = sides * 2 if len(sides) == 1 else sides
    except (TypeError, ValueError):
        raise InputError(f"size {size!r} is not whole pixels; write 416, or 608x352 with the width first") from None
    return width, height


def placement(source: Array, size: tuple[int, int], mode: Resize) -> tuple[Array, Array]:
    """(2, I) image widths and heights → scale and pad, both (2, I)."""
    target = np.array(size, np.float64)[:, None]
    if mode == "stretch":
        return target / source, np.zeros(source.shape)
    resized = np.maximum(np.rint(source * (target / source).min(axis=0)), 1)
    pad = (target - resized) // 2 if mode == "letterbox" else np.zeros(source.shape)
    return resized / source, pad


def resize_image(pixels: Array, size: tuple[int, int], mode: Resize, fill: int = 114) -> Array:
    """An (H, W) or (H, W, channels) uint8 image as the network takes it, placed exactly as its boxes are."""
    from PIL import Image

    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
        raise InputError(
            f"an image must be uint8 of shape (H, W) or (H, W, channels), not {pixels.dtype}{pixels.shape}"
        )
    source = np.array(pixels.shape[1::-1])[:, None]
    scale, pad = placement(source, size, mode)
    (width, height), (left, top) = np.rint(source * scale).astype(int).ravel(), pad.astype(int).ravel()
    canvas = np.full((size[1], size[0], *pixels.shape[2:]), fill, np.uint8)
    window = np.atleast_3d(canvas[top : top + height, left : left + width])
    for channel, plane in enumerate(np.moveaxis(np.atleast_3d(pixels), 2, 0)):
        window[..., channel] = Image.fromarray(plane).resize((int(width), int(height)), Image.Resampling.BILINEAR)
    return canvas
