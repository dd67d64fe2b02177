"""The step that all formats share: validate, clip and count, so that every box is kept or has a reason."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import Annotations, ReadOptions, Skipped
from anchorprep.arrays import Floats, Indices, Integers, Mask, digests, stable_order, texts
from anchorprep.errors import InputError
from anchorprep.names import path_text, some_of
from anchorprep.readers.classes import class_indices
from anchorprep.readers.parsed import Parsed, Skip
from anchorprep.runtime.workers import Workers

_ROUNDING = 0.5  # px: less than this past the edge is not counted as a repair
_FAR_PAST_EDGE = 2  # px
_FEWEST_OVERRUNS, _OVERRUN_SHARE = 3, 0.02  # any fewer boxes past the edge are just careless labels
_NEARLY_ALL = 0.99
_THINNEST = 1e-6  # of the image's longer side: any thinner vanishes in float32
_BOXES_AT_ONCE = 1 << 14  # temporaries of this size stay in the CPU's cache
_SUSPECT_BITS = 20
_REASONS = texts([reason.name.lower() for reason in Skip])


def clean(parsed: Parsed, position: int, known: Sequence[str], options: ReadOptions, workers: Workers) -> Annotations:
    """One source's annotations; `known` are the classes of the sources before it. Takes over parsed's arrays."""
    resized = _fill_sizes(parsed, options, workers)
    sized = _is_size(parsed.size)
    warnings = (*parsed.warnings, *_lost_images(parsed, sized))
    _refuse_normalised(parsed)
    selected = np.array([options.subset is None or name in options.subset for name in parsed.class_names] + [False])
    skip, overshoot, digest = _inspect(parsed, sized, selected)
    skip[_repeats(parsed, digest, skip == 0)] = Skip.DUPLICATE
    del digest
    kept = skip == 0
    skipped = _skipped(parsed, position, skip)
    if not options.force:
        far_past_edge = int(np.count_nonzero(kept & (overshoot > _FAR_PAST_EDGE)))
        _refuse_corners(parsed, kept, far_past_edge)
        _refuse_misread(parsed, skipped, far_past_edge)

    repairs = {**parsed.repaired, "clipped": overshoot >= _ROUNDING}
    if resized.any():
        repairs["image_size"] = resized[parsed.box_image]
    repaired = {reason: int(np.count_nonzero(boxes & kept)) for reason, boxes in sorted(repairs.items())}

    if parsed.same_photo:
        merged = np.arange(len(sized))
        merged[list(parsed.same_photo)], sized[list(parsed.same_photo)] = list(parsed.same_photo.values()), False
        parsed.box_image = merged[parsed.box_image]

    # Boxes by image, in annotation order; skipped ones sort to the end.
    images = len(sized)
    rows = stable_order(np.where(kept, parsed.box_image, images))[: np.count_nonzero(kept)]
    counts = np.bincount(parsed.box_image[kept], minlength=images)
    if counts.max(initial=0) > limits.BOXES_PER_IMAGE:
        raise InputError(
            f"{parsed.source.path}: the image {parsed.image_id[counts.argmax()]!r} has {counts.max():,} boxes, over "
            f"the limit of {limits.BOXES_PER_IMAGE:,}; cut it into tiles"
        )
    for column in (parsed.box_id, *parsed.corners):  # in place: these are most of the memory
        column[: len(rows)] = column[rows]
    corners = parsed.corners[:, : len(rows)]
    for axis, sides in enumerate(parsed.size):
        np.maximum(corners[axis], 0, out=corners[axis])
        np.minimum(corners[axis + 2], sides.repeat(counts), out=corners[axis + 2])
    own_class = parsed.box_class[rows]
    classes, class_index = class_indices(parsed.class_names, own_class, known, options, parsed.source.path)
    width, height = parsed.size[:, sized].astype(np.int32, order="C")
    return Annotations(
        image_id=parsed.image_id[sized],
        file_name=parsed.file_name[sized],
        source=np.full(len(width), position, np.int32),
        width=width,
        height=height,
        box_count=counts[sized],
        box_id=parsed.box_id[: len(rows)],
        box_class=class_index.take(own_class),
        box_ignored=parsed.ignored[rows],
        corners=corners,
        classes=classes,
        sources=(
            replace(parsed.source, find_photos=partial(parsed.photos.of, sized), has_photos=parsed.photos.has_any),
        ),
        skipped=skipped,
        repaired={reason: count for reason, count in repaired.items() if count},
        warnings=warnings,
        notes=parsed.notes,
        options=options,
    )


def _is_size(size: Floats) -> Mask:
    return np.asarray(((size >= 1) & (size <= limits.IMAGE_SIDE)).all(axis=0))


def _fill_sizes(parsed: Parsed, options: ReadOptions, workers: Workers) -> Mask:
    """Complete parsed.size where possible. Returns the mask of images whose size was missing."""
    np.rint(parsed.size, out=parsed.size)
    missing = ~_is_size(parsed.size) & (parsed.source.format != "yolo")  # YOLO's were never in the annotations
    if options.image_size:
        parsed.size[:, missing] = np.array(options.image_size)[:, None]
    elif missing.any():
        from anchorprep.photos.headers import photo_sizes

        parsed.size[:, missing] = photo_sizes(parsed.photos.of(missing), options.exif, workers)
    return np.asarray(missing)


def _inspect(parsed: Parsed, sized: Mask, selected: Mask) -> tuple[Integers, Floats, Integers]:
    """For each box: its Skip, how far it reaches past its image's edge, and a digest of image, class and corners."""
    sizes = np.pad(np.where(sized, parsed.size, 0), ((0, 0), (0, 1)))  # row −1 stands for an unknown image
    skip = parsed.skip
    overshoot, digest = np.empty(len(skip), np.float32), np.empty(len(skip), np.uint64)
    for start in range(0, len(skip), _BOXES_AT_ONCE):
        part = slice(start, start + _BOXES_AT_ONCE)
        corners, image, own_class = parsed.corners[:, part], parsed.box_image[part], parsed.box_class[part]
        corners += 0.0  # −0.0 becomes 0.0, with the same bits
        size, low, high = sizes.take(image, axis=1), corners[:2], corners[2:]
        with np.errstate(invalid="ignore", over="ignore"):
            thinnest = np.maximum(*size) * _THINNEST
            side = np.minimum(*(high - low))
            faults = {
                Skip.UNKNOWN_IMAGE: image < 0,
                Skip.UNKNOWN_CLASS: own_class < 0,
                Skip.CLASS_NOT_SELECTED: ~selected.take(own_class),
                Skip.NO_IMAGE_SIZE: thinnest == 0,
                Skip.BAD_COORDINATES: ~np.isfinite(corners).all(axis=0),
                Skip.INVERTED: side < 0,
                Skip.NO_AREA: side <= thinnest,
                Skip.OUTSIDE_IMAGE: np.minimum(*np.minimum(high, size - low)) <= thinnest,
            }
            overshoot[part] = np.maximum(*np.maximum(-low, high - size))
        for reason, applies in faults.items():
            if applies.any():
                skip[part][applies & (skip[part] == 0)] = reason
        digest[part] = digests(image, own_class, *corners)
    return skip, overshoot, digest


