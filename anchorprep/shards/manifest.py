"""manifest.json: what a complete data set consists of."""

import re
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.detector.stored import FORMAT, FORMAT_VERSION, MANIFEST, Header, config_hash, read_stored
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.targets.summary import Assignment

DATA = "data"
SHARD_NAME = re.compile(r"part-\d{5,}\.parquet")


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
    split: str | None
    image_size: tuple[int, int] | None
    difficult: bool


class Manifest(Header, frozen=True, kw_only=True):
    classes: tuple[str, ...]
    settings: Settings
    summary: Assignment
    sources: list[SourceRecord]
    shards: list[Shard]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def new_manifest(
    annotations: Annotations, config: Config, settings: Settings, summary: Assignment, shards: list[Shard]
) -> Manifest:
    return Manifest(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        config=config,
        config_hash=config_hash(config),
        classes=annotations.classes,
        settings=settings,
        summary=summary,
        sources=source_records(annotations),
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


def checked_bytes(folder: str, shard: Shard) -> bytes:
    """The shard's file, once it is seen to be the one that the manifest lists."""
    path = storage.join(folder, shard.file)
    if not storage.is_file(path):
        raise InputError(f"{path}: it is missing; run `anchorprep encode` again")
    data = storage.read_bytes(path, shard.bytes) if storage.size(path) == shard.bytes else b""
    if sha256(data).hexdigest() != shard.sha256:
        raise InputError(f"{path}: its checksum is not the manifest's; run `anchorprep encode` again")
    return data


def unlisted_files(folder: str, shards: list[Shard]) -> list[str]:
    """Tools that read the data folder never look at the manifest, so they would take these for shards."""
    listed = {shard.file for shard in shards}
    return [file for name in storage.children(storage.join(folder, DATA)) if (file := f"{DATA}/{name}") not in listed]
