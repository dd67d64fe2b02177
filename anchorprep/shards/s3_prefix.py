"""Output on S3, which has neither renames nor locks: shards go to their final keys, and the manifest last."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from anchorprep.detector.stored import MANIFEST
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, Manifest
from anchorprep.shards.ownership import foreign_in_data, not_ours, own_manifest, remove_shards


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
        self._url, self.existing = url, existing

    def require_free(self) -> None:
        if self.existing:
            raise InputError(
                f"{self._url}: holds another data set, and S3 cannot replace one safely; choose a new prefix"
            )

    def place_for(self, file: str, from_any_machine: bool) -> str:
        return storage.join(self._url, file)

    def add(self, file: str, data: bytes | None) -> None:
        if data is not None:
            storage.write_unread(storage.join(self._url, file), data)

    def commit(self, manifest: bytes) -> None:
        if storage.is_file(storage.join(self._url, MANIFEST)):
            raise InputError(f"{self._url}: another run wrote here at the same time; encode again to a new prefix")
        self.add(MANIFEST, manifest)
