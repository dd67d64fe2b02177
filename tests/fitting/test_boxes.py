import numpy as np

import anchorprep
from anchorprep.detector.placement import Placed, Resizing
from anchorprep.fitting import boxes
from tests.support import two_classes


def test_the_sample_for_recall_is_bounded_and_misses_no_class(monkeypatch):
    monkeypatch.setattr(boxes, "_RECALL_BOXES", 20)
    monkeypatch.setattr(boxes, "_RECALL_BOXES_OF_A_CLASS", 5)
    annotations = anchorprep.read(two_classes({(30, 30): 500}, {(60, 60): 3}))
    ants, bees = np.bincount(
        boxes.sample_of_each_class(Placed.of(annotations, Resizing((416, 416), "stretch"))).rows.box_class
    )
    assert 17 <= ants <= 20 and bees == 3
