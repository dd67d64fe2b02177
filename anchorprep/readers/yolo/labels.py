"""YOLO's label files → columns."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from anchorprep import limits
from anchorprep.arrays import Corners, Counts, Indices, Integers, Mask
from anchorprep.errors import InputError
from anchorprep.readers import foreign
from anchorprep.readers.masks import enclosing_corners
from anchorprep.readers.parsed import numbers
from anchorprep.runtime import storage

_BEYOND_NORMALISED = 2  # a box that is twice the image on both sides was not written as fractions
_KITTI_COLUMNS, _DOTA_COLUMNS = (15, 16), (9, 10)
_FIVE_COLUMNS = "pass ground-truth labels, with the first five columns alone"
TRACKS = f"seven columns, as a tracker writes with a confidence and a track id; {_FIVE_COLUMNS}"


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
