"""The complete list of lost, rescued and skipped boxes that goes with a report."""

import csv
import io

import numpy as np

from anchorprep.annotations import Annotations
from anchorprep.arrays import Array, owners
from anchorprep.check.score import Review
from anchorprep.names import spreadsheet_text
from anchorprep.targets.result import REASON_NAMES, STATUS_NAMES, Status

COLUMNS = (
    "status",
    "reason",
    "source",
    "file",
    "record",
    "image_id",
    "box_id",
    "class",
    "x1",
    "y1",
    "x2",
    "y2",
    "input_w",
    "input_h",
)
_USERS_TEXT = ("file", "image_id", "class")


def listed_boxes(annotations: Annotations, review: Review) -> dict[str, Array]:
    """Columns of objects. A cell that does not apply to its box is empty text."""
    kinds = _without_a_target_of_their_own(annotations, review), _skipped(annotations)
    return {
        name: np.concatenate([kind.get(name, np.full(len(kind["status"]), "")).astype(object) for kind in kinds])
        for name in COLUMNS
    }


def _without_a_target_of_their_own(annotations: Annotations, review: Review) -> dict[str, Array]:
    status = review.findings.outcome.status
    rows = np.flatnonzero((status == Status.LOST) | (status == Status.RESCUED))
    image, (x1, y1, x2, y2) = owners(annotations.box_count)[rows], annotations.corners[:, rows].round(2)
    among_trained = (~annotations.box_ignored).cumsum()[rows] - 1
    width, height = review.shapes[:, among_trained].astype(np.float64).round(2)
    return {
        "status": STATUS_NAMES[status[rows]],
        "reason": REASON_NAMES[review.findings.outcome.reason[rows]],
        "input_w": width,
        "input_h": height,
        "source": annotations.source[image],
        "file": annotations.file_name[image],
        "image_id": annotations.image_id[image],
        "box_id": annotations.box_id[rows],
        "class": np.array(annotations.classes, object)[annotations.box_class[rows]],
        "x1": x1,
        "y1": y1,
        "x2": x2,
        "y2": y2,
    }


def _skipped(annotations: Annotations) -> dict[str, Array]:
    skipped = annotations.skipped
    return {
        "status": np.full(len(skipped), "skipped"),
        "reason": skipped.reason,
        "source": skipped.source,
        "file": skipped.file,
        "record": skipped.record,
        "image_id": skipped.image_id,
    }


def as_csv(listed: dict[str, Array]) -> bytes:
    columns = {name: values.tolist() for name, values in listed.items()}
    for name in _USERS_TEXT:
        columns[name] = list(map(spreadsheet_text, columns[name]))
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values())])
    return text.getvalue().encode("utf-8-sig")
