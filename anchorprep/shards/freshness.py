"""Whether an encoded folder still stands for its sources."""

from functools import partial

from msgspec.structs import astuple

from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.detector.stored import FORMAT_VERSION
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Manifest, Settings, Shard, checked_bytes, source_records, unlisted_files


def is_up_to_date(
    folder: str,
    manifest: Manifest,
    annotations: Annotations,
    config: Config,
    settings: Settings,
    starts: range,
    workers: Workers,
) -> bool:
    """Whether the folder holds, whole, exactly the data set that encoding these would give."""
    reading = astuple(annotations.reading())
    is_the_same_job = (
        (manifest.format_version, manifest.config, manifest.settings) == (FORMAT_VERSION, config, settings)
        and astuple(manifest.summary)[: len(reading)] == reading
        and [shard.rows for shard in manifest.shards] == [min(starts.step, starts.stop - start) for start in starts]
        and manifest.sources == source_records(annotations)
    )
    if not is_the_same_job or unlisted_files(folder, manifest.shards):
        return False
    tasks = (partial(_is_whole, storage.absolute(folder), shard) for shard in manifest.shards)
    return all(list(workers.run(tasks, len(manifest.shards), "checking")))


def _is_whole(folder: str, shard: Shard) -> bool:
    try:
        checked_bytes(folder, shard)
    except InputError:
        return False
    return True


def staleness(annotations: Annotations, manifest: Manifest) -> list[str]:
    """How the sources differ from those that were encoded."""
    if len(annotations.sources) != len(manifest.sources):
        return [f"it was made from {len(manifest.sources)} sources, not {len(annotations.sources)}"]
    hashes = zip(annotations.sources, annotations.source_hashes(), manifest.sources)
    return [f"{source.path} has changed" for source, digest, record in hashes if digest != record.hash]
