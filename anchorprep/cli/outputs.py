"""Keep output files from replacing anything that they should not.

An output replaces only a file of its own kind, unless the user passes --overwrite. It never replaces an input, or a
part of an encoded data set.
"""

import os
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from anchorprep import limits
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, MANIFEST

_SAMPLE_BYTES = 1 << 16


class Kind(NamedTuple):
    noun: str
    test: Callable[[str], bool]  # whether the file at this path, which is not empty, is of the kind


def _signed(sign: bytes, may_be_at_end: bool = False) -> Callable[[str], bool]:
    """For files whose start matches a regular expression."""

    def has_sign(path: str) -> bool:
        with storage.open_binary(path) as file:
            sample = file.read(_SAMPLE_BYTES)
            if may_be_at_end:
                file.seek(max(file.seek(0, os.SEEK_END) - _SAMPLE_BYTES, 0))
                sample += file.read()
        return re.match(sign, sample, re.DOTALL) is not None

    return has_sign


def _is_prose(path: str) -> bool:
    """A summary is added to any text, but it would spoil data."""
    is_data = path.lower().endswith((".json", ".yaml", ".yml", ".xml", ".cfg", ".data", ".names", ".csv", ".py"))
    sign = rb"(?!(\xef\xbb\xbf)?\s*(\{|\[\s*[{\[\d]|<\?xml|<annotation|<!DOCTYPE))[^\0]*\Z"
    return not is_data and _signed(sign)(path)


PLOT = Kind("a plot", _signed(rb"(\x89PNG|\xff\xd8|%PDF|<\?xml).*Matplotlib", may_be_at_end=True))
REPORT = Kind("an anchorprep report", _signed(rb"\s*<!DOCTYPE html>.*<title>anchorprep"))
BOX_LIST = Kind("a report's list of boxes", _signed(rb"\xef\xbb\xbfstatus,reason,source,"))
DECODED = Kind("a file that decode wrote", _signed(rb'\{"info":\{"description":"Decoded by anchorprep"'))
FLAT_PARQUET = Kind("a table that decode wrote", _signed(rb"PAR1.*anchorprep\.flat_table", may_be_at_end=True))
FLAT_CSV = Kind("a table that decode wrote", _signed(rb'\xef\xbb\xbf"source","image_id","file_name",[^\n]*,"y2"\n'))
NOTES = Kind("a text to add to", _is_prose)


class Output(NamedTuple):
    path: str | None
    kind: Kind


def require_own_kind(outputs: Iterable[Output], overwrite: bool) -> None:
    """This needs no sources, so it can refuse before any work is done."""
    files = _regular_files(outputs)
    for real_path, (path, kind) in files:
        if data_set := _data_set_of(real_path):
            raise InputError(f"{path}: would be part of the data set in {data_set}; choose another place")
        if storage.is_folder(real_path):
            raise InputError(f"{path}: is a folder; name a file to write")
        if [other for other, _ in files].count(real_path) > 1:
            raise InputError(f"{path}: is named for two outputs; give each its own file")
        if not overwrite and storage.is_file(real_path) and not _is_of_kind(real_path, kind):
            raise InputError(f"{path}: exists, and is not {kind.noun}; choose another name, or pass --overwrite")


def require_no_input(outputs: Iterable[Output], inputs: Iterable[str]) -> None:
    if existing := {_identity(path): output.path for path, output in _regular_files(outputs) if storage.is_file(path)}:
        for file in inputs:
            if path := existing.get(_identity(file)):
                raise InputError(f"{path}: is an input, and would be overwritten; choose another name")


def _is_of_kind(path: str, kind: Kind) -> bool:
    """An empty file is of every kind."""
    try:
        return not storage.size(path) or kind.test(path)
    except InputError:  # it does not parse as one
        return False


def _regular_files(outputs: Iterable[Output]) -> list[tuple[str, Output]]:
    """Each with its real path. A stream, such as /dev/stdout, holds nothing that could be lost."""
    return [
        (output.path if storage.is_remote(output.path) else os.path.realpath(output.path), output)
        for output in outputs
        if output.path and not storage.is_stream(output.path)
    ]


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


def plot_format(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()[1:]
    if suffix not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise InputError(f"{path}: a plot's name must end in .png, .svg, .pdf or .jpg")
    return suffix


def write_summary(path: str, summary: str, earlier: bytes, overwrite: bool = False) -> None:
    """Any text is added to, unless it is just an `earlier` summary, as a pattern. A CI step's own page only grows."""
    if (
        overwrite
        or storage.is_stream(path)
        or not storage.is_file(path)
        or not storage.size(path)
        or (
            path != os.environ.get("GITHUB_STEP_SUMMARY")
            and re.fullmatch(earlier, storage.read_bytes(path, limits.LIST_FILE_BYTES))
        )
    ):
        storage.write_atomic(path, summary.encode())
    else:
        storage.append(path, b"\n\n" + summary.encode())
