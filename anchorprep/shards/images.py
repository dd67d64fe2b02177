"""Make the images that shards hold: each photo as the network sees it, in a JPEG or PNG file."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

import cv2

from anchorprep.annotations import Annotations, PhotoFault
from anchorprep.arrays import Array
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed, Size, Window
from anchorprep.errors import InputError
from anchorprep.photos.decode import (
    BadPhoto,
    DeepPhotos,
    Values,
    checked_header,
    decode_photo,
    decode_with_opencv,
    is_lossy,
    read_photo,
    require_rgb_model,
)
from anchorprep.photos.find import describe_faults
from anchorprep.photos.resize import paint
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import ImageFile
from anchorprep.shards.manifest import BadImage, ImageFormat, Photos, Settings

_JPEG_QUALITY = 90  # 95 would take half as many bytes again, and a quarter longer to decode
_PHOTOS_PER_TASK = 8
_HEADERS_PER_TASK = 128


class _Order(NamedTuple):
    path: str | PhotoFault
    annotated: Size
    window: Window


class _Made(NamedTuple):
    """What became of one photo."""

    sha256: str  # of its file; empty if there is none
    fault: PhotoFault | None = None
    is_turned: bool = False
    is_resized: bool = False  # its size is a little off that of its annotations
    image: ImageFile | None = None
    values: Values | None = None


class ImageMaker:
    """Turns a data set's photos into images, and keeps account of them."""

    def __init__(
        self, annotations: Annotations, placed: Placed, config: Config, settings: Settings, workers: Workers
    ) -> None:
        require_rgb_model(config)
        self._annotations, self._config, self._settings, self._workers = annotations, config, settings, workers
        sizes = zip(annotations.width.tolist(), annotations.height.tolist())
        windows = placed.placement.windows(annotations.width, annotations.height)
        self._orders = list(map(_Order, annotations.photo_paths(), sizes, windows))
        self._account: list[_Made] = []  # without the images
        self._deep = DeepPhotos()

    def images(self) -> Iterator[tuple[int, ImageFile]]:
        """Each good photo's row and image, in order. After a bad one that is not skipped, the rest are only checked."""
        is_wanted = True
        for row, made in enumerate(self._made(self._orders)):
            self._account.append(made._replace(image=None))
            self._deep.add(made.values)
            is_wanted &= self._settings.skip_bad_images or not made.fault
            if is_wanted and made.image:
                yield row, made.image

    def _made(self, orders: Sequence[_Order]) -> Iterator[_Made]:
        work = partial(_make_each, self._config, self._settings.image_format)
        return chain.from_iterable(self._workers.each_batch(work, orders, _PHOTOS_PER_TASK, "photos", is_long=True))

    def finish(self, tell: Callable[..., None]) -> Photos:
        """The manifest's record, once all images are made. Raises if they make no good data set."""
        annotations, account = self._annotations, self._account
        faults = {row: made.fault for row, made in enumerate(account) if made.fault}
        photos = Photos(
            hash=photos_hash(made.sha256 for made in account),
            left_out=[
                BadImage(int(annotations.source[row]), annotations.image_id[row], fault.reason)
                for row, fault in faults.items()
            ],
            resized_boxes=int(annotations.box_count[[made.is_resized for made in account]].sum()),
        )
        if faults:
            tell("skipped" if self._settings.skip_bad_images else "bad photos", *describe_faults(faults.values()))
            self._require_skippable(photos)
        self._deep.require_detail()
        if turned := sum(made.is_turned for made in account):
            tell(
                "note",
                f"{turned:,} of {len(account):,} photos were turned as their EXIF tags say; if their boxes were drawn "
                "on the stored pixels, pass --exif ignore",
            )
        return photos

    def _require_skippable(self, photos: Photos) -> None:
        bad, total = len(photos.left_out), len(self._orders)
        if not self._settings.skip_bad_images:
            way_out = "or pass --skip-bad-images to leave them out"
        elif photos.applied(self._annotations).box_ignored.all():
            way_out = "as no box is left without them"
        elif 2 * bad > total and not self._annotations.options.force:
            way_out = "or pass --force to leave out over half of the images"
        else:
            return
        raise InputError(
            f"{bad:,} of {total:,} photos cannot be used, so nothing was written; mend "
            f"them or point --images at their folder, {way_out}"
        )


def _make_each(config: Config, form: ImageFormat | None, orders: Sequence[_Order]) -> list[_Made]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about odd tags
        return [_make(config, form, *order) for order in orders]


def _make(config: Config, form: ImageFormat | None, path: str | PhotoFault, annotated: Size, window: Window) -> _Made:
    digest = ""
    try:
        data = read_photo(path)
        digest = sha256(data).hexdigest()
        header = checked_header(data, str(path), config.exif, annotated)
        made = _Made(
            digest, None, config.exif == "apply" and header.orientation != 1, header.size(config.exif) != annotated
        )
        pixels, values = decode_photo(data, str(path), header, window.size, config)
    except BadPhoto as error:
        return _Made(digest, error.fault)
    as_jpeg = is_lossy(header) if form == "auto" else form == "jpeg"
    return made._replace(image=ImageFile(_encoded(paint(pixels, window), as_jpeg), digest), values=values)


def _encoded(pixels: Array, as_jpeg: bool) -> bytes:
    suffix, options = (".jpg", [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]) if as_jpeg else (".png", [])
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def decode_image(data: bytes) -> Array:
    """A shard's image as (H, W, 3) uint8. These are the pixels that Pillow would give."""
    return decode_with_opencv(data, cv2.IMREAD_COLOR_RGB)


def photos_hash(digests: Iterable[str]) -> str:
    return sha256(b",".join(map(bytes.fromhex, digests))).hexdigest()


def photo_hashes(annotations: Annotations, workers: Workers) -> list[str]:
    """The SHA-256 of each image's photo, without decoding any; empty where there is none."""
    parts = workers.each_batch(_hash_each, annotations.photo_paths(), _HEADERS_PER_TASK, "checking photos")
    return list(chain.from_iterable(parts))


def _hash_each(paths: Sequence[str | PhotoFault]) -> list[str]:
    digests = [""] * len(paths)
    for position, path in enumerate(paths):
        with suppress(BadPhoto):
            digests[position] = sha256(read_photo(path)).hexdigest()
    return digests
