"""Keep output files from replacing anything that they should not."""

import os
from collections.abc import Iterable

from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, MANIFEST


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
