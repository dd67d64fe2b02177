"""A photo's size and orientation, from its header alone."""

import io
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from math import nan
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from anchorprep.annotations import Exif, PhotoFault
from anchorprep.arrays import Array
from anchorprep.detector.placement import Size
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap the width and the height

# Pillow's name for each format → its plugin. None of these starts another program.
PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "BMP": "Bmp",
    "GIF": "Gif",
    "PPM": "Ppm",
    "WEBP": "WebP",
    "JPEG2000": "Jpeg2K",
    "AVIF": "Avif",
    "TIFF": "Tiff",
}
_FILES_PER_TASK = 1000
_SIGNATURE_BYTES = 16
_TIFF_RGB, _TIFF_CMYK = 2, 5  # photometric interpretations


class NeedsPlugin(InputError):
    """A sound photo that cannot be opened here, unlike a broken one, which only costs its own boxes."""


class Header(NamedTuple):
    format: str
    stored_size: Size
    orientation: int  # EXIF's; 1 is upright
    # For a TIFF:
    bands: int = 3  # of colour or other data, and not of alpha
    bits: int = 8
    is_plain: bool = True  # it has one band, or RGB with each pixel's values together

    def size(self, exif: Exif | None) -> Size:
        """That of the pixels on which the boxes were drawn."""
        return self.stored_size[::-1] if exif != "ignore" and self.orientation in QUARTER_TURNS else self.stored_size


def photo_sizes(paths: Sequence[str | PhotoFault | None], exif: Exif | None, workers: Workers) -> Array:
    """(2, I) widths and heights; NaN where there is no readable header."""
    parts = workers.in_batches(partial(_sizes, exif), paths, _FILES_PER_TASK, "images")
    return np.array([size for part in parts for size in part], float).reshape(-1, 2).T


def _sizes(exif: Exif | None, paths: Sequence[str | PhotoFault | None]) -> list[tuple[float, float]]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about odd tags
        return [_size(path, exif) if isinstance(path, str) else (nan, nan) for path in paths]


def _size(path: str, exif: Exif | None) -> tuple[float, float]:
    try:
        with storage.open_binary(path) as file:
            return read_header(io.BufferedReader(file), path).size(exif)  # type: ignore[type-var]
    except NeedsPlugin:
        raise
    except Exception:  # Pillow's parsers raise many kinds
        return nan, nan


def read_header(file: BinaryIO, name: str) -> Header:
    signature = file.read(_SIGNATURE_BYTES)
    if signature.startswith((b"II*\0", b"MM\0*", b"II+\0")):
        return _tiff_header(file, signature)
    image = open_image(file, name)
    return Header(image.format or "", image.size, orientation_of(image))


def _tiff_header(file: BinaryIO, signature: bytes) -> Header:
    """From the tags, as Pillow opens no TIFF whose bands it cannot decode."""
    is_big_tiff = signature[2:3] == b"+"
    tags: Any = TiffImagePlugin.ImageFileDirectory_v2(signature if is_big_tiff else signature[:8])
    file.seek(tags.next)
    tags.load(file)
    colours = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION)
    alphas = sum(kind in (1, 2) for kind in tags.get(TiffImagePlugin.EXTRASAMPLES, ()))
    samples = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    is_interleaved = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION, 1) == 1
    return Header(
        "TIFF",
        (tags[TiffImagePlugin.IMAGEWIDTH], tags[TiffImagePlugin.IMAGELENGTH]),
        _valid(tags.get(ExifTags.Base.Orientation)),
        bands=samples - alphas - (colours == _TIFF_CMYK),  # four inks make three colours
        bits=max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))),
        is_plain=samples == 1 or (colours == _TIFF_RGB and is_interleaved),
    )


def orientation_of(image: Image.Image) -> int:
    """From EXIF alone. Pillow's `getexif` would follow XMP too, which OpenCV and so the trainers do not."""
    if not (data := image.info.get("exif")):
        return 1
    tags = Image.Exif()
    tags.load(data)
    return _valid(tags.get(ExifTags.Base.Orientation))


def _valid(orientation: Any) -> int:
    return int(orientation) if orientation in range(1, 9) else 1


def open_image(file: BinaryIO, name: str) -> Image.Image:
    """An image with nothing decoded yet. Unlike `Image.open`, this takes any size, and changes no global limit."""
    file.seek(0)
    signature = file.read(_SIGNATURE_BYTES)
    for format_name in [*_heif_format(name), *PLUGINS]:
        if format_name not in Image.OPEN:
            import_module(f"PIL.{PLUGINS[format_name]}ImagePlugin")
        opener, accepts = Image.OPEN[format_name]
        if accepts and accepts(signature) is True:
            file.seek(0)
            return opener(file, "")
    raise ValueError("not an image")


def _heif_format(path: str) -> list[str]:
    """Pillow's name for HEIF, once its plugin is registered; none for another kind of file."""
    if not path.lower().endswith((".heic", ".heif")):
        return []
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise NeedsPlugin(f"{path}: HEIF images need a plugin; run: pip install pillow-heif") from None
    register_heif_opener()
    return ["HEIF"]
