"""Where a data set goes: claim the place, add shards, and commit them whole or not at all.

Only anchorprep's own files are ever deleted.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Protocol

from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, MANIFEST, SHARD_NAME, Manifest, read_manifest, unlisted_files

STAGING = ".staging"
_OLD_DATA, _OLD_MANIFEST = "old", "old.json"  # within STAGING, during a commit


class Destination(Protocol):
    path: str
    existing: Manifest | None  # of the data set that is there

    def require_free(self) -> None:
        """Raise unless a new data set may go here."""

    def place_for(self, file: str, from_any_machine: bool) -> str | None:
        """Where a worker may put this shard itself; None if it must send the bytes."""

    def add(self, file: str, data: bytes | None) -> None:
        """Without data, the shard is at its place already."""

    def commit(self, manifest: bytes) -> None: ...


def claim(folder: str, overwrite: bool) -> AbstractContextManager[Destination]:
    """Leaving the context without a commit leaves the folder as it was."""
    if storage.is_remote(folder):
        return claim_prefix(folder, overwrite)
    return claim_folder(folder, overwrite)


@contextmanager
def claim_folder(path: str, overwrite: bool) -> Iterator["_Folder"]:
    with ExitStack() as cleanup:
        with storage.naming(path):
            if os.path.lexists(path) and not os.path.isdir(path):
                raise InputError(f"{path}: is not a folder; choose another -o")
            is_new = not os.path.isdir(path)
            os.makedirs(path, exist_ok=True)
            cleanup.enter_context(_lock(path))
            if is_new:
                cleanup.callback(_remove_if_empty, path)
            folder = _Folder(path, overwrite)
            folder.require_ours()
            folder.tidy()
        cleanup.callback(folder.tidy)
        yield folder


@contextmanager
def _lock(path: str) -> Iterator[None]:
    """A lock on the folder itself, which leaves no file behind and which the kernel drops with the process."""
    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(handle), os.stat(path)):  # the last holder removed the folder
                raise BlockingIOError
        except BlockingIOError:
            raise InputError(
                f"{path}: another anchorprep run is writing here; wait for it, or choose another -o"
            ) from None
        yield
    finally:
        os.close(handle)


class _Folder:
    """Shards are written under .staging, then renamed into place. The manifest leaves first and arrives last."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self.existing = own_manifest(path)
        self._data, self._manifest, self._staging = (os.path.join(path, name) for name in (DATA, MANIFEST, STAGING))

    def _staged(self, name: str) -> str:
        return os.path.join(self._staging, name)

    def place_for(self, file: str, from_any_machine: bool) -> str | None:
        with storage.naming(self.path):
            os.makedirs(self._staged(DATA), exist_ok=True)
        return None if from_any_machine else os.path.abspath(self._staged(file))

    def add(self, file: str, data: bytes | None) -> None:
        if data is not None:
            storage.write_unread(self._staged(file), data)
        with storage.naming(self.path):
            _sync(self._staged(file))

    def commit(self, manifest: bytes) -> None:
        self.add(MANIFEST, manifest)
        with storage.naming(self.path):
            _sync(self._staged(DATA))
            for old, aside in ((self._manifest, _OLD_MANIFEST), (self._data, _OLD_DATA)):
                with suppress(FileNotFoundError):
                    os.rename(old, self._staged(aside))
            os.rename(self._staged(DATA), self._data)
            _sync(self.path)
            os.rename(self._staged(MANIFEST), self._manifest)
            _sync(self.path)

    def tidy(self) -> None:
        """Put back the data set that an unfinished commit moved aside, and clear the staging folder."""
        with storage.naming(self.path):
            if not os.path.exists(self._manifest) and os.path.exists(self._staged(_OLD_MANIFEST)):
                if os.path.exists(self._staged(_OLD_DATA)):
                    _remove_folder(self._data)
                    os.rename(self._staged(_OLD_DATA), self._data)
                os.rename(self._staged(_OLD_MANIFEST), self._manifest)
            for name in (_OLD_MANIFEST, MANIFEST):
                with suppress(FileNotFoundError):
                    os.remove(self._staged(name))
            for folder in (self._staged(DATA), self._staged(_OLD_DATA), self._staging):
                _remove_folder(folder)

    def require_ours(self) -> None:
        names = storage.children(self.path)
        foreign = [*self._foreign_in_staging(), *foreign_in_data(self.path, self.existing)]
        if not ({MANIFEST, STAGING} & set(names) or storage.children(self._data)):
            foreign += names
        if foreign:
            raise not_ours(self.path, foreign[0])

    def require_free(self) -> None:
        if self.existing and not self._overwrite:
            raise InputError(f"{self.path}: holds a different or damaged data set; pass --overwrite to replace it")

    def _foreign_in_staging(self) -> Iterator[str]:
        for name in (DATA, STAGING, f"{STAGING}/{DATA}", f"{STAGING}/{_OLD_DATA}"):
            path = os.path.join(self.path, name)
            if os.path.islink(path) or os.path.isfile(path):
                yield name
        for name in storage.children(self._staging):
            if name not in (DATA, _OLD_DATA, MANIFEST, _OLD_MANIFEST):
                yield f"{STAGING}/{name}"
            for file in storage.children(self._staged(name)):
                if not SHARD_NAME.fullmatch(file):
                    yield f"{STAGING}/{name}/{file}"


