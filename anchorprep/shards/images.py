"""A *picture* is a photo as the network sees it, held as a JPEG or PNG file in a shard's row."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from anchorprep.annotations import Annotations
from anchorprep.arrays import Array
from anchorprep.detector.placement import Placed, Size, Window
from anchorprep.photos.decode import BadPhoto, decode_photo, photo_bytes
from anchorprep.photos.resize import paint
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import Picture
from anchorprep.shards.manifest import ImageFormat

_JPEG_QUALITY = 90  # 95 would take half as many bytes again, and a quarter longer to decode
_PNG_EFFORT = 1  # of 9: more saves a tenth of the bytes, in several times the time
_PHOTOS_PER_TASK = 8
_JPEG_START = b"\xff\xd8"


class Made(NamedTuple):
    """What became of one photo."""

    digest: bytes  # of its file; empty if there is none
    picture: Picture | None
    reason: str = ""  # why there is no picture
    message: str = ""


class _Order(NamedTuple):
    path: str | None
    name: str
    annotated: Size
    window: Window


def make_pictures(annotations: Annotations, placed: Placed, form: ImageFormat, workers: Workers) -> Iterator[Made]:
    """For each image, in order."""
    sizes = zip(annotations.width.tolist(), annotations.height.tolist())
    windows = placed.placement.windows(annotations.width, annotations.height)
    orders = list(map(_Order, annotations.photo_paths(), annotations.file_name, sizes, windows))
    work = partial(_make_each, form)
    return chain.from_iterable(workers.each_batch(work, orders, _PHOTOS_PER_TASK, "photos", is_long=True))


def _make_each(form: ImageFormat, orders: Sequence[_Order]) -> list[Made]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about odd tags
        return [_make(form, *order) for order in orders]


def _make(form: ImageFormat, path: str | None, name: str, annotated: Size, window: Window) -> Made:
    digest = b""
    try:
        data = photo_bytes(path, name)
        digest = sha256(data).digest()
        pixels, is_lossy = decode_photo(data, path or name, annotated, window.size)
    except BadPhoto as fault:
        return Made(digest, None, fault.reason, str(fault))
    return Made(digest, _encoded(paint(pixels, window), is_lossy if form == "auto" else form == "jpeg"))


def _encoded(pixels: Array, as_jpeg: bool) -> Picture:
    if as_jpeg:
        return Picture(simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, colorsubsampling="420", fastdct=False), "jpg")
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=_PNG_EFFORT)
    return Picture(file.getvalue(), "png")


def decode_picture(data: bytes) -> Array:
    """(H, W, 3) uint8. A JPEG gives the pixels that Pillow would, sooner and without holding up other threads."""
    if data.startswith(_JPEG_START):
        return np.asarray(simplejpeg.decode_jpeg(data))
    return np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))


def decode_mirrored(data: bytes, width: int) -> Array:
    """A row of BGR bytes, read backwards, is the mirrored row in RGB. NumPy reverses them fastest eight at a time."""
    if not data.startswith(_JPEG_START) or width % 8:
        return decode_picture(data)[:, ::-1]
    words = simplejpeg.decode_jpeg(data, "BGR").reshape(-1, 3 * width).view(">u8")
    return np.asarray(words[:, ::-1].astype("<u8").view(np.uint8).reshape(-1, width, 3))


def photos_hash(digests: Iterable[bytes]) -> str:
    return sha256(b",".join(digests)).hexdigest()


def hash_photos(annotations: Annotations, workers: Workers) -> str:
    """What `make_pictures` would come to, without decoding any."""
    parts = workers.each_batch(_photo_digests, annotations.photo_paths(), 16 * _PHOTOS_PER_TASK, "checking photos")
    return photos_hash(chain.from_iterable(parts))


def _photo_digests(paths: Sequence[str | None]) -> list[bytes]:
    digests = [b""] * len(paths)
    for position, path in enumerate(paths):
        with suppress(BadPhoto):
            digests[position] = sha256(photo_bytes(path, "")).digest()
    return digests
