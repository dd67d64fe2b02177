"""YOLO text labels, which are fractions of images whose sizes come from their headers."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import compress, takewhile

import numpy as np
from msgspec import Struct

from anchorprep import limits
from anchorprep.annotations import PhotoFault, ReadOptions, Source
from anchorprep.arrays import Corners, Counts, Indices, Integers, Mask, joined, owners, positions, texts
from anchorprep.errors import InputError
from anchorprep.names import path_text, some_of
from anchorprep.photos.find import PhotoSearch
from anchorprep.readers import foreign
from anchorprep.readers.classes import numbers_index_classes
from anchorprep.readers.parsed import Claim, Parsed, Skip, SourcePhotos, distinct_names, enclosing_corners, numbers
from anchorprep.readers.yolo_files import Listing, data_file_listing, folder_entries, is_text, label_files, list_listing
from anchorprep.readers.yolo_names import names_near
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

_FILES_PER_TASK = 1000

_BEYOND_NORMALISED = 2  # a box that is twice the image on both sides was not written as fractions
_KITTI_COLUMNS, _DOTA_COLUMNS = (15, 16), (9, 10)
_FIVE_COLUMNS = "pass ground-truth labels, with the first five columns alone"
TRACKS = f"seven columns, as a tracker writes with a confidence and a track id; {_FIVE_COLUMNS}"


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
        from anchorprep.photos.headers import photo_sizes

        size = photo_sizes(images, options.exif, workers)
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
        photos=SourcePhotos(
            PhotoSearch(None),
            file_names,
            found=[
                image or PhotoFault("no_image", "missing beside their labels", name)
                for image, name in zip(images, file_names)
            ],
        ),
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
        notes=_without_labels(source, file_names, labels),
    )


def _relative(paths: list[str], kept: Mask) -> list[str]:
    """Paths within the deepest folder that holds all the kept ones; bare names for the others."""
    chosen = list(compress(paths, kept)) or [""]
    first, last = min(chosen).split("/")[:-1], max(chosen).split("/")[:-1]  # all the others sort between these
    shared = sum(len(folder) + 1 for folder, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last)))
    return [path_text(path[shared:] if is_kept else posixpath.basename(path)) for path, is_kept in zip(paths, kept)]


class Labels(Struct):
    counts: Counts  # (files,)
    line: Integers  # (N,) from 1
    box_class: Indices
    corners: Corners  # (4, N) as fractions of the image
    from_polygon: Mask
    may_be_track: Mask  # seven columns that could be a triangle, or a box with a confidence and an id


def parse_labels(paths: Sequence[str | None], class_count: int | None, pose_columns: int | None) -> Labels:
    lines: list[int] = []
    counts, words, polygons, tracks = [], [], [], []
    for path in paths:
        before = len(lines)
        text = storage.read_text(path, limits.ANNOTATION_FILE_BYTES) if path else ""
        for line, row in enumerate(map(str.split, text.splitlines()), 1):
            if not row or row[0].startswith("#"):
                continue
            if len(row) != 5:
                if len(row) >= 7 and len(row) % 2 and len(row) != pose_columns:
                    polygons.append(len(lines))
                    if _may_be_track(row, f"{path}, line {line}"):
                        tracks.append(len(lines))
                row = _as_box_row(row, pose_columns, f"{path}, line {line}")
            lines.append(line)
            words += row
            if len(lines) - before > limits.BOXES_PER_IMAGE:
                raise InputError(
                    f"{path}: over the limit of {limits.BOXES_PER_IMAGE:,} boxes per image; cut it into tiles"
                )
        counts.append(len(lines) - before)

    table = numbers(words).reshape(-1, 5).T
    table[np.abs(table) > 1e100] = np.nan
    classes, centre, sides = table[0], table[1:3], table[3:]
    known = class_count or limits.CLASSES
    for wrong, cause in (
        (
            classes != np.floor(classes),
            "the class {} is not a whole number from 0; write its index",
        ),
        (classes >= known, f"the class {{}} is past the last one, {known - 1}; add its name to the class names"),
        ((sides > _BEYOND_NORMALISED).all(axis=0), "the values look like pixels; divide them by the image's size"),
    ):
        if wrong.any():
            first = int(wrong.argmax())
            path = paths[int(np.cumsum(counts).searchsorted(first, "right"))]
            raise InputError(f"{path}, line {lines[first]}: {cause.format(repr(words[5 * first][:50]))}")
    from_polygon, may_be_track = np.zeros((2, len(lines)), bool)
    from_polygon[polygons], may_be_track[tracks] = True, True
    return Labels(
        counts=np.array(counts, np.int64),
        line=np.array(lines, np.int64),
        box_class=np.maximum(classes, -1).astype(np.int32),  # −1 marks regions to leave out, and is no class
        corners=np.concatenate([centre - sides / 2, centre + sides / 2]),
        from_polygon=from_polygon,
        may_be_track=may_be_track,
    )


def _may_be_track(row: list[str], place: str) -> bool:
    """An id of 0 or 1 may also be a triangle's last coordinate. A larger one cannot, and is refused at once."""
    if len(row) != 7 or (values := numbers(row[1:]))[:4].max() > _BEYOND_NORMALISED:
        return False
    ids = [value for value in values[4:].tolist() if value.is_integer()]
    if max(ids, default=0) >= _BEYOND_NORMALISED:
        raise InputError(f"{place}: {TRACKS}")
    return bool(ids)


def _as_box_row(row: list[str], pose_columns: int | None, place: str) -> list[str]:
    """Class, centre and size from a row that does not have five columns."""
    if len(row) == pose_columns:
        return row[:5]
    if len(row) in _KITTI_COLUMNS and row[0][0].isalpha():
        raise foreign.refusal(place, foreign.KITTI)
    if row[0].startswith(("imagesource:", "gsd:")) or (
        len(row) in _DOTA_COLUMNS and row[8][0].isalpha() and row[8] != "nan"
    ):
        raise foreign.refusal(place, foreign.DOTA)
    if len(row) < 5:
        return [row[0], *["nan"] * 4]
    if len(row) == 6:
        raise InputError(f"{place}: six columns: the last is a prediction's confidence or a track id; {_FIVE_COLUMNS}")
    if len(row) % 2 == 0:
        raise InputError(
            f"{place}: {len(row)} columns are no box or polygon; for poses, set kpt_shape in the data YAML"
        )
    left, top, right, bottom = enclosing_corners(row[1:])
    return [row[0], *map(repr, ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top))]


def _without_labels(source: str, file_names: list[str], labels: list[str | None]) -> tuple[str, ...]:
    """Such an image teaches that it shows nothing, which is wrong if it was only never labelled."""
    if not (names := [name for name, label in zip(file_names, labels) if label is None]):
        return ()
    count = f"{len(names):,} of {len(labels):,} images"
    return (f"{source}: {count} have no label file, and are read as backgrounds ({some_of(names)})",)
