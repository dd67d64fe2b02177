"""YOLOv5 and v7. At 640, a box of 200 × 4 in an image of 416 matches no stock anchor."""

import numpy as np
import pytest

from tests.support import coco, summary, two_classes, write_coco


def fitted(ants, bees):
    return summary("kmeans", two_classes(ants, bees), "-c", "yolov5", "-o", "a.yaml")


def recalls():
    return [row["recall"] for row in summary("check", "set.json", "-c", "a.yaml")["by_class"]]


def test_anchors_stay_while_nearly_all_boxes_are_matched():
    found = fitted({(60, 10): 300}, {(60, 10): 23, (200, 4): 2})
    assert found["kept"] and "nearly all" in found["kept_reason"]


def test_they_go_when_over_a_tenth_of_one_class_is_not():
    assert not fitted({(60, 10): 300}, {(60, 10): 22, (200, 4): 3})["kept"] and recalls() == [1, 1]


def test_or_when_autoanchor_would_refit():
    assert not fitted({(60, 10): 93, (200, 4): 7}, {})["kept"] and recalls() == [1]


def test_a_class_too_rare_for_kmeans_gets_an_anchor():
    found = fitted({(4, 4): 200, (12, 12): 200, (40, 40): 200}, {(200, 4): 2})
    assert "of a class from 0.0% to 100.0%" in found["refit_reason"] and recalls() == [1, 1]


def test_a_rare_class_keeps_its_anchor_when_the_others_move():
    assert not fitted({(1.5, 1.5): 600}, {(14, 14): 5})["kept"] and recalls() == [1, 1]


def test_the_given_anchors_are_mended_where_new_ones_would_cost_a_class_recall():
    found = fitted({(28, 193): 10, (9, 15): 40, (7, 30): 40, (56, 9): 2}, {(349, 13): 10, (400, 400): 2, (3, 28): 10})
    assert not found["kept"] and recalls() == [1, 1]


def test_reaching_98_percent_needs_no_margin():
    found = fitted({(60, 10): 96, (200, 4): 4}, {})
    assert "best possible recall from 96.0% to 100.0%" in found["refit_reason"]


@pytest.mark.parametrize("seed", range(4))
def test_all_the_boxes_come_before_many_classes_of_one_box(seed):
    rare = np.exp(np.random.default_rng(seed).uniform(1.1, 6.3, (30, 2))).tolist()
    boxes = [(str(n), "wire", 0, 0, 230 + n / 99, 4.5) for n in range(2000)]
    boxes += [(str(n), f"c{n}", 50, 50, 50 + w, 50 + h) for n, (w, h) in enumerate(rare)]
    document = coco({str(n): (640, 640) for n in range(2000)}, boxes, ["wire", *(f"c{n}" for n in range(30))])
    assert summary("kmeans", write_coco(document), "-c", "yolov5", "-o", "a.yaml")["best_possible_recall"] > 0.98
    assert summary("kmeans", "set.json", "-c", "a.yaml")["kept"]
