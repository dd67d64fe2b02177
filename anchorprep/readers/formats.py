"""The input formats, and which of them a source is in. Each has a folder here, loaded only when it is needed."""

import os
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from anchorprep.errors import InputError
from anchorprep.readers import foreign
from anchorprep.readers.images import IMAGE_SUFFIXES
from anchorprep.readers.parsed import Claim, Parsed, ReadOptions, some_of
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers


class Reader(Protocol):
    """The `reader` module in a format's folder."""

    def claim(self, folder: str, files: list[str]) -> Claim:
        """What in this folder is in the format. `files` are all those below it."""

    def parse_folder(
        self, folder: str, files: list[str], claim: Claim, options: ReadOptions, workers: Workers
    ) -> Parsed: ...

    def parse_file(self, path: str, options: ReadOptions, workers: Workers) -> Parsed | None:
        """None if the file is another format's after all."""


class Format(NamedTuple):
    name: str
    in_folders: tuple[str, ...]  # suffixes, one of which a folder must hold for this format to be asked
    as_file: tuple[str, ...]  # the endings of its sources that are one file

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"{__package__}.{self.name}.reader"))


_WITH_SPLITS = (".yaml", ".yml", ".data")
# Where several could read a source equally well, the first has it. Every name ends in "".
FORMATS = (
    Format("voc", in_folders=(".xml",), as_file=(".txt", ".xml")),
    Format("yolo", in_folders=(".txt", *IMAGE_SUFFIXES), as_file=(".txt", *_WITH_SPLITS)),
    Format("coco", in_folders=(".json", ".gz"), as_file=("",)),
)


def has_splits(path: str) -> bool:
    return path.lower().endswith(_WITH_SPLITS)


def parse(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    if options.split and not has_splits(path):
        raise InputError(
            f"{path}: --split chooses within a data YAML or .data file; otherwise, pass the split's own path"
        )
    with storage.naming(path):
        return _parse_folder(path, options, workers) if storage.is_folder(path) else _parse_file(path, options, workers)


def _parse_file(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    readers = (each.reader for each in FORMATS if path.lower().endswith(each.as_file))
    try:
        return next(filter(None, (reader.parse_file(path, options, workers) for reader in readers)))
    except InputError:
        if not has_splits(path) and (kind := foreign.kind_of(path)):
            raise foreign.refusal(path, kind) from None
        raise


def _parse_folder(folder: str, options: ReadOptions, workers: Workers) -> Parsed:
    """In the format that covers the most images."""
    files = storage.walk(folder)
    suffixes = {"." + name.rpartition(".")[2].lower() for name in files}
    present = [each for each in FORMATS if not suffixes.isdisjoint(each.in_folders)]
    claims = [(each, claim) for each in present if (claim := each.reader.claim(folder, files)).files]
    if not claims:
        raise foreign.folder_refusal(folder, files)
    chosen, claim = max(claims, key=lambda pair: pair[1].images)
    parsed = chosen.reader.parse_folder(folder, files, claim, options, workers)
    if passed_over := [os.path.normpath(name) for each, other in claims if each != chosen for name in other.files]:
        note = (
            f"{folder}: read as {chosen.name.upper()}, which covers the most images; passed over {some_of(passed_over)}"
        )
        parsed.warnings = (*parsed.warnings, note)
    return parsed
