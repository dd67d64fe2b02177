"""Whether an encoded folder still stands for its sources, and how they differ."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from anchorprep import __version__
from anchorprep.annotations import Annotations
from anchorprep.arrays import Counts, Floats, Indices, Integers, Mask, Texts, digests, owners, run_heads
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Manifest, Settings, Shard, require_whole, source_records, unlisted_files
from anchorprep.shards.read import read_shard
from anchorprep.targets.result import Status


class Change(Struct, frozen=True):
    added: int
    removed: int
    changed: int


class ClassChange(Change, frozen=True):
    name: str


class Changes(Struct, frozen=True):
    images: Change
    boxes: Change
    by_class: list[ClassChange]  # a box whose class changed counts under its new one


class _Version(NamedTuple):
    """What can be compared of a data set, then or now."""

    source: Indices  # (I,)
    image_id: Texts
    file_name: Texts
    width: Integers
    height: Integers
    box_count: Counts
    box_id: Integers  # (N,)
    box_class: Indices
    box_ignored: Mask
    box_xyxy: Floats  # (N, 4) float32 in input pixels


def changes_since(folder: str, manifest: Manifest, annotations: Annotations, workers: Workers) -> Changes:
    tasks = (partial(_stored, storage.absolute(folder), manifest, shard) for shard in manifest.shards)
    old = _Version(*map(np.concatenate, zip(*workers.run(tasks, len(manifest.shards), "comparing"))))
    xyxy = Placed.of(annotations, manifest.config.resizing).corners().T.astype(np.float32)
    new = _Version(box_xyxy=xyxy, **{name: getattr(annotations, name) for name in _Version._fields[:-1]})

    # Number the images so that the old ones keep their rows, and new ones follow.
    old_images = len(old.image_id)
    numbers = {key: row for row, key in enumerate(zip(old.source.tolist(), old.image_id))}
    new_image = np.array([numbers.setdefault(key, len(numbers)) for key in zip(new.source.tolist(), new.image_id)])
    old_box_image, new_box_image = owners(old.box_count), new_image.repeat(new.box_count)

    # Pair the boxes of each image: first those that are the same, then by their corners, and then by their ids.
    old_left, new_left = np.arange(len(old.box_id)), np.arange(len(new.box_id))
    unpaired = []
    for old_key, new_key in zip(_pairing_keys(old, old_box_image), _pairing_keys(new, new_box_image)):
        old_numbered, new_numbered = _numbered(old_key[old_left]), _numbered(new_key[new_left])
        old_left = old_left[~np.isin(old_numbered, new_numbered)]
        new_left = new_left[~np.isin(new_numbered, old_numbered)]
        unpaired.append((old_left, new_left))
    old_differing, new_differing = unpaired[0]
    added, removed = new.box_class[new_left], old.box_class[old_left]
    changed = new.box_class[np.setdiff1d(new_differing, new_left)]

    is_kept = new_image < old_images
    kept = new_image[is_kept]
    is_changed = np.isin(kept, np.append(old_box_image[old_differing], new_box_image[new_differing]))
    for then, now in ((old.file_name, new.file_name), (old.width, new.width), (old.height, new.height)):
        is_changed |= then[kept] != now[is_kept]

    by_class = (np.bincount(boxes, minlength=len(annotations.classes)).tolist() for boxes in (added, removed, changed))
    return Changes(
        images=Change(len(new_image) - len(kept), old_images - len(kept), int(is_changed.sum())),
        boxes=Change(len(added), len(removed), len(changed)),
        by_class=[
            ClassChange(counts[0], counts[1], counts[2], name)
            for name, counts in zip(annotations.classes, zip(*by_class))
            if any(counts)
        ],
    )


def _stored(folder: str, manifest: Manifest, shard: Shard) -> _Version:
    content = read_shard(folder, manifest, shard)
    images, targets = content.images, content.targets
    return _Version(
        source=images.source,
        image_id=images.image_id,
        file_name=images.file_name,
        width=images.width,
        height=images.height,
        box_count=targets.box_count,
        box_id=content.box_id,
        box_class=targets.box_class,
        box_ignored=targets.box_code == Status.IGNORED,
        box_xyxy=targets.box_xyxy,
    )


def _pairing_keys(version: _Version, image: Indices) -> list[Integers]:
    place = digests(image, *version.box_xyxy.T.astype(np.float64))
    return [digests(place, version.box_class, version.box_ignored), place, digests(image, version.box_id)]


def _numbered(keys: Integers) -> Integers:
    """Distinct keys, in which the n-th copy of a key pairs with the n-th copy on the other side."""
    order, position = np.argsort(keys, kind="stable"), np.arange(len(keys))
    copy = np.empty(len(keys), np.int64)
    copy[order] = position - np.maximum.accumulate(position * run_heads(keys[order]))
    return digests(keys, copy)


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
    from anchorprep.shards.images import photo_hashes, photos_hash

    return photos_hash(photo_hashes(annotations, workers)) != manifest.photos.hash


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
