"""Check an encoded folder against its manifest and, on request, against its sources."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from anchorprep.annotations import Annotations, Summary
from anchorprep.arrays import Array
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.jobs.assignment import encoder_for
from anchorprep.jobs.ceiling import Detections, average_precision, perfect_detections
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import read_sources
from anchorprep.shards.manifest import MANIFEST, Manifest, Shard, read_manifest, unlisted_files
from anchorprep.shards.parquet import read_shard
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import STATUS_NAMES, Status, Targets
from anchorprep.workers import Workers

_TOLERANCE = 2e-5  # of the input's longer side: well above float32 rounding, well below a pixel
_TOTALS = (*STATUS_NAMES[: Status.SKIPPED].tolist(), "targets")


def verify(folder: str, sources: list[str], options: ReadOptions, workers: Workers) -> Summary:
    if not storage.is_folder(folder):
        raise InputError(f"{folder}: no such folder")
    try:
        manifest = read_manifest(folder)
    except InputError as error:
        return {"failed": [str(error)]}
    strays = unlisted_files(folder, manifest.shards)
    failed = [f"{folder}: {file} is not in the manifest; remove it" for file in strays]
    check = partial(_verify_shard, storage.absolute(folder), replace(manifest, shards=[]), bool(sources))
    results = list(workers.run((partial(check, shard) for shard in manifest.shards), len(manifest.shards), "verifying"))
    failed += [result for result in results if isinstance(result, str)]
    sound = [result for result in results if not isinstance(result, str)]
    if not failed and np.sum([totals for totals, _ in sound], 0).tolist() != [manifest.summary.get(n) for n in _TOTALS]:
        failed.append(f"{folder}/{MANIFEST}: its counts are not those of the shards")
    summary = manifest.summary | {"shards": len(manifest.shards)}

    if sources:
        annotations, stale = _read_again(sources, manifest, options, workers)
        summary |= {"stale": bool(stale), "ap": None, "ap50": None}
        failed += [f"{folder}: stale: {cause}; encode again" for cause in stale]
        if not failed:
            detections = [found for _, found in sound if found]
            summary |= average_precision(annotations, detections, workers)
    return summary | {"failed": failed}


def _verify_shard(
    folder: str, manifest: Manifest, detect: bool, shard: Shard
) -> str | tuple[list[int], Detections | None]:
    """The shard's first fault; or else its totals and, on request, its detections."""
    try:
        columns = read_shard(folder, manifest, shard)
    except InputError as error:
        return str(error)
    targets, encoder = Targets.from_columns(columns), encoder_for(manifest.config)
    for fault in _faults(columns, targets, encoder, len(manifest.classes)):
        return f"{storage.join(folder, shard.file)}: {fault}; run `anchorprep encode` again"
    totals = [*np.bincount(targets.box_code, minlength=Status.SKIPPED).tolist(), len(targets.tx)]
    return totals, perfect_detections(columns, targets, encoder) if detect else None


def _faults(columns: dict[str, Array], targets: Targets, encoder: Encoder, classes: int) -> Iterator[str]:
    """Later checks rely on the earlier ones, so only the first fault may be drawn."""
    for name, values in columns.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            yield f"`{name}` holds a value that is not finite"
    grids = np.array(encoder.priors.grids).take(targets.level, axis=0, mode="clip").T
    bounds = {
        "box_class": classes,
        "target_box": targets.box_count.repeat(targets.target_count),
        "level": len(encoder.priors.grids),
        **dict(zip(("grid_y", "grid_x", "anchor"), grids)),
        "ignore_slots": encoder.priors.slots,
    }
    for name, bound in bounds.items():
        if ((columns[name] < 0) | (columns[name] >= bound)).any():
            yield f"`{name}` is out of range"
    has_target = np.bincount(targets.box_row, minlength=len(targets.box_code)) > 0
    if (has_target != (targets.box_code <= Status.RESCUED)).any():
        yield "a box's status does not agree with its targets"
    error = np.abs(encoder.decode(targets) - targets.box_xyxy.take(targets.box_row, axis=0))
    if not (error <= _TOLERANCE * max(encoder.config.size)).all():
        row = error.argmax() // 4
        yield f"a target of image {columns['image_id'][targets.image[row]]!r} decodes {error.max():.3g} px off its box"


def _read_again(
    sources: list[str], manifest: Manifest, options: ReadOptions, workers: Workers
) -> tuple[Annotations, list[str]]:
    """The sources as `encode` would read them now, and how they differ from those that it read."""
    settings, config = manifest.settings, manifest.config
    options = replace(
        options,
        subset=config.subset,
        classes=config.classes,
        allow_new_classes=True,
        split=settings.split,
        image_size=settings.image_size,
        difficult=settings.difficult,
        voc_origin=config.voc_origin,
        force=True,
    )
    annotations = read_sources(sources, options, workers)
    if len(sources) != len(manifest.sources):
        return annotations, [f"it was made from {len(manifest.sources)} sources, not {len(sources)}"]
    hashes = zip(sources, annotations.source_hashes(), manifest.sources)
    return annotations, [f"{source} has changed" for source, digest, record in hashes if digest != record.hash]
