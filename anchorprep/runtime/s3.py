"""Objects on S3, through pyarrow. Paths are normalised s3:// URLs; errors are OSErrors."""

import os
from functools import cache
from typing import Any

SCHEME = "s3://"


def info(url: str) -> Any:
    return _filesystem(url).get_file_info(_key(url))


def listing(url: str, recursive: bool) -> list[tuple[str, bool]]:
    """The relative paths below a prefix, each with whether it is a file."""
    from pyarrow import fs

    found = _filesystem(url).get_file_info(fs.FileSelector(_key(url), allow_not_found=True, recursive=recursive))
    return [(entry.path[len(_key(url)) + 1 :], entry.is_file) for entry in found]


def open_object(url: str) -> Any:
    return _filesystem(url).open_input_file(_key(url))


def put(url: str, data: bytes | memoryview) -> None:
    """The object appears whole or not at all."""
    with create(url) as stream:
        stream.write(data)


def create(url: str) -> Any:
    return _filesystem(url).open_output_stream(_key(url), compression=None)


def remove(url: str) -> None:
    _filesystem(url).delete_file(_key(url))


def is_in_use() -> bool:
    return _connect.cache_info().currsize > 0


def _key(url: str) -> str:
    return url.removeprefix(SCHEME)


def _filesystem(url: str) -> Any:
    return _connect(_key(url).partition("/")[0], os.getpid())


@cache
def _connect(bucket: str, process: int) -> Any:
    """A forked process makes its own client, as two that share a connection read each other's answers."""
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(region=_region(bucket, endpoint), endpoint_override=endpoint)


def _region(bucket: str, endpoint: str | None) -> str:
    """On AWS, the bucket's own: AWS_REGION tells where the job runs, which may be elsewhere."""
    from pyarrow import fs

    stated = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint:
        return stated or "us-east-1"
    try:
        return str(fs.resolve_s3_region(bucket))
    except OSError:  # such as from a network that reaches its own region alone
        if stated:
            return stated
        raise
