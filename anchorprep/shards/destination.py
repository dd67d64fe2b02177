"""Where a data set goes: claim the place, add shards, and commit them whole or not at all."""

from contextlib import AbstractContextManager
from typing import Protocol

from anchorprep.runtime import storage
from anchorprep.shards.local_folder import claim_folder
from anchorprep.shards.manifest import Manifest
from anchorprep.shards.s3_prefix import claim_prefix


class Destination(Protocol):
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
