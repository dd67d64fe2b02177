"""What the commands that read sources have in common."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import read_sources
from anchorprep.shards.manifest import DATA, MANIFEST
from anchorprep.workers import Workers


class Job(Struct, frozen=True):
    sources: list[str]
    config: Config
    options: ReadOptions
    workers: Workers
    on_read: Callable[[Annotations], None]  # told what was read, before the work starts

    def read(self, outputs: Iterable[str | None] = ()) -> tuple[Annotations, Config]:
        """The annotations, and the config completed with their classes and origin. No output may be a source."""
        config = self.config
        options = replace(
            self.options,
            classes=config.classes,
            subset=self.options.subset or config.subset,
            voc_origin=config.voc_origin if self.options.voc_origin is None else self.options.voc_origin,
        )
        annotations = read_sources(self.sources, options, self.workers)
        require_safe_outputs(outputs, (file for source in annotations.sources for file in source.files))
        self.on_read(annotations)
        has_voc = any(source.voc_origin is not None for source in annotations.sources)
        origin: Any = annotations.voc_origin if has_voc else config.voc_origin
        return annotations, replace(config, classes=annotations.classes, subset=options.subset, voc_origin=origin)


def require_safe_outputs(outputs: Iterable[str | None], inputs: Iterable[str] = ()) -> None:
    """Refuse an output file that is an input, a folder, part of an encoded data set or another output."""
    paths = [path if storage.is_remote(path) else os.path.realpath(path) for path in filter(None, outputs)]
    for path in paths:
        if data_set := _data_set_of(path):
            raise InputError(f"{path}: would be part of the data set in {data_set}; choose another place")
        if storage.is_folder(path):
            raise InputError(f"{path}: is a folder; name a file to write")
        if paths.count(path) > 1:
            raise InputError(f"{path}: is named for two outputs; give each its own file")
    if existing := {_identity(path): path for path in paths if storage.is_file(path)}:
        for file in inputs:
            if path := existing.get(_identity(file), ""):
                raise InputError(f"{path}: is an input, and would be overwritten; choose another name")


def _data_set_of(path: str) -> str | None:
    """The encoded folder whose manifest this is, or whose data folder holds it."""
    folder = storage.parent(path)
    if folder.endswith(f"/{DATA}"):
        folder = storage.parent(folder)
    elif not path.endswith(f"/{MANIFEST}"):
        return None
    return folder if storage.is_file(f"{folder}/{MANIFEST}") and storage.is_folder(f"{folder}/{DATA}") else None


def _identity(path: str) -> object:
    if storage.is_remote(path) or not os.path.exists(path):
        return storage.absolute(path)
    status = os.stat(path)
    return status.st_dev, status.st_ino
