"""Paths are strings: local ones, or s3://bucket/key. Local ones never load pyarrow."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO, cast

from anchorprep.errors import InputError, not_utf8
from anchorprep.limits import MIB

_S3 = "s3://"

Content = bytes | Iterable[bytes]


def is_remote(path: str) -> bool:
    return path.startswith(_S3)


def absolute(path: str) -> str:
    if is_remote(path):
        return _S3 + posixpath.normpath(path.removeprefix(_S3))
    return os.path.abspath(path)


def join(folder: str, *names: str) -> str:
    """Never a URL unless `folder` is one, so that a path inside a file cannot lead to the network."""
    return absolute(posixpath.join(absolute(folder), *names))


def parent(path: str) -> str:
    return path if is_remote(path) and path.count("/") == 2 else posixpath.dirname(absolute(path))


def is_file(path: str) -> bool:
    return bool(_remote_info(path).is_file) if is_remote(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    return str(_remote_info(path).type.name) == "Directory" if is_remote(path) else os.path.isdir(path)


def size(path: str) -> int:
    with open_binary(path) as file:
        return file.seek(0, os.SEEK_END)


def children(folder: str) -> list[str]:
    """The names in a folder, sorted; none if it is not one."""
    if is_remote(folder):
        return sorted(info.base_name for info in _remote_listing(folder, recursive=False))
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(folder: str) -> list[str]:
    """The files below a folder as sorted relative paths, less hidden ones. Links are followed, but not round loops."""
    if not is_remote(folder):
        return sorted(_walk_local(folder, "", ())) if os.path.isdir(folder) else []
    start = len(_remote(folder)[1]) + 1
    names = (info.path[start:] for info in _remote_listing(folder, recursive=True) if info.is_file)
    return sorted(name for name in names if not any(map(is_litter, name.split("/"))))


def _walk_local(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(f"{ancestor}/".startswith(f"{real.rstrip('/')}/") for ancestor in ancestors):
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_litter(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk_local(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
        else:
            yield prefix + entry.name


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn the system's errors into ones that name the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def open_binary(path: str) -> BinaryIO:
    """A seekable file. Pipes and devices are refused, since reading one might never end."""
    with naming(path):
        if is_remote(path):
            filesystem, key = _remote(path)
            return cast(BinaryIO, filesystem.open_input_file(key))
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: not a regular file")
        return open(path, "rb", buffering=0)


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


def write_new(path: str, data: Content) -> None:
    """Write a file that nothing reads yet, through to the disk. On S3 it appears whole or not at all."""
    if is_remote(path):
        (filesystem, key), whole = _remote(path), b"".join(_chunks(data))  # closing commits even a partial stream
        with filesystem.open_output_stream(key, compression=None) as stream:
            stream.write(whole)
        return
    with open(path, "xb") as file:
        file.writelines(_chunks(data))
        file.flush()
        os.fsync(file.fileno())


def write_atomic(path: str, data: Content) -> None:
    """After any failure, `path` holds its old content or the new, whole."""
    with naming(path):
        if is_remote(path):
            return write_new(path, data)
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout: not ours to replace
            with open(path, "wb") as file:
                file.writelines(_chunks(data))
            return None
        folder, name = os.path.split(os.path.realpath(path))
        os.makedirs(folder, exist_ok=True)
        draft = os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.tmp")
        try:
            write_new(draft, data)
            if os.path.exists(path):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            return os.replace(draft, os.path.join(folder, name))
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def _chunks(data: Content) -> Iterable[bytes]:
    return [data] if isinstance(data, bytes) else data


def remove(path: str) -> None:
    if is_remote(path):
        filesystem, key = _remote(path)
        filesystem.delete_file(key)
    else:
        os.remove(path)


def _remote(path: str) -> tuple[Any, str]:
    key = absolute(path).removeprefix(_S3)
    with naming(path):
        return _filesystem(key.partition("/")[0]), key


@cache
def _filesystem(bucket: str) -> Any:
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


def has_used_s3() -> bool:
    return _filesystem.cache_info().currsize > 0


def _remote_info(path: str) -> Any:
    filesystem, key = _remote(path)
    with naming(path):
        return filesystem.get_file_info(key)


def _remote_listing(folder: str, recursive: bool) -> list[Any]:
    from pyarrow import fs

    filesystem, key = _remote(folder)
    with naming(folder):
        return list(filesystem.get_file_info(fs.FileSelector(key, allow_not_found=True, recursive=recursive)))