def _repeats(parsed: Parsed, digest: Integers, kept: Mask) -> Indices:
    """The rows that repeat an earlier box. Digests narrow down the suspects, which are then compared in full."""
    ascending = np.sort(digest)
    shared = ascending[1:][ascending[1:] == ascending[:-1]]
    del ascending
    if not len(shared):
        return np.zeros(0, np.int64)
    marked = np.zeros(1 << _SUSPECT_BITS, bool)  # by a digest's first bits, which are its best mixed
    marked[shared >> (64 - _SUSPECT_BITS)] = True
    suspects = np.flatnonzero(marked[digest >> (64 - _SUSPECT_BITS)] & kept)
    columns = [parsed.box_image, parsed.box_class, parsed.ignored, *parsed.corners]
    table = np.stack([column[suspects] for column in columns])
    order = np.lexsort(table)
    repeats: Indices = suspects[order[1:][(table[:, order[1:]] == table[:, order[:-1]]).all(axis=0)]]
    return repeats


def _skipped(parsed: Parsed, position: int, skip: Integers) -> Skipped:
    rows = np.flatnonzero(skip)
    image = parsed.box_image[rows]
    files = [parsed.source.path] * len(rows) if parsed.label_file is None else parsed.label_file[image]
    image_id = np.full(len(rows), "", object)
    image_id[image >= 0] = parsed.image_id[image[image >= 0]]
    record = rows + 1 if parsed.record is None else parsed.record[rows]
    printable = {file: path_text(file) for file in set(files)}
    file = texts([printable[file] for file in files])
    return Skipped(_REASONS[skip[rows]], np.full(len(rows), position, np.int32), file, record, image_id)


