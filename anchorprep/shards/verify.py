"""Check an encoded folder against its manifest and, on request, against its sources."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, astuple, replace

from anchorprep.annotations import Annotations, PhotoFault, ReadOptions
from anchorprep.arrays import Counts, Mask
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.photos.find import describe_faults
from anchorprep.readers.sources import read_sources
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.changes import Changes, changes_since, read_earlier
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import MANIFEST, Manifest, Shard, read_manifest, unlisted_files
from anchorprep.shards.read import ShardImages, read_shard
from anchorprep.targets.assigner import Located, assigner_for
from anchorprep.targets.dense import slot_owners
from anchorprep.targets.outcome import Assignment, assignment, outcome_of
from anchorprep.targets.result import Status

_TOLERANCE = 2e-5  # of the input's longer side: well above float32 rounding, well below a pixel

_RECALL_POINTS = np.linspace(0, 1, 101)  # where COCO samples the precision


class Verified(Assignment, frozen=True, kw_only=True):
    shards: int
    stale: bool | UnsetType | None = UNSET  # None: without the photos, it cannot be told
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
    causes, hashes = _changed_sources(annotations, manifest), []
    if manifest.photos:
        from anchorprep.shards.images import photo_hashes, photos_hash  # which loads OpenCV

        if (
            any(hashes := photo_hashes(annotations, workers))
            and not causes
            and photos_hash(hashes) != manifest.photos.hash
        ):
            causes = ["its photos have changed"]
    changes = _changes(folder, manifest, annotations, hashes, workers) if causes and not failed else None
    # Without the photos, VOC's file names and any missing sizes cannot be read as they were either.
    may_need_photos = bool(manifest.photos or (changes and not _differ_in_boxes(changes) and changes.images.changed))
    if may_need_photos and not any(isinstance(path, str) for path in annotations.photo_paths()):
        (fault, *_) = describe_faults(path for path in annotations.photo_paths() if isinstance(path, PhotoFault))
        failed.append(f"{folder}: cannot be compared without the photos ({fault}); say where they are with --images")
        if not (changes and _differ_in_boxes(changes)):
            return replace(result, stale=None, ap=None, ap50=None, changes=None, failed=failed)
    failed += [f"{folder}: stale: {cause}; encode again" for cause in causes]
    ceiling = None if failed else average_precision(np.sum([tally.by_class for tally in tallies], axis=0))
    return replace(result, stale=bool(causes), ap=ceiling, ap50=ceiling, changes=changes, failed=failed)


def _changed_sources(annotations: Annotations, manifest: Manifest) -> list[str]:
    if len(annotations.sources) != len(manifest.sources):
        return [f"it was made from {len(manifest.sources)} sources, not {len(annotations.sources)}"]
    hashes = zip(annotations.sources, annotations.source_hashes(), manifest.sources)
    return [f"{source.path} has changed" for source, digest, record in hashes if digest != record.hash]


def _changes(
    folder: str, manifest: Manifest, annotations: Annotations, hashes: list[str], workers: Workers
) -> Changes | None:
    """Images that were left out of the shards are left out of the comparison too."""
    hash_of = dict(zip(zip(annotations.source.tolist(), annotations.image_id), hashes))
    now, config = manifest.stored_part(annotations), manifest.config
    hashes = [hash_of.get(key, "") for key in zip(now.source.tolist(), now.image_id)]
    outcome = outcome_of(Placed.of(now, config.resizing), config, None, workers)
    return changes_since(read_earlier(folder, manifest, workers), now, hashes, assignment(now, config, outcome).recall)


def _differ_in_boxes(changes: Changes) -> bool:
    return any([changes.images.added, changes.images.removed, *astuple(changes.boxes)])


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
            require_sound_images(folder, shard, content)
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
        crowd=settings.crowd,
        exif=config.exif,
        force=True,
    )
    return read_sources(sources, options, workers)


def sound_targets(content: Content, manifest: Manifest) -> Located:
    """The shard's targets on their grids. Raises InputError with its first fault."""
    for fault in _range_faults(content, manifest):
        raise InputError(fault)
    located = Located(content.targets)
    for fault in _agreement_faults(content, located):
        raise InputError(fault)
    return located