def _remove_folder(folder: str) -> None:
    remove_shards(folder)
    _remove_if_empty(folder)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def _sync(path: str) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def claim_prefix(url: str, overwrite: bool) -> Iterator["_Prefix"]:
    names, data, existing = storage.children(url), storage.join(url, DATA), own_manifest(url)
    if existing is None:
        if foreign := [*(name for name in names if name != DATA), *foreign_in_data(url, None)]:
            raise not_ours(url, foreign[0])
        if storage.children(data) and not overwrite:
            raise InputError(f"{url}: holds the shards of an unfinished run; if that has ended, pass --overwrite")
        with storage.naming(url):
            remove_shards(data)
    try:
        yield _Prefix(url, existing)
    finally:
        with suppress(OSError, InputError):
            if MANIFEST not in storage.children(url):
                remove_shards(data)


class _Prefix:
    def __init__(self, url: str, existing: Manifest | None) -> None:
        self.path, self.existing = url, existing

    def require_free(self) -> None:
        if self.existing:
            raise InputError(
                f"{self.path}: holds another data set, and S3 cannot replace one safely; choose a new prefix"
            )

    def place_for(self, file: str, from_any_machine: bool) -> str:
        return storage.join(self.path, file)

    def add(self, file: str, data: bytes | None) -> None:
        if data is not None:
            storage.write_unread(storage.join(self.path, file), data)

    def commit(self, manifest: bytes) -> None:
        if storage.is_file(storage.join(self.path, MANIFEST)):
            raise InputError(f"{self.path}: another run wrote here at the same time; encode again to a new prefix")
        self.add(MANIFEST, manifest)


def own_manifest(folder: str) -> Manifest | None:
    if MANIFEST not in storage.children(folder):
        return None
    try:
        return read_manifest(folder)
    except InputError as error:
        raise InputError(f"{error}. To do so here, empty {folder} yourself; it may not be anchorprep's") from None


def foreign_in_data(folder: str, manifest: Manifest | None) -> Iterator[str]:
    """Our shards are those that our manifest lists or, failing that, those with our footer."""
    for file in unlisted_files(folder, manifest.shards if manifest else []):
        from anchorprep.shards.read import is_shard

        if not (SHARD_NAME.fullmatch(file.removeprefix(f"{DATA}/")) and is_shard(storage.join(folder, file))):
            yield file


def not_ours(folder: str, file: str) -> InputError:
    return InputError(f"{folder}: holds {file}, which anchorprep did not write; choose a new or empty folder")


def remove_shards(folder: str) -> None:
    for name in filter(SHARD_NAME.fullmatch, storage.children(folder)):
        storage.remove(storage.join(folder, name))
