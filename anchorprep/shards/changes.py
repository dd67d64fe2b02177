"""Whether an encoded folder still stands for its sources, and how they differ."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from anchorprep import __version__
from anchorprep.annotations import Annotations
from anchorprep.arrays import Counts, Floats, Indices, Integers, Mask, Texts, digests, owners, run_heads, texts
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Manifest, Settings, Shard, require_whole, source_records, unlisted_files
from anchorprep.shards.read import read_photo_hashes, read_shard
from anchorprep.targets.result import Status

_FILES_NAMED = 10  # of each kind of change


class Change(Struct, frozen=True):
    added: int
    removed: int
    changed: int


class ClassChange(Change, frozen=True):
    name: str


class Changes(Struct, frozen=True):
    """docs/ci.md describes each field."""

    images: Change
    photos: Change | None  # None unless both sides have their photos' hashes
    boxes: Change
    by_class: list[ClassChange]  # a box whose class changed counts under its new one
    first_files: dict[str, list[str]]  # such as "photos_changed" → the first few file names
    recall_before: float
    recall_after: float


class Snapshot(NamedTuple):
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
    photo_sha256: Texts  # (I,) empty where it is unknown


class Earlier(NamedTuple):
    """Shards that were written before."""

    folder: str
    manifest: Manifest
    snapshots: list[Snapshot | None]  # one for each shard; None if it is damaged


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
    if not is_the_same_job or unlisted_files(folder, manifest.shards):
        return False
    if manifest.photos:
        from anchorprep.shards.images import photo_hashes, photos_hash  # which loads OpenCV

        if photos_hash(photo_hashes(annotations, workers)) != manifest.photos.hash:
            return False
    tasks = (partial(_is_whole, storage.absolute(folder), shard) for shard in manifest.shards)
    return all(list(workers.near(folder).run(tasks, len(manifest.shards), "checking")))


def _is_whole(folder: str, shard: Shard) -> bool:
    try:
        require_whole(folder, shard)
    except InputError:
        return False
    return True


def read_earlier(folder: str, manifest: Manifest, workers: Workers) -> Earlier:
    read = partial(_read_snapshot, storage.absolute(folder), replace(manifest, shards=[]))
    tasks = (partial(read, shard) for shard in manifest.shards)
    return Earlier(folder, manifest, list(workers.near(folder).run(tasks, len(manifest.shards), "comparing")))


def _read_snapshot(folder: str, manifest: Manifest, shard: Shard) -> Snapshot | None:
    try:
        content, hashes = read_shard(folder, manifest, shard), read_photo_hashes(folder, shard)
    except InputError:
        return None
    columns = content.columns() | {"box_ignored": content.targets.box_code == Status.IGNORED, "photo_sha256": hashes}
    return Snapshot._make(columns[name] for name in Snapshot._fields)


def changes_since(earlier: Earlier, now: Annotations, hashes: Sequence[str], recall: float) -> Changes | None:
    """`hashes` are those of the photos now, if they are known. A damaged shard leaves nothing to compare with."""
    manifest, snapshots = earlier.manifest, list(filter(None, earlier.snapshots))
    if len(snapshots) < len(manifest.shards):
        return None
    classes = {name: index for index, name in enumerate(dict.fromkeys([*now.classes, *manifest.classes]))}
    old = Snapshot._make(map(np.concatenate, zip(*snapshots)))
    old = old._replace(box_class=np.array([classes[name] for name in manifest.classes])[old.box_class])
    new = Snapshot(
        **{name: getattr(now, name) for name in Snapshot._fields[:-2]},
        box_xyxy=Placed.of(now, manifest.config.resizing).corners().T.astype(np.float32),
        photo_sha256=texts(hashes or [""] * len(now.image_id)),
    )

    # Number the images so that the old ones keep their rows, and new ones follow.
    number = _old_rows(old, new)
    kept, added = np.flatnonzero(number >= 0), np.flatnonzero(number < 0)
    number[added] = len(old.image_id) + np.arange(len(added))
    removed, names = np.setdiff1d(np.arange(len(old.image_id)), number), np.append(old.file_name, new.file_name[added])
    names[number] = np.where(new.file_name == "", new.image_id, new.file_name)
    old_image, new_image = owners(old.box_count), number.repeat(new.box_count)
    added_boxes, removed_boxes, changed_boxes = _box_changes(old, old_image, new, new_image)

    # Each kind of change → the numbers of the images that have it
    boxes = [new_image[added_boxes], old_image[removed_boxes], new_image[changed_boxes]]
    is_changed = np.isin(number[kept], np.concatenate(boxes))
    for name in ("file_name", "width", "height"):
        is_changed |= getattr(old, name)[number[kept]] != getattr(new, name)[kept]
    kinds = {"images": [number[added], removed, number[kept[is_changed]]], "boxes": boxes}
    if all(old.photo_sha256) and any(new.photo_sha256):
        then, today = set(old.photo_sha256), set(new.photo_sha256)
        kinds["photos"] = [
            number[[row for row in added if new.photo_sha256[row] not in then]],
            removed[[digest not in today for digest in old.photo_sha256[removed]]],
            number[kept[old.photo_sha256[number[kept]] != new.photo_sha256[kept]]],
        ]

    box_classes = new.box_class[added_boxes], old.box_class[removed_boxes], new.box_class[changed_boxes]
    by_class = zip(*(np.bincount(each, minlength=len(classes)).tolist() for each in box_classes))
    counts = {kind: Change(*map(len, images)) for kind, images in kinds.items()}
    return Changes(
        images=counts["images"],
        photos=counts.get("photos"),
        boxes=counts["boxes"],
        by_class=[ClassChange(each[0], each[1], each[2], name) for name, each in zip(classes, by_class) if any(each)],
        first_files={
            f"{kind}_{how}": names[np.unique(images)[:_FILES_NAMED]].tolist()
            for kind, all_three in kinds.items()
            for how, images in zip(Change.__struct_fields__, all_three)
            if len(images)
        },
        recall_before=manifest.summary.recall,
        recall_after=recall,
    )


def _old_rows(old: Snapshot, new: Snapshot) -> Indices:
    """Each new image's row among the old ones, or −1. Names count before ids, which many exports number afresh."""
    by_name, by_id = (
        _pairs(zip(old.source.tolist(), getattr(old, key)), zip(new.source.tolist(), getattr(new, key)))
        for key in ("file_name", "image_id")
    )
    has_name = by_name >= 0
    if (by_name[has_name] != by_id[has_name]).any():  # then an id stays an image's only together with its name
        by_id[old.file_name[by_id] != new.file_name] = -1
    return np.where(has_name, by_name, np.where(np.isin(by_id, by_name), -1, by_id))


