"""Whether an encoded folder still stands for its sources."""

from functools import partial

from msgspec.structs import astuple

from anchorprep import __version__
from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Manifest, Settings, Shard, require_whole, source_records, unlisted_files


def is_up_to_date(
    folder: str, manifest: Manifest, annotations: Annotations, config: Config, settings: Settings, workers: Workers
) -> bool:
    """Whether the folder holds, whole, exactly the data set that encoding these would give."""
    reading = astuple(manifest.stored_part(annotations).reading())
    is_the_same_job = (
        (manifest.anchorprep_version, manifest.config, manifest.settings) == (__version__, config, settings)
        and astuple(manifest.summary)[: len(reading)] == reading
        and manifest.sources == source_records(annotations)
    )
    if not is_the_same_job or unlisted_files(folder, manifest.shards) or _photos_differ(annotations, manifest, workers):
        return False
    tasks = (partial(_is_whole, storage.absolute(folder), shard) for shard in manifest.shards)
    return all(list(workers.run(tasks, len(manifest.shards), "checking")))


def _photos_differ(annotations: Annotations, manifest: Manifest, workers: Workers) -> bool:
    if manifest.photos is None:
        return False
    from anchorprep.shards.pictures import hash_photos

    return hash_photos(annotations, workers) != manifest.photos.hash


def _is_whole(folder: str, shard: Shard) -> bool:
    try:
        require_whole(folder, shard)
    except InputError:
        return False
    return True


def staleness(annotations: Annotations, manifest: Manifest, workers: Workers) -> list[str]:
    """How the sources differ from those that were encoded."""
    if len(annotations.sources) != len(manifest.sources):
        return [f"it was made from {len(manifest.sources)} sources, not {len(annotations.sources)}"]
    hashes = zip(annotations.sources, annotations.source_hashes(), manifest.sources)
    causes = [f"{source.path} has changed" for source, digest, record in hashes if digest != record.hash]
    if not causes and _photos_differ(annotations, manifest, workers):
        return ["its photos have changed, or are not where --images says"]
    return causes
