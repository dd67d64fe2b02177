"""The AP of a detector that predicts the stored targets perfectly: the ceiling that a config sets."""

import io
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anchorprep.annotations import Annotations, Summary
from anchorprep.arrays import Array, offsets_of, owners, stable_order
from anchorprep.jobs.stored import decoded_boxes, source_xywh
from anchorprep.targets.dense import slot_owners
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import Targets
from anchorprep.workers import Workers


class Detections(NamedTuple):
    per_image: Array
    box_class: Array
    xywh: Array  # in source pixels


def perfect_detections(columns: dict[str, Array], targets: Targets, encoder: Encoder) -> Detections:
    """A slot can predict only one box, and a box that several slots predict is reported once."""
    predicted = slot_owners(targets, encoder.slots(targets), encoder.priors)
    rows, xyxy = decoded_boxes(encoder, targets, predicted)
    image = targets.box_image[rows]
    per_image = np.bincount(image, minlength=len(targets.box_count))
    return Detections(per_image, targets.box_class[rows], source_xywh(columns, image, xyxy))


def average_precision(annotations: Annotations, shards: list[Detections], workers: Workers) -> Summary:
    """COCOeval's AP and AP50, a class at a time, so that it visits only the images that have the class."""
    found = Detections(*map(np.concatenate, zip(*shards)))
    xywh = np.vstack([annotations.corners[:2], annotations.corners[2:] - annotations.corners[:2]]).T
    truth = _by_class(annotations.box_class, annotations, owners(annotations.box_count), xywh, annotations.box_ignored)
    predicted = _by_class(found.box_class, annotations, owners(found.per_image), found.xywh, np.zeros(len(found.xywh)))
    tasks = [partial(_precision, ours, theirs) for ours, theirs in zip(truth, predicted) if not ours[2].all()]
    precision = np.mean(list(workers.run(tasks, len(tasks), "evaluating")), axis=0)
    return {"ap": round(float(precision.mean()), 6), "ap50": round(float(precision[0]), 6)}


def _by_class(box_class: Array, annotations: Annotations, *columns: Array) -> list[tuple[Array, ...]]:
    order = stable_order(box_class)
    bounds = offsets_of(np.bincount(box_class, minlength=len(annotations.classes)))[1:-1]
    return list(zip(*(np.split(column[order], bounds) for column in columns)))


def _precision(truth: tuple[Array, ...], predicted: tuple[Array, ...]) -> Array:
    """One class's AP at each of the ten IoU thresholds."""
    from pycocotools.cocoeval import COCOeval

    images = np.unique(truth[0]).tolist()
    with redirect_stdout(io.StringIO()):  # pycocotools narrates its work
        evaluation = COCOeval(_coco(images, *truth), _coco(images, *predicted), "bbox")
        settings = evaluation.params
        settings.maxDets, settings.areaRng, settings.areaRngLbl = [len(truth[0])], [[0, np.inf]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    return np.asarray(evaluation.eval["precision"].reshape(len(settings.iouThrs), -1).mean(axis=1))


def _coco(images: list[int], image: Array, xywh: Array, crowd: Array) -> Any:
    from pycocotools.coco import COCO

    boxes = enumerate(zip(image.tolist(), xywh.tolist(), crowd.tolist()), 1)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": row} for row in images],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": n, "image_id": row, "category_id": 1, "bbox": box, "area": 1, "iscrowd": int(flag), "score": 1}
            for n, (row, box, flag) in boxes
        ],
    }
    coco.createIndex()
    return coco