def _pairs(old_keys: Iterable[object], new_keys: Iterable[object]) -> Indices:
    """For each new key that occurs once on each side, its old position; otherwise −1."""
    old, new = list(old_keys), list(new_keys)
    in_old, in_new, rows = Counter(old), Counter(new), {key: row for row, key in enumerate(old)}
    return np.array([rows[key] if in_old[key] == in_new[key] == 1 else -1 for key in new], np.int64)


def _box_changes(
    old: Snapshot, old_image: Indices, new: Snapshot, new_image: Indices
) -> tuple[Indices, Indices, Indices]:
    """The new boxes that were added, the old ones that were removed, and the new ones that changed.

    Each image's boxes are paired: first those that are the same, then by their corners, and then by their ids.
    """
    old_left, new_left, unpaired = np.arange(len(old.box_id)), np.arange(len(new.box_id)), []
    for old_key, new_key in zip(_pairing_keys(old, old_image), _pairing_keys(new, new_image)):
        old_numbered, new_numbered = _numbered(old_key[old_left]), _numbered(new_key[new_left])
        old_left = old_left[~np.isin(old_numbered, new_numbered, assume_unique=True)]
        new_left = new_left[~np.isin(new_numbered, old_numbered, assume_unique=True)]
        unpaired.append(new_left)
    return new_left, old_left, np.setdiff1d(unpaired[0], new_left)


def _pairing_keys(snapshot: Snapshot, image: Indices) -> list[Integers]:
    place = digests(image, *snapshot.box_xyxy.T.astype(np.float64))
    return [digests(place, snapshot.box_class, snapshot.box_ignored), place, digests(image, snapshot.box_id)]


def _numbered(keys: Integers) -> Integers:
    """Distinct keys, in which the n-th copy of a key pairs with the n-th copy on the other side."""
    order, position = np.argsort(keys, kind="stable"), np.arange(len(keys))
    copy = np.empty(len(keys), np.int64)
    copy[order] = position - np.maximum.accumulate(position * run_heads(keys[order]))
    return digests(keys, copy)
