"""Decode a photo as the trainers do: in 8-bit RGB, turned as its EXIF tag says, and without its alpha."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from anchorprep import limits
from anchorprep.annotations import Exif, PhotoFault
from anchorprep.arrays import Array
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Size, holds, size_text
from anchorprep.errors import InputError
from anchorprep.photos.headers import PLUGINS, QUARTER_TURNS, Header, open_image, orientation_of, read_header
from anchorprep.photos.resize import scaled
from anchorprep.runtime import storage

_SIZE_TOLERANCE = 2  # px by which scripts round a photo's sides otherwise than its annotations'
_LEAST_SPAN = 0.25  # of a type's range. Less would leave under 64 grey levels
_MOST_CHANNELS = 16  # an array with more along its last axis, and few along its first, has its channels first
_LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
_PILLOW_FORMATS = ("GIF", "HEIF", "AVIF")  # OpenCV's wheels lack these on some systems
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
# EXIF orientation → whether to mirror, and then the quarter turns to the left, that set a photo upright
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}
_OPPOSITE_TURNS = {6: 8, 8: 6}  # each other orientation undoes itself

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # a photo that does not decode is named here
for _plugin in PLUGINS.values():  # now, as a fork could leave an import on another thread locked for ever
    import_module(f"PIL.{_plugin}ImagePlugin")


class BadPhoto(InputError):
    def __init__(self, fault: PhotoFault | str) -> None:
        """DataLoader builds a worker's error again from its text."""
        super().__init__(fault if isinstance(fault, str) else f"{fault.file}: {fault.cause}")
        self.fault = PhotoFault("damaged_image", fault, "") if isinstance(fault, str) else fault


class Values(NamedTuple):
    """The range of the values in some deep photos, which are those of more than 8 bits."""

    type: str  # NumPy's name
    low: float
    high: float


class Photo(NamedTuple):
    pixels: Array  # (H, W, 3) uint8
    values: Values | None  # if it is deep, and was scaled by its type's range


def read_photo(path: str | PhotoFault) -> bytes:
    if isinstance(path, PhotoFault):
        raise BadPhoto(path)
    if not storage.is_file(path):
        raise BadPhoto(PhotoFault("no_image", "missing", path))
    if storage.size(path) > limits.PHOTO_FILE_BYTES:
        raise BadPhoto(
            PhotoFault("image_too_large", f"over the limit of {limits.PHOTO_FILE_BYTES // limits.MIB} MiB", path)
        )
    return storage.read_bytes(path, limits.PHOTO_FILE_BYTES)


def checked_header(data: bytes, name: str, exif: Exif, annotated: Size | None = None) -> Header:
    """Refuses a photo that cannot become an image, or that is not of about the `annotated` size."""
    with _naming_damage(name):
        header = read_header(io.BytesIO(data), name)
    size = header.size(exif)
    if size[0] * size[1] > limits.PHOTO_PIXELS:
        cause = f"over the limit of {limits.PHOTO_PIXELS:,} pixels; cut such photos into tiles"
        raise BadPhoto(PhotoFault("image_too_large", cause, f"{name} ({size_text(size)})"))
    if header.bands > 3 or (header.bands > 1 and not header.is_plain and header.bits > 8):
        cause = (
            f"with {header.bands} bands that are not plain RGB; choose three, as with "
            "`gdal_translate -b 1 -b 2 -b 3 -co PHOTOMETRIC=RGB -co INTERLEAVE=PIXEL`"
        )
        raise BadPhoto(PhotoFault("unsupported_image", cause, name))
    if annotated:
        require_size(size, annotated, name, header.orientation, exif)
    return header


def require_size(size: Size, annotated: Size, name: str, orientation: int, exif: Exif) -> None:
    """A photo within the tolerance is scaled to its annotations' size, so that its boxes still fit."""
    error, error_if_turned = (np.abs(np.subtract(each, annotated)).max() for each in (size, size[::-1]))
    if orientation in QUARTER_TURNS and error_if_turned <= min(_SIZE_TOLERANCE, error - 1):
        other = "ignore" if exif == "apply" else "apply"
        cause = f"of a size that only their EXIF turn explains; pass --exif {other}"
    elif error > _SIZE_TOLERANCE:
        cause = "of another size than their boxes were drawn on"
    else:
        return
    raise BadPhoto(PhotoFault("wrong_image_size", cause, f"{name} ({size_text(size)}, not {size_text(annotated)})"))


def is_lossy(header: Header) -> bool:
    return header.format in _LOSSY_FORMATS


def decode_photo(data: bytes, name: str, header: Header, size: Size, config: Config) -> Photo:
    """Scaled to `size`."""
    turn = header.orientation if config.exif == "apply" else 1
    if header.format == "TIFF":  # both libraries have turned it already
        turn = 1 if config.exif == "apply" else _OPPOSITE_TURNS.get(header.orientation, header.orientation)
    lying = size[::-1] if turn in QUARTER_TURNS else size  # before it is turned
    with _naming_damage(name):
        pixels, extent = _decoded(data, name, header, lying)
    pixels, values = in_8_bits(pixels, config)
    small = scaled(pixels, lying, extent)
    return Photo(_turned(small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB), turn), values)


