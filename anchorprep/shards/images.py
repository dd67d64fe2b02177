"""Make the images that shards hold: each photo as the network sees it, in a JPEG or PNG file."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import chain, groupby
from typing import NamedTuple

import cv2
import PIL

from anchorprep import __version__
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
from anchorprep.shards.changes import Earlier
from anchorprep.shards.content import ImageFile
from anchorprep.shards.manifest import BadImage, ImageFormat, Photos, Settings
from anchorprep.shards.read import ShardImages

_JPEG_QUALITY = 90  # 95 would take half as many bytes again, and a quarter longer to decode
_PHOTOS_PER_TASK = 8
_HEADERS_PER_TASK = 128
_IMAGES_PER_READ = 32
_LIBRARIES = f"OpenCV {cv2.__version__}, Pillow {PIL.__version__}"


_Place = tuple[ShardImages, int]  # an earlier shard, and a row there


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
        self._earlier: dict[tuple[str, Window], _Place] = {}  # by the photo's hash and its window
        self._earlier_deep_types: tuple[str, ...] = ()
        self._reused: list[_Order] = []

    def reuse(self, earlier: Earlier) -> str | None:
        """Note the earlier images that are just what would be made now. Returns why there can be none, if so."""
        old, config = earlier.manifest, self._config
        if old.photos is None:
            return "it holds none"
        if (old.anchorprep_version, old.photos.libraries) != (__version__, _LIBRARIES):
            return "another release of anchorprep, OpenCV or Pillow made them"
        if (old.config.exif, old.config.pixel_range, old.settings.image_format) != (
            config.exif,
            config.pixel_range,
            self._settings.image_format,
        ):
            return "they were made with another --exif, --pixel-range or --image-format"
        self._earlier_deep_types = old.photos.deep_types
        for shard, snapshot in zip(old.shards, earlier.snapshots):
            if snapshot:
                images = ShardImages(earlier.folder, shard)
                windows = old.config.resizing.place(snapshot.width, snapshot.height).windows(
                    snapshot.width, snapshot.height
                )
                self._earlier |= {key: (images, row) for row, key in enumerate(zip(snapshot.photo_sha256, windows))}
        return None

    def images(self) -> Iterator[tuple[int, ImageFile]]:
        """Each good photo's row and image, in order. After a bad one that is not skipped, the rest are only checked."""
        is_wanted = True
        for row, made in enumerate(self._copied_or_made()):
            self._account.append(made._replace(image=None))
            self._deep.add(made.values)
            is_wanted &= self._settings.skip_bad_images or not made.fault
            if is_wanted and made.image:
                yield row, made.image

    def _copied_or_made(self) -> Iterator[_Made]:
        orders, copies = self._orders, {}
        if not {window for _, window in self._earlier}.isdisjoint(order.window for order in orders):
            for row, seen in enumerate(self._work(orders, None, _HEADERS_PER_TASK, "checking photos")):
                if not seen.fault and (place := self._earlier.get((seen.sha256, orders[row].window))):
                    copies[row] = seen, place
        self._reused = [orders[row] for row in copies]
        copied = _read_in_runs([place for _, place in copies.values()])
        made = self._work(
            [order for row, order in enumerate(orders) if row not in copies],
            self._settings.image_format,
            _PHOTOS_PER_TASK,
            "photos",
        )
        for row in range(len(orders)):
            if row in copies:
                seen, _ = copies[row]
                yield seen._replace(image=ImageFile(next(copied), seen.sha256))
            else:
                yield next(made)

    @property
    def reused(self) -> int:
        return len(self._reused)

    def stored_hashes(self) -> list[str]:
        return [made.sha256 for made in self._account if not made.fault]

    def _work(self, orders: Sequence[_Order], form: ImageFormat | None, per_task: int, label: str) -> Iterator[_Made]:
        work = partial(_make_each, self._config, form)
        return chain.from_iterable(self._workers.each_batch(work, orders, per_task, label, is_long=form is not None))

    def finish(self, tell: Callable[..., None]) -> Photos:
        """The manifest's record, once all images are made. Raises if they make no good data set."""
        annotations, account = self._annotations, self._account
        faults = {row: made.fault for row, made in enumerate(account) if made.fault}
        # A set is judged as it would be afresh, for which one reused photo is enough as a rule.
        again = (_make(self._config, self._settings.image_format, *order).values for order in self._reused)
        self._deep.widen(self._earlier_deep_types, again)
        photos = Photos(
            libraries=_LIBRARIES,
            deep_types=tuple(sorted(self._deep.by_type)),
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


def _read_in_runs(places: list[_Place]) -> Iterator[bytes]:
    """Neighbours in an earlier shard are read together, as each read from S3 is a request."""
    for _, run in groupby(
        enumerate(places), lambda each: (each[1][0], each[1][1] - each[0], each[0] // _IMAGES_PER_READ)
    ):
        shards, rows = zip(*(place for _, place in run))
        yield from shards[0].neighbours(rows)


def _make_each(config: Config, form: ImageFormat | None, orders: Sequence[_Order]) -> list[_Made]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about odd tags
        return [_make(config, form, *order) for order in orders]


def _make(config: Config, form: ImageFormat | None, path: str | PhotoFault, annotated: Size, window: Window) -> _Made:
    """Without a `form`, the photo is only hashed and its header checked."""
    digest = ""
    try:
        data = read_photo(path)
        digest = sha256(data).hexdigest()
        header = checked_header(data, str(path), config.exif, annotated)
        made = _Made(
            digest, None, config.exif == "apply" and header.orientation != 1, header.size(config.exif) != annotated
        )
        if form is None:
            return made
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