def _range_faults(content: Content, manifest: Manifest) -> Iterator[str]:
    targets, columns = content.targets, content.columns()
    for name, values in columns.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            yield f"`{name}` holds a value that is not finite"
    images, inputs = content.images, targets.inputs
    if min(images.width.min(), images.height.min()) < 1:
        yield "`width` or `height` is out of range"
    if not np.array_equal(inputs.sides, manifest.config.resizing.place(images.width, images.height).inputs.sides):
        yield "`input_width` or `input_height` is not what the config gives its image"
    priors = assigner_for(manifest.config, inputs.distinct).priors
    levels = len(manifest.config.levels)
    grid = (inputs.of_image * levels).repeat(targets.target_count) + targets.level
    rows, columns_of_grid, anchors = priors.grids.reshape(-1, 3).T.astype(np.int16).take(grid, axis=1, mode="clip")
    stops = {
        "box_class": len(manifest.classes),
        "target_box": targets.box_count.repeat(targets.target_count),
        "level": levels,
        "grid_y": rows,
        "grid_x": columns_of_grid,
        "anchor": anchors,
        "ignore_slots": priors.level_offsets[inputs.of_image, -1].repeat(targets.ignore_count),
    }
    for name, stop in stops.items():
        if ((columns[name] < 0) | (columns[name] >= stop)).any():
            yield f"`{name}` is out of range"


def _agreement_faults(content: Content, located: Located) -> Iterator[str]:
    targets, box_row = content.targets, content.targets.box_row
    if ((np.bincount(box_row, minlength=len(targets.box_code)) > 0) != targets.has_target).any():
        yield "a box's status does not agree with its targets"
    if not np.array_equal(content.target_class, targets.box_class.take(box_row)):
        yield "`target_class` is not the class of the target's box"
    if not np.array_equal(content.box_reason > 0, targets.box_code == Status.LOST):
        yield "`box_lost_reason` does not agree with `box_status`"
    error = np.abs(located.decoded() - targets.box_xyxy.take(box_row, axis=0))
    if not (error <= _TOLERANCE * np.max(located.assigner.priors.sizes)).all():
        image_id = content.images.image_id[targets.image[error.argmax() // 4]]
        yield f"a target of image {image_id!r} decodes {error.max():.3g} px off its box"


def require_sound_images(folder: str, shard: Shard, content: Content) -> None:
    from anchorprep.shards.images import decode_image

    images, inputs = ShardImages(folder, shard), content.targets.inputs.sides.T.tolist()
    for row, (image_id, (width, height)) in enumerate(zip(content.images.image_id, inputs)):
        try:
            shape = decode_image(images[row]).shape
        except (ValueError, OSError):
            raise InputError(f"the `image` of {image_id!r} does not decode") from None
        if shape != (height, width, 3):
            raise InputError(f"the `image` of {image_id!r} is not RGB at its input's size")


def found_boxes(located: Located) -> Mask:
    """(N,) the boxes that a perfect detector finds. A slot can predict only one box."""
    is_found = np.zeros(len(located.targets.box_code), bool)
    is_found[located.targets.box_row[slot_owners(located)]] = True
    return is_found


def class_counts(located: Located, classes: int) -> Counts:
    """(2, classes) the boxes that a perfect detector finds, and those that it ought to."""
    targets = located.targets
    counted = (found_boxes(located), targets.box_code != Status.IGNORED)
    return np.stack([np.bincount(targets.box_class[boxes], minlength=classes) for boxes in counted])


def average_precision(counts: Counts) -> float:
    """The mean over the classes that have boxes, from `class_counts`."""
    found, wanted = counts[:, counts[1] > 0]
    points_reached = np.where(found > 0, _RECALL_POINTS.searchsorted(found / wanted, "right"), 0)
    return round(float(points_reached.mean() / len(_RECALL_POINTS)), 6)
