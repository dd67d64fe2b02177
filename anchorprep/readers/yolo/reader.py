"""YOLO text labels, which are fractions of images whose sizes come from their headers."""

import posixpath
from collections import Counter
from functools import partial
from itertools import compress, takewhile

import numpy as np

from anchorprep.annotations import Source
from anchorprep.arrays import Mask, joined, owners, positions
from anchorprep.errors import InputError
from anchorprep.readers.classes import numbers_index_classes
from anchorprep.readers.images import ImageIndex, image_sizes
from anchorprep.readers.parsed import Claim, Parsed, ReadOptions, Skip, distinct_names, path_text, texts
from anchorprep.readers.yolo.labels import TRACKS, Labels, parse_labels
from anchorprep.readers.yolo.lists import Listing, data_file_listing, list_listing
from anchorprep.readers.yolo.names import names_near
from anchorprep.readers.yolo.pairing import folder_entries, is_text, label_files
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

_FILES_PER_TASK = 1000


def claim(folder: str, files: list[str]) -> Claim:
    labels = label_files(folder, files)
    return Claim(labels, len(labels))


def parse_folder(folder: str, files: list[str], claim: Claim, options: ReadOptions, workers: Workers) -> Parsed:
    root = storage.absolute(folder)
    return _parse(folder, Listing(folder_entries(root, files, options), names_near(root, files)), options, workers)


def parse_file(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    return _parse(
        path, list_listing(path, options) if is_text(path) else data_file_listing(path, options), options, workers
    )


def _parse(source: str, listing: Listing, options: ReadOptions, workers: Workers) -> Parsed:
    entries = list(dict.fromkeys(listing.entries))
    images, labels = [image for image, _ in entries], [label for _, label in entries]
    if not any(labels):
        raise InputError(f"{source}: found no YOLO .txt labels for its images, beside them or in a `labels` folder")
    if not any(images) and not options.image_size:
        # If these are another format's labels, that is the first thing to say.
        parse_labels(labels[:1], None, listing.names.pose_columns)
        raise InputError(
            f"{source}: found no images for these labels, and their sizes are needed; pass --images DIR, or "
            "--image-size 640x480 if all have one size"
        )
    names = listing.names.names
    if not any(names or ()) and options.classes and numbers_index_classes(options):
        names = list(options.classes)
    parse_files = partial(
        parse_labels, class_count=len(names) if names else None, pose_columns=listing.names.pose_columns
    )
    parts = workers.in_batches(parse_files, labels, _FILES_PER_TASK, "reading")
    counts, line, box_class, corners, from_polygon, may_be_track = joined(parts, Labels.__struct_fields__).values()
    if len(may_be_track) and may_be_track.all():  # not every triangle can end on the image's edge
        raise InputError(f"{source}: {TRACKS}")
    names = names or [""] * (int(box_class.max(initial=-1)) + 1)
    names = distinct_names(names, range(len(names)))

    orphan = np.array([image is None for image in images]) & any(images)
    if options.image_size:
        size = np.where(orphan, np.nan, np.array(options.image_size)[:, None])
    else:
        size = image_sizes(images, workers)
    corners *= np.tile(size, (2, 1)).repeat(counts, axis=1)
    file_names = _relative([image or f"{str(label)[:-4]}.jpg" for image, label in entries], ~orphan)
    stems = [name.rpartition(".")[0] for name in file_names]
    namesakes = Counter(stems)
    files = [source, *listing.lists, *filter(None, [listing.names.file, *images, *labels])]
    return Parsed(
        source=Source(
            source, "yolo", None, {name: index for index, name in enumerate(names)}, files, bool(listing.names.names)
        ),
        class_names=names,
        pictures=ImageIndex([]),
        photo=texts(images),
        image_id=texts([stem if namesakes[stem] == 1 else name for stem, name in zip(stems, file_names)]),
        file_name=texts(file_names),
        label_file=texts([label or image for image, label in entries]),
        size=size,
        box_image=owners(counts),
        box_class=box_class,
        box_id=positions(counts),
        record=line,
        corners=corners,
        ignored=np.zeros(len(line), bool),
        skip=orphan.repeat(counts) * np.uint8(Skip.NO_IMAGE),
        repaired={"box_from_polygon": from_polygon},
        warnings=tuple(listing.warnings),
    )


def _relative(paths: list[str], kept: Mask) -> list[str]:
    """Paths within the deepest folder that holds all the kept ones; bare names for the others."""
    chosen = list(compress(paths, kept)) or [""]
    first, last = min(chosen).split("/")[:-1], max(chosen).split("/")[:-1]  # all the others sort between these
    shared = sum(len(folder) + 1 for folder, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last)))
    return [path_text(path[shared:] if is_kept else posixpath.basename(path)) for path, is_kept in zip(paths, kept)]
