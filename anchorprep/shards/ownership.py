"""Tell anchorprep's own files from others, which are never deleted."""

from collections.abc import Iterator

from anchorprep.detector.stored import MANIFEST
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.manifest import DATA, SHARD_NAME, Manifest, read_manifest, unlisted_files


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
        from anchorprep.shards.parquet import is_shard

        if not (SHARD_NAME.fullmatch(file.removeprefix(f"{DATA}/")) and is_shard(storage.join(folder, file))):
            yield file


def not_ours(folder: str, file: str) -> InputError:
    return InputError(f"{folder}: holds {file}, which anchorprep did not write; choose a new or empty folder")


def remove_shards(folder: str) -> None:
    for name in filter(SHARD_NAME.fullmatch, storage.children(folder)):
        storage.remove(storage.join(folder, name))
