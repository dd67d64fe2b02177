"""A photo's size and orientation, from its header alone."""

import io
import threading
import warnings
from collections.abc import Sequence
from math import nan
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from anchorprep.arrays import Array
from anchorprep.detector.placement import Size
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")  # none starts another program
_ORIENTATION, QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
_FILES_PER_TASK = 1000
_PIXEL_LIMIT_LOCK = threading.Lock()  # Pillow's limit is one setting for the whole process


class NeedsPlugin(InputError):
    """A sound image that cannot be opened here, unlike a broken one, which only costs its own boxes."""


def image_sizes(paths: Sequence[str | None], workers: Workers) -> Array:
    """(2, I) widths and heights as displayed, EXIF rotation applied; NaN where there is no readable header."""
    parts = workers.in_batches(_sizes, paths, _FILES_PER_TASK, "images")
    return np.array([size for part in parts for size in part], float).reshape(-1, 2).T


def _sizes(paths: Sequence[str | None]) -> list[tuple[float, float]]:
    with warnings.catch_warnings(action="ignore"):
        return [_size(path) if path else (nan, nan) for path in paths]


def _size(path: str) -> tuple[float, float]:
    try:
        with storage.open_binary(path) as file:
            return displayed_size(open_image(io.BufferedReader(file), path))  # type: ignore[type-var]
    except NeedsPlugin:
        raise
    except Exception:  # Pillow's parsers raise many kinds
        return nan, nan


def displayed_size(image: "Image") -> Size:
    return image.size[::-1] if orientation_of(image) in QUARTER_TURNS else image.size


def orientation_of(image: "Image") -> Any:
    """The EXIF tag that is left to apply: Pillow turns a TIFF by itself."""
    from PIL.Image import Image

    # The base class reads what the header held; PNG's own method would decode the pixels.
    return None if image.format == "TIFF" else Image.getexif(image).get(_ORIENTATION)


def open_image(file: BinaryIO, name: str) -> "Image":
    """An image of any size, with nothing decoded yet."""
    from PIL import Image

    formats = (*_FORMATS, _heif_plugin(name)) if name.lower().endswith((".heic", ".heif")) else _FORMATS
    with _PIXEL_LIMIT_LOCK:
        pixel_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=formats)
        finally:
            Image.MAX_IMAGE_PIXELS = pixel_limit


def _heif_plugin(path: str) -> str:
    """The name of Pillow's format for HEIF, once it is registered."""
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise NeedsPlugin(f"{path}: HEIF images need a plugin; run: pip install pillow-heif") from None
    register_heif_opener()
    return "HEIF"