def _decoded(data: bytes, name: str, header: Header, least: Size) -> tuple[Array, tuple[float, float] | None]:
    """Grey or RGB pixels of any depth; and for a JPEG, which may be decoded small, the part that the photo fills."""
    if header.format in ("JPEG", "MPO"):
        width, height = header.stored_size
        factor = next((each for each in _JPEG_REDUCTIONS if holds((width // each, height // each), least)), 1)
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | _JPEG_REDUCTIONS.get(factor, 0)
        return decode_with_opencv(data, flags), (width / factor, height / factor)
    # OpenCV multiplies an 8-bit TIFF's colours by its alpha, and keeps only one of three grey bands.
    if header.format in _PILLOW_FORMATS or (header.format == "TIFF" and header.bits <= 8):
        return _pillow_pixels(open_image(io.BytesIO(data), name)), None
    pixels = decode_with_opencv(data, cv2.IMREAD_UNCHANGED)
    return (pixels[..., 2::-1] if pixels.ndim == 3 else pixels), None


def decode_with_opencv(data: bytes, flags: int) -> Array:
    if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise ValueError("its pixels do not decode")
    return pixels


def _pillow_pixels(image: Image.Image) -> Array:
    if isinstance(image, TiffImageFile):  # which Pillow turns as it loads, and would turn by its XMP too
        image.getexif()[ExifTags.Base.Orientation] = image.tag_v2.get(ExifTags.Base.Orientation, 1)
    if image.mode.startswith("I") or image.mode in ("F", "RGB"):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))[..., :3]


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the parsers raise many kinds
        raise BadPhoto(PhotoFault("damaged_image", "damaged or cut short", f"{name} ({error})")) from None


def _turned(pixels: Array, orientation: int) -> Array:
    is_mirrored, quarter_turns = _TURNS.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if is_mirrored else pixels, quarter_turns))


def photo_from_memory(photo: Any, config: Config) -> Photo:
    """A PIL image or an array, by the rules for files and at its own size. An array may have any channels."""
    if isinstance(photo, Image.Image):
        pixels = _pillow_pixels(photo)
        pixels = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
        if config.exif == "apply" and photo.format != "TIFF":
            pixels = _turned(pixels, orientation_of(photo))
    else:
        pixels = np.asarray(photo)
        if pixels.shape[2:] == (4,) and config.channels != 4:
            pixels = pixels[..., :3]
    has_channels_first = pixels.ndim == 3 and pixels.shape[0] <= _MOST_CHANNELS < pixels.shape[2]
    is_of_photos = pixels.dtype.kind == "f" or (pixels.dtype.kind in "iu" and pixels.itemsize <= 4)
    if not is_of_photos or pixels.ndim not in (2, 3) or has_channels_first or not pixels.size:
        raise InputError(
            f"a photo must be uint8, uint16 or floats, as (H, W) or (H, W, channels); not {pixels.dtype}{pixels.shape}"
        )
    return in_8_bits(pixels, config)


def in_8_bits(pixels: Array, config: Config) -> Photo:
    if pixels.dtype == np.uint8:
        return Photo(pixels, None)
    low, high = config.pixel_range or _type_range(pixels.dtype.name)
    finite = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels  # NaN marks pixels without data
    values = (
        None
        if config.pixel_range or not finite.size
        else Values(pixels.dtype.name, finite.min().item(), finite.max().item())
    )
    with np.errstate(over="ignore", invalid="ignore"):
        levels = (pixels.astype(np.result_type(pixels.dtype, np.float32)) - low) * (255 / (high - low))
    return Photo(np.rint(np.nan_to_num(levels, copy=False).clip(0, 255)).astype(np.uint8), values)


def _type_range(name: str) -> tuple[float, float]:
    return (0, 1) if np.dtype(name).kind == "f" else (np.iinfo(name).min, np.iinfo(name).max)


class DeepPhotos:
    """Whether their type's own range suits a set's deep photos. One dark frame says nothing of that."""

    def __init__(self, found: Iterable[Values | None] = ()) -> None:
        self.by_type: dict[str, Values] = {}
        for values in found:
            self.add(values)

    def add(self, values: Values | None) -> None:
        if values:
            known = self.by_type.get(values.type, values)
            self.by_type[values.type] = Values(values.type, min(known.low, values.low), max(known.high, values.high))

    def spans_enough(self, type_name: str) -> bool:
        values, (low, high) = self.by_type.get(type_name), _type_range(type_name)
        return values is not None and values.high - values.low >= _LEAST_SPAN * (high - low)

    def widen(self, type_names: Iterable[str], others: Iterable[Values | None]) -> None:
        """Add further photos of the set, which are costly to look at, only until these types span enough."""
        remaining = iter(others)
        for name in type_names:
            for values in () if self.spans_enough(name) else remaining:
                self.add(values)
                if self.spans_enough(name):
                    break

    def require_detail(self, is_whole_set: bool = True) -> None:
        """The span is judged only on a whole set."""
        for name, values in self.by_type.items():
            low, high = _type_range(name)
            is_outside = values.low < low or values.high > high
            if is_outside or (is_whole_set and not self.spans_enough(name)):
                raise InputError(
                    f"the {name} photos hold values from {values.low:g} to {values.high:g}, which "
                    f"{'lie outside' if is_outside else 'span under a quarter of'} the range of {low} to {high}, so "
                    f"8-bit images would lose their detail; pass --pixel-range={values.low:g},{values.high:g} or your "
                    "sensor's range, or set `pixel_range` in the config"
                )


def require_rgb_model(config: Config) -> None:
    if config.channels not in (1, 3):
        raise InputError(
            f"the model takes {config.channels} channels, but anchorprep's images are RGB; leave out --with-images, "
            "and load the pixels in your own code"
        )
