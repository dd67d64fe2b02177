"""The start of an encoded folder's manifest: its format, and the config that it stands for."""

from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from anchorprep import limits
from anchorprep.detector.config import Config
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.runtime import storage

FORMAT, FORMAT_VERSION = "anchorprep", 3
MANIFEST = "manifest.json"


class _Version(Struct, frozen=True, kw_only=True):
    format: str
    format_version: int


class Header(_Version, frozen=True, kw_only=True):
    config: Config
    config_hash: str


H = TypeVar("H", bound=Header)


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
