"""Boxes that a trainer's loader drops."""

import pytest
from msgspec.structs import replace

import anchorprep
from anchorprep.detector.config import Drop
from anchorprep.loader.encoder import Encoder
from anchorprep.targets.assigner import Located
from anchorprep.targets.result import REASON_NAMES
from tests.support import coco, summary, write_coco

RULE = Drop(max_boxes=3, min_side=2, max_ratio=20)
BOXES = [[0, 0, 2, 30], [50, 0, 51.9, 30], [99, 0, 109, 9], [200, 0, 204, 80], [300, 0, 350, 50]]


def encoded(rule):
    encoder = Encoder(replace(anchorprep.load_config("yolov3"), drop=rule), rescue_iou=0)
    return encoder.encode([BOXES, BOXES[-1:]], ignored=[[0, 0, 1, 0, 0], [0]])


def test_by_size_by_ratio_and_by_count_without_the_ignored():
    targets = encoded(RULE)
    assert targets.box_status.tolist() == ["assigned", "lost", "ignored", "lost", "lost", "assigned"]
    reasons = Located(targets).assigner.reasons(targets, targets.inputs)
    assert REASON_NAMES[reasons].tolist() == [None, "too_small", None, "too_oblong", "over_box_limit", None]


def test_a_rule_that_only_reports_changes_no_target():
    assert "lost" not in encoded(replace(RULE, report_only=True)).box_status


@pytest.mark.parametrize(("name", "would_drop"), [("yolov4", {"over_box_limit": 200}), ("yolov7", {"too_oblong": 400})])
def test_a_preset_keeps_such_boxes_and_warns(name, would_drop):
    boxes = [("one", "ant", x * 20, y * 12, x * 20 + 8, y * 12 + 170) for x in range(20) for y in range(20)]
    summary("kmeans", write_coco(coco({"one": (416, 416)}, boxes)), "-c", name, "-o", "a.yaml")
    found = summary("check", "set.json", "-c", "a.yaml")
    assert (found["assigned"], found["would_drop"], found["verdict"]) == (400, would_drop, "warn")
