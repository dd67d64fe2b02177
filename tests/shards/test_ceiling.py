"""The AP ceiling against pycocotools' COCOeval on the perfect predictions."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from anchorprep import ShardDataset
from anchorprep.shards.verify import average_precision
from tests import support
from tests.support import summary


def cocoeval(folder):
    """AP and AP50 of predicting each slot's own box, once."""
    dataset = ShardDataset(folder)
    truth, predicted = [], []
    for image in range(len(dataset)):
        targets = dataset.batch([image]).targets
        owner = {}
        for row in np.argsort(-targets.iou, kind="stable").tolist():
            owner.setdefault((targets.level[row], targets.grid_y[row], targets.grid_x[row], targets.anchor[row]), row)
        found = {
            targets.target_box[row]: box
            for row, box in zip(owner.values(), dataset.encoder.decode(targets)[[*owner.values()]])
        }
        for box, (xyxy, status) in enumerate(zip(targets.box_xyxy, targets.box_status)):
            record = {"image_id": image, "category_id": int(targets.box_class[box]), "area": 1, "score": 1}
            truth.append(record | {"id": len(truth) + 1, "bbox": xywh(xyxy), "iscrowd": int(status == "ignored")})
            if box in found:
                predicted.append(record | {"bbox": xywh(found[box])})
    coco = COCO()
    ids = [[{"id": number} for number in range(count)] for count in (len(dataset), len(dataset.classes))]
    coco.dataset = {"info": {}, "images": ids[0], "categories": ids[1], "annotations": truth}
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(predicted), "bbox")
    evaluation.params.maxDets, evaluation.params.areaRng = [len(truth)], [[0, np.inf]]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return precision[precision > -1].mean(), precision[0][precision[0] > -1].mean()


def xywh(xyxy):
    return np.r_[xyxy[:2], xyxy[2:] - xyxy[:2]].tolist()


@pytest.mark.parametrize("name", ["yolov2", "yolov4", "yolov5", "ssd300", "atss"])
def test_the_ceiling_is_cocoevals(name):
    document = support.random_coco(40)
    document["categories"].append({"id": 9, "name": "unused"})
    summary("encode", source := support.write_coco(document), "-c", name, "-o", "out")
    found = summary("verify", "out", "--against", source)
    assert (found["ap"], found["ap50"]) == pytest.approx(cocoeval("out"), abs=1e-6)
    assert found["ap"] < 1 or found["lost"] == 0


def test_a_class_that_is_never_found_scores_nothing():
    assert average_precision(np.array([[0, 4, 0], [3, 4, 0]])) == 0.5
