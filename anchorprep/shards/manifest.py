"""manifest.json: what a complete data set consists of."""

import re
from collections import Counter
from hashlib import sha256
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from anchorprep import __version__, limits
from anchorprep.annotations import Annotations, ReadOptions
from anchorprep.detector.config import Config
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.targets.outcome import Assignment

DATA = "data"
SHARD_NAME = re.compile(r"part-\d{5,}\.parquet")
_BLOCK_BYTES = 8 * limits.MIB  # few requests to S3, and little memory

ImageFormat = Literal["auto", "jpeg", "png"]

FORMAT, FORMAT_VERSION = "anchorprep", 4
MANIFEST = "manifest.json"


class _Version(Struct, frozen=True, kw_only=True):
    format: str
    format_version: int


class ManifestHead(_Version, frozen=True, kw_only=True):
    config: Config
    config_hash: str


H = TypeVar("H", bound=ManifestHead)


class Shard(Struct, frozen=True):
    file: Annotated[str, Meta(pattern=rf"\A{DATA}/{SHARD_NAME.pattern}\Z")]
    rows: int
    bytes: int
    sha256: str


class SourceRecord(Struct, frozen=True):
    format: str
    hash: str
    voc_origin: int | None
    category_ids: dict[str, int | str]


class Settings(Struct, frozen=True):
    """The options, beyond the config, that shaped the shards."""

    rescue_iou: float | None  # None: no rescue
    split: str | None = None
    image_size: tuple[int, int] | None = None
    difficult: bool = False
    crowd: bool = False
    shard_size: int | None = None  # as it was asked for
    image_format: ImageFormat | None = None  # None: no images are stored
    skip_bad_images: bool = False

    @staticmethod
    def of(
        rescue_iou: float | None,
        shard_size: int | None,
        with_images: bool,
        image_format: Literal["jpeg", "png"] | None,
        skip_bad_images: bool,
    ) -> "Settings":
        """The options of writing. `read_with` adds those of reading."""
        if not with_images and (image_format or skip_bad_images):
            raise InputError("--image-format and --skip-bad-images go with --with-images")
        return Settings(
            rescue_iou,
            shard_size=shard_size,
            image_format=(image_format or "auto") if with_images else None,
            skip_bad_images=skip_bad_images,
        )

    def read_with(self, options: ReadOptions) -> "Settings":
        return replace(
            self, split=options.split, image_size=options.image_size, difficult=options.difficult, crowd=options.crowd
        )


class BadImage(Struct, frozen=True):
    source: int
    image_id: str
    reason: str


class Photos(Struct, frozen=True):
    hash: str  # of the photos' files, in order
    left_out: list[BadImage]
    libraries: str = ""  # the versions that made the images
    deep_types: tuple[str, ...] = ()  # of the photos that were scaled by their type's own range
    resized_boxes: int = 0  # on photos whose size is a little off that of their annotations

    def applied(self, annotations: Annotations) -> Annotations:
        """The annotations less the images that were left out, and with the repairs of sizes counted."""
        reasons = {(image.source, image.image_id): image.reason for image in self.left_out}
        keys = enumerate(zip(annotations.source.tolist(), annotations.image_id))
        kept = annotations.without_images({row: reasons[key] for row, key in keys if key in reasons})
        repaired = Counter(kept.repaired) + Counter(image_size=self.resized_boxes)
        return replace(kept, repaired=dict(sorted(repaired.items())))


class Manifest(ManifestHead, frozen=True, kw_only=True):
    anchorprep_version: str | None = None  # recorded from format version 3
    classes: tuple[str, ...]
    settings: Settings
    summary: Assignment
    sources: list[SourceRecord]
    photos: Photos | None = None  # if the shards hold images
    shards: list[Shard]

    def stored_part(self, annotations: Annotations) -> Annotations:
        return self.photos.applied(annotations) if self.photos else annotations

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def new_manifest(
    annotations: Annotations,
    config: Config,
    settings: Settings,
    summary: Assignment,
    shards: list[Shard],
    photos: Photos | None,
) -> Manifest:
    return Manifest(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        config=config,
        config_hash=config_hash(config),
        anchorprep_version=__version__,
        classes=annotations.classes,
        settings=settings,
        summary=summary,
        sources=source_records(annotations),
        photos=photos,
        shards=shards,
    )


def source_records(annotations: Annotations) -> list[SourceRecord]:
    return [
        SourceRecord(source.format, digest, source.voc_origin, source.category_ids)
        for source, digest in zip(annotations.sources, annotations.source_hashes())
    ]


def shard_file(number: int) -> str:
    return f"{DATA}/part-{number:05d}.parquet"


def read_manifest(folder: str) -> Manifest:
    manifest = read_stored(folder, Manifest)
    if not manifest.shards or sum(shard.rows for shard in manifest.shards) != manifest.summary.images:
        raise InputError(f"{storage.join(folder, MANIFEST)}: its shards do not add up to its images; encode again")
    return manifest


def require_whole(folder: str, shard: Shard) -> None:
    """Raise unless the shard's file is the one that the manifest lists."""
    path = storage.join(folder, shard.file)
    if not storage.is_file(path):
        raise InputError(f"{path}: it is missing; run `anchorprep encode` again")
    digest = sha256()
    with storage.naming(path), storage.open_binary(path) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    if digest.hexdigest() != shard.sha256:
        raise InputError(f"{path}: its checksum is not the manifest's; run `anchorprep encode` again")


def unlisted_files(folder: str, shards: list[Shard]) -> list[str]:
    """Tools that read the data folder never look at the manifest, so they would take these for shards."""
    listed = {shard.file for shard in shards}
    return [file for name in storage.children(storage.join(folder, DATA)) if (file := f"{DATA}/{name}") not in listed]


def read_stored(folder: str, kind: type[H]) -> H:
    """As much of the manifest as `kind` has fields for."""
    path = storage.join(folder, MANIFEST)
    if not storage.is_file(path):
        raise InputError(f"{folder}: has no {MANIFEST}, so it is incomplete or no data set; run `anchorprep encode`")
    text = storage.read_bytes(path, limits.LIST_FILE_BYTES)
    try:
        version = msgspec.json.decode(text, type=_Version).format_version
        stored = msgspec.json.decode(text, type=kind) if 1 <= version <= FORMAT_VERSION else None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not written by anchorprep ({error}); encode again") from None
    if stored is None:
        raise InputError(
            f"{path}: format version {version} is unknown; upgrade anchorprep, which reads up to {FORMAT_VERSION}"
        )
    validate(stored.config, path)
    if config_hash(msgspec.json.decode(text)["config"]) != stored.config_hash:
        raise InputError(f"{path}: its config was changed after the shards were written; encode again")
    return stored


def config_hash(config: Config | dict[str, Any]) -> str:
    """Of the config as a manifest holds it, so that keys which later releases add leave old hashes valid."""
    return sha256(msgspec.json.encode(config)).hexdigest()
