"""Decode a photo as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from anchorprep import limits
from anchorprep.arrays import Array
from anchorprep.detector.placement import Size, size_text
from anchorprep.errors import InputError
from anchorprep.photos.headers import QUARTER_TURNS, open_image, read_header
from anchorprep.photos.resize import scaled
from anchorprep.runtime import storage

_TURNS = {  # EXIF orientation → what sets the image upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")


class BadPhoto(InputError):
    """Its boxes can be skipped for `reason`."""

    def __init__(self, message: str, reason: str = "damaged_image") -> None:
        super().__init__(message)
        self.reason = reason


class Photo(NamedTuple):
    pixels: Array  # (H, W, 3) uint8
    is_lossy: bool


def photo_bytes(path: str | None, name: str) -> bytes:
    if not isinstance(path, str) or not storage.is_file(path):
        raise BadPhoto(f"{name or 'an image without a name'}: found no such photo, or several", "no_image")
    if storage.size(path) > limits.PHOTO_FILE_BYTES:
        raise BadPhoto(f"{path}: over the limit of {limits.PHOTO_FILE_BYTES // limits.MIB} MiB", "image_too_large")
    return storage.read_bytes(path, limits.PHOTO_FILE_BYTES)


def decode_photo(data: bytes, name: str, annotated: Size | None, size: Size) -> Photo:
    """Scaled to `size`. A photo that is not of the `annotated` size is refused."""
    try:
        header, image = read_header(io.BytesIO(data), name), open_image(io.BytesIO(data), name)
        _require_size(header.size("apply"), annotated, name)
        orientation = 1 if header.format == "TIFF" else header.orientation
        lying = size[::-1] if orientation in QUARTER_TURNS else size  # before it is turned upright
        drafted = image.draft("RGB", lying)  # a large JPEG is decoded at down to an eighth of its size
        small = scaled(_in_rgb(image), lying, drafted and drafted[1][2:])
        return Photo(
            np.asarray(small.transpose(_TURNS[orientation]) if orientation in _TURNS else small),
            image.format in _LOSSY_FORMATS,
        )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many kinds
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise BadPhoto(f"{name}: damaged or cut short ({cause})") from None


def _require_size(size: Size, annotated: Size | None, name: str) -> None:
    if size[0] * size[1] > limits.PHOTO_PIXELS:
        message = f"{name}: {size_text(size)} is over the limit of {limits.PHOTO_PIXELS:,} pixels; cut it into tiles"
        raise BadPhoto(message, "image_too_large")
    if annotated and size != annotated:
        message = f"{name}: is {size_text(size)} pixels, but its boxes were drawn on {size_text(annotated)}"
        raise BadPhoto(message, "wrong_image_size")


def as_displayed(image: Image.Image) -> Image.Image:
    return _in_rgb(ImageOps.exif_transpose(image))


def _in_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        white = 1 if image.mode == "F" else 0xFFFF
        image = Image.fromarray(np.rint(np.nan_to_num(np.asarray(image) / white).clip(0, 1) * 255).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
