"""Paths are strings: local ones, or s3://bucket/key. Local ones never load pyarrow."""

import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO, cast

from anchorprep.errors import InputError, not_utf8
from anchorprep.limits import MIB
from anchorprep.runtime import s3

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # pathlib leaves one slash of the two
_OPEN_FILE = re.compile(r"/(dev|proc/\w+)/fd/")

Bytes = bytes | Iterable[bytes]


def is_remote(path: str) -> bool:
    """Every path passes through here, so this is also where other URLs are kept from becoming local folders."""
    if path.startswith(s3.SCHEME):
        return True
    if _URL.match(path):
        raise InputError(f"{path}: only local paths and s3:// URLs are served; copy the files, or mount their store")
    return False


def is_stream(path: str) -> bool:
    """Such as a pipe, or /dev/stdout even where that leads to a file. These are written to, and never replaced."""
    if is_remote(path) or not os.path.exists(path) or os.path.isdir(path):
        return False
    return (
        not os.path.isfile(path) or _own_stream(path) is not None or _OPEN_FILE.match(os.path.abspath(path)) is not None
    )


def is_stdout(path: str | None) -> bool:
    return bool(path and not is_remote(path) and _own_stream(path) == 1)


def _own_stream(path: str) -> int | None:
    """The number of this process's stdout or stderr, if the path is the same file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def absolute(path: str) -> str:
    if is_remote(path):
        return s3.SCHEME + posixpath.normpath(path.removeprefix(s3.SCHEME))
    return os.path.abspath(path)


def join(folder: str, *names: str) -> str:
    """Never a URL unless `folder` is one, so that a path inside a file cannot lead to the network."""
    return absolute(posixpath.join(absolute(folder), *names))


def parent(path: str) -> str:
    return path if is_remote(path) and path.count("/") == 2 else posixpath.dirname(absolute(path))


def is_file(path: str) -> bool:
    with naming(path):
        return bool(s3.info(absolute(path)).is_file) if is_remote(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    with naming(path):
        return str(s3.info(absolute(path)).type.name) == "Directory" if is_remote(path) else os.path.isdir(path)


def size(path: str) -> int:
    with open_binary(path) as file:
        return file.seek(0, os.SEEK_END)


def children(folder: str) -> list[str]:
    """The names in a folder, sorted; none if it is not one."""
    if is_remote(folder):
        return sorted(name for name, _ in s3.listing(absolute(folder), recursive=False))
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(folder: str) -> list[str]:
    """The files below a folder as sorted relative paths, less hidden ones. Links are followed, but not round loops."""
    if not is_remote(folder):
        return sorted(_walk_local(folder, "", ())) if os.path.isdir(folder) else []
    names = (name for name, is_object in s3.listing(absolute(folder), recursive=True) if is_object)
    return sorted(name for name in names if not any(map(is_litter, name.split("/"))))


def files_below(folder: str) -> Iterator[str]:
    """The same in any order, as they are met. A folder that this user may not read is passed over."""
    return iter(walk(folder)) if is_remote(folder) else _walk_local(folder, "", (), only_readable=True)


def _walk_local(folder: str, prefix: str, ancestors: tuple[str, ...], only_readable: bool = False) -> Iterator[str]:
    if only_readable and not os.access(folder, os.R_OK | os.X_OK):
        return
    real = os.path.realpath(folder)
    if any(f"{ancestor}/".startswith(f"{real.rstrip('/')}/") for ancestor in ancestors):
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_litter(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk_local(entry.path, f"{prefix}{entry.name}/", (*ancestors, real), only_readable)
        else:
            yield prefix + entry.name


class naming(AbstractContextManager[object]):
    """Turn the system's errors into ones that name the file. As a class it costs less, and it runs for every file."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            raise InputError(f"{self._path}: {error.strerror or error}") from None


def open_binary(path: str) -> BinaryIO:
    """A seekable file. Pipes and devices are refused, since reading one might never end."""
    with naming(path):
        if is_remote(path):
            return cast(BinaryIO, s3.open_object(absolute(path)))
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: not a regular file")
        return open(path, "rb", buffering=0)


def stamp(file: Any) -> object:
    """A value that changes when an open file is written again or replaced."""
    if hasattr(file, "metadata"):  # on S3
        return file.size(), file.metadata().get("ETag")
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_bytes(path: str, limit: int) -> bytes:
    with open_binary(path) as file:
        if (length := file.seek(0, os.SEEK_END)) > limit:
            raise InputError(f"{path}: {length:,} bytes is over the limit of {limit // MIB} MiB for such a file")
        file.seek(0)
        return file.read()


def read_text(path: str, limit: int) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    if "\0" in text:
        raise not_utf8(path)
    return text


@contextmanager
def new_file(path: str) -> Iterator[BinaryIO]:
    """For a file that nothing reads yet, and so needs no draft."""
    with naming(path), s3.create(absolute(path)) if is_remote(path) else open(path, "wb") as file:
        yield file


def write_unread(path: str, data: bytes) -> None:
    with new_file(path) as file:
        file.write(data)


def write_atomic(path: str, data: Bytes) -> None:
    """After any failure, `path` holds its old content or the new, whole."""
    with naming(path):
        if is_remote(path):
            return s3.put(absolute(path), b"".join(_chunks(data)))
        if is_stream(path):
            return append(path, data)
        folder, name = os.path.split(os.path.realpath(path))
        os.makedirs(folder, exist_ok=True)
        draft = os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                file.writelines(_chunks(data))
                file.flush()
                os.fsync(file.fileno())
            if os.path.exists(path):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            return os.replace(draft, os.path.join(folder, name))
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def append(path: str, data: Bytes) -> None:
    with naming(path):
        if is_remote(path):
            return s3.put(absolute(path), read_bytes(path, size(path)) + b"".join(_chunks(data)))
        descriptor = _own_stream(path)  # which has its own position in the file, so must do the writing itself
        with open(path if descriptor is None else os.dup(descriptor), "ab") as file:
            return file.writelines(_chunks(data))


def _chunks(data: Bytes) -> Iterable[bytes]:
    return [data] if isinstance(data, bytes) else data


def remove(path: str) -> None:
    if is_remote(path):
        s3.remove(absolute(path))
    else:
        os.remove(path)


def real_path(path: str) -> str:
    return absolute(path) if is_remote(path) else os.path.realpath(path)