def _refuse_normalised(parsed: Parsed) -> None:
    if parsed.source.format == "yolo" or (parsed.corners[:, :100] > 2).any() or not (parsed.size > 8).any():
        return
    finite = parsed.corners[:, np.isfinite(parsed.corners).all(axis=0)]
    sides = finite[2:] - finite[:2] - (parsed.source.voc_origin or 0)
    if (sides > 0).any() and finite[:2].max() <= 1 and sides.max() <= 1 + 1e-6:
        raise InputError(
            f"{parsed.source.path}: every box lies within 0 to 1, so they look normalised; multiply them by their "
            "image's width and height"
        )


def _refuse_corners(parsed: Parsed, kept: Mask, far_past_edge: int) -> None:
    """COCO's third and fourth values are a width and a height, but converters often leave x2 and y2 there."""
    if parsed.source.format != "coco" or far_past_edge < max(_FEWEST_OVERRUNS, _OVERRUN_SHARE * np.count_nonzero(kept)):
        return
    corners, size = parsed.corners[:, kept], parsed.size[:, parsed.box_image[kept]]
    first_two, last_two = corners[:2], corners[2:] - corners[:2]
    if ((last_two >= first_two) & (last_two <= size + _FAR_PAST_EDGE)).all(axis=0).mean() >= _NEARLY_ALL:
        raise InputError(
            f"{parsed.source.path}: each `bbox` fits its image as the corners [x1, y1, x2, y2], while "
            f"{far_past_edge:,} overrun it as COCO's [x, y, width, height]; convert them to that, or pass --force"
        )


def _refuse_misread(parsed: Parsed, skipped: Skipped, far_past_edge: int) -> None:
    counts = skipped.counts()
    boxes = len(parsed.skip) - counts.pop(_REASONS[Skip.CLASS_NOT_SELECTED], 0)
    suspect = sum(counts.values()) + far_past_edge
    if 2 * suspect <= boxes:
        return
    found = [f"{count:,} {reason}" for reason, count in counts.items()]
    if far_past_edge:
        found.append(f"{far_past_edge:,} clipped by over {_FAR_PAST_EDGE} px")
    if {"no_image", "no_image_size"} & counts.keys():
        advice = "pass --images DIR, or --image-size if all images have one size"
    else:
        convention = {"coco": "[x, y, width, height] in pixels", "voc": "corners in pixels"}
        advice = (
            f"check the ids, the image sizes, and that boxes are {convention.get(parsed.source.format, 'fractions')}"
        )
    example = next((f" The first: {fault}." for fault in skipped.faults()), "")
    raise InputError(
        f"{parsed.source.path}: {suspect:,} of {boxes:,} boxes are skipped or clipped ({', '.join(found)}), which "
        f"points to a misread convention; {advice}, or pass --force.{example}"
    )


def _lost_images(parsed: Parsed, sized: Mask) -> list[str]:
    if sized.all():
        return []
    names = some_of(parsed.image_id[~sized].tolist())
    return [f"{parsed.source.path}: images left out for want of a size: {np.count_nonzero(~sized):,} ({names})"]
