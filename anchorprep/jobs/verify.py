"""Check an encoded folder against its manifest and, on request, against its sources."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations
from anchorprep.arrays import Counts
from anchorprep.detector.stored import MANIFEST
from anchorprep.errors import InputError
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import read_sources
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.ceiling import average_precision, class_counts
from anchorprep.shards.changes import Changes, changes_since
from anchorprep.shards.freshness import staleness
from anchorprep.shards.manifest import Manifest, Shard, read_manifest, unlisted_files
from anchorprep.shards.parquet import read_shard
from anchorprep.shards.soundness import require_sound_pictures, sound_targets
from anchorprep.targets.outcome import Assignment
from anchorprep.targets.result import Status


class Verified(Assignment, frozen=True, kw_only=True):
    shards: int
    stale: bool | UnsetType = UNSET
    ap: float | UnsetType | None = UNSET
    ap50: float | UnsetType | None = UNSET
    changes: Changes | UnsetType | None = UNSET
    failed: list[str]


class Unreadable(Struct, frozen=True):
    """The result for a folder without a usable manifest."""

    failed: list[str]


class _Tally(NamedTuple):
    totals: list[int]  # assigned, rescued, lost and ignored boxes, and targets
    by_class: Counts  # for the AP ceiling


def verify(folder: str, sources: list[str], images: str | None, workers: Workers) -> Verified | Unreadable:
    if not storage.is_folder(folder):
        raise InputError(f"{folder}: no such folder")
    try:
        manifest = read_manifest(folder)
    except InputError as error:
        return Unreadable([str(error)])
    failed, tallies = _verify_shards(folder, manifest, bool(sources), workers)
    result = Verified(**asdict(manifest.summary), shards=len(manifest.shards), failed=failed)
    if not sources:
        return result

    annotations = _read_again(sources, manifest, images, workers)
    causes = staleness(annotations, manifest, workers)
    changes = (
        changes_since(folder, manifest, manifest.stored_part(annotations), workers) if causes and not failed else None
    )
    failed += [f"{folder}: stale: {cause}; encode again" for cause in causes]
    ceiling = None if failed else average_precision(np.sum([tally.by_class for tally in tallies], axis=0))
    return replace(result, stale=bool(causes), ap=ceiling, ap50=ceiling, changes=changes, failed=failed)


def _verify_shards(folder: str, manifest: Manifest, by_class: bool, workers: Workers) -> tuple[list[str], list[_Tally]]:
    failed = [f"{folder}: {file} is not in the manifest; remove it" for file in unlisted_files(folder, manifest.shards)]
    check = partial(_verify_shard, storage.absolute(folder), replace(manifest, shards=[]), by_class)
    results = list(workers.run((partial(check, shard) for shard in manifest.shards), len(manifest.shards), "verifying"))
    failed += [result for result in results if isinstance(result, str)]
    tallies, stated = [result for result in results if isinstance(result, _Tally)], manifest.summary
    totals = [stated.assigned, stated.rescued, stated.lost, stated.ignored, stated.targets]
    if not failed and np.sum([tally.totals for tally in tallies], axis=0).tolist() != totals:
        failed.append(f"{folder}/{MANIFEST}: its counts are not those of the shards")
    return failed, tallies


def _verify_shard(folder: str, manifest: Manifest, by_class: bool, shard: Shard) -> _Tally | str:
    """The shard's tally, or else its first fault."""
    try:
        content = read_shard(folder, manifest, shard)
    except InputError as error:
        return str(error)
    try:
        located = sound_targets(content, manifest)
        if manifest.photos:
            require_sound_pictures(folder, shard, content)
    except InputError as error:
        return f"{storage.join(folder, shard.file)}: {error}; run `anchorprep encode` again"
    totals = [*np.bincount(content.targets.box_code, minlength=Status.SKIPPED).tolist(), len(content.targets.tx)]
    return _Tally(totals, class_counts(located, len(manifest.classes)) if by_class else np.zeros((2, 0), int))


def _read_again(sources: list[str], manifest: Manifest, images: str | None, workers: Workers) -> Annotations:
    """The sources as `encode` would read them now."""
    settings, config = manifest.settings, manifest.config
    options = ReadOptions(
        images=images,
        subset=config.subset,
        classes=config.classes,
        allow_new_classes=True,
        split=settings.split,
        image_size=settings.image_size,
        difficult=settings.difficult,
        voc_origin=config.voc_origin,
        force=True,
    )
    return read_sources(sources, options, workers)
