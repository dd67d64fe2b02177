"""COCO's average precision of some detections, from pycocotools."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from anchorprep.arguments import as_indices, as_numbers, as_rows, whole_number
from anchorprep.arrays import Array, Floats, Indices
from anchorprep.errors import InputError, about
from anchorprep.shards.content import Content
from anchorprep.targets.result import Status

Detections = Mapping[Any, tuple[Any, Any, Any]]  # a row of the data set → its boxes, scores and classes


class Evaluation(NamedTuple):
    """From 0 to 1."""

    ap: float  # the mean over the IoU thresholds 0.5 to 0.95
    ap50: float
    by_class: dict[str, float]  # the `ap` of each class that has boxes


def evaluate(truth: Content, classes: Sequence[str], detections: Detections) -> Evaluation:
    """Ignored boxes count as COCO's crowds do: finding one is neither right nor wrong."""
    targets, images = truth.targets, len(truth.targets.box_count)
    if not isinstance(detections, Mapping):
        raise InputError("detections must be a dict of each row's boxes, scores and classes")
    found = [record for row, each in detections.items() for record in _detected(row, each, images, len(classes))]
    xyxy, is_crowd = truth.in_source_pixels(targets.box_xyxy, targets.box_image), targets.box_code == Status.IGNORED
    wanted = _records(targets.box_image, xyxy, targets.box_class, "iscrowd", is_crowd.astype(int))
    with redirect_stdout(io.StringIO()):
        run = COCOeval(_coco(wanted, images, len(classes)), _coco(found, images, len(classes)), "bbox")
        run.params.areaRng, run.params.maxDets = [[0, np.inf]], [100]  # all sizes, and COCO's most for a class
        run.evaluate()
        run.accumulate()
    precision = run.eval["precision"][..., 0, 0]  # (thresholds, recalls, classes); −1 for a class without boxes
    has_boxes = precision[0, 0] > -1
    by_class = {name: float(precision[..., index].mean()) for index, name in enumerate(classes) if has_boxes[index]}
    return Evaluation(float(precision[..., has_boxes].mean()), float(precision[0][:, has_boxes].mean()), by_class)


def _detected(row: Any, detected: Any, images: int, classes: int) -> list[dict[str, Any]]:
    row = whole_number(row, "each key, which is a row of the data set,", 0, images - 1)
    if not isinstance(detected, tuple | list) or len(detected) != 3:
        raise InputError(f"row {row}: must have boxes, scores and classes")
    with about(f"row {row}"):
        xyxy, scores = as_rows(detected[0], 4, "boxes"), as_numbers(detected[1], "scores")
        kinds = as_indices(detected[2], "classes", 0, classes)
        if not scores.shape == kinds.shape == (len(xyxy),):
            raise InputError("there must be one score and one class for each box")
        if not (np.isfinite(xyxy).all() and np.isfinite(scores).all() and (xyxy[:, 2:] >= xyxy[:, :2]).all()):
            raise InputError("boxes must be finite corners x1, y1, x2, y2, and scores must be finite")
    return _records(np.full(len(xyxy), row), xyxy, kinds, "score", scores.astype(float))


def _records(image: Indices, xyxy: Floats, classes: Indices, key: str, values: Array) -> list[dict[str, Any]]:
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    rows = zip(image.tolist(), classes.tolist(), xywh.tolist(), values.tolist())
    return [
        {"image_id": row, "category_id": kind, "bbox": box, "area": box[2] * box[3], key: value}
        for row, kind, box, value in rows
    ]


def _coco(records: list[dict[str, Any]], images: int, classes: int) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": row} for row in range(images)],
        "categories": [{"id": kind} for kind in range(classes)],
        "annotations": [record | {"id": number} for number, record in enumerate(records, 1)],  # 0 would mean no match
    }
    coco.createIndex()
    return coco
