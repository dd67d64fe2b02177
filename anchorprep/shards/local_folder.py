"""Output on a disk: lock the folder, stage a data set, and rename it into place."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from anchorprep.detector.stored import MANIFEST
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, SHARD_NAME
from anchorprep.shards.ownership import foreign_in_data, not_ours, own_manifest, remove_shards

STAGING = ".staging"
_OLD_DATA, _OLD_MANIFEST = "old", "old.json"  # within STAGING, during a commit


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
        self._path, self._overwrite = path, overwrite
        self.existing = own_manifest(path)
        self._data, self._manifest, self._staging = (os.path.join(path, name) for name in (DATA, MANIFEST, STAGING))

    def _staged(self, name: str) -> str:
        return os.path.join(self._staging, name)

    def place_for(self, file: str, from_any_machine: bool) -> str | None:
        with storage.naming(self._path):
            os.makedirs(self._staged(DATA), exist_ok=True)
        return None if from_any_machine else os.path.abspath(self._staged(file))

    def add(self, file: str, data: bytes | None) -> None:
        if data is not None:
            storage.write_unread(self._staged(file), data)
        with storage.naming(self._path):
            _sync(self._staged(file))

    def commit(self, manifest: bytes) -> None:
        self.add(MANIFEST, manifest)
        with storage.naming(self._path):
            _sync(self._staged(DATA))
            for old, aside in ((self._manifest, _OLD_MANIFEST), (self._data, _OLD_DATA)):
                with suppress(FileNotFoundError):
                    os.rename(old, self._staged(aside))
            os.rename(self._staged(DATA), self._data)
            _sync(self._path)
            os.rename(self._staged(MANIFEST), self._manifest)
            _sync(self._path)

    def tidy(self) -> None:
        """Put back the data set that an unfinished commit moved aside, and clear the staging folder."""
        with storage.naming(self._path):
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
        names = storage.children(self._path)
        foreign = [*self._foreign_in_staging(), *foreign_in_data(self._path, self.existing)]
        if not ({MANIFEST, STAGING} & set(names) or storage.children(self._data)):
            foreign += names
        if foreign:
            raise not_ours(self._path, foreign[0])

    def require_free(self) -> None:
        if self.existing and not self._overwrite:
            raise InputError(f"{self._path}: holds a different or damaged data set; pass --overwrite to replace it")

    def _foreign_in_staging(self) -> Iterator[str]:
        for name in (DATA, STAGING, f"{STAGING}/{DATA}", f"{STAGING}/{_OLD_DATA}"):
            path = os.path.join(self._path, name)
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
