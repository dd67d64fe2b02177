"""YOLOv5 and v7 train a box on every anchor within a factor of its sides, so it matters only that there is one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Floats, Indices, Mask, Shapes
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config, Pair
from anchorprep.detector.layouts import Yolo, anchor_shapes, layout_of
from anchorprep.fitting.constants import MATCHED_IN_EACH_CLASS, MATCHED_OVERALL
from anchorprep.fitting.levels import box_levels, cluster, with_sorted_groups
from anchorprep.scoring.figures import ratio_objective


class Matched(NamedTuple):
    """The boxes that some anchor matches: YOLOv5's *best possible recall*."""

    is_matched: Mask  # (N,)
    by_class: Floats  # the share of each class's boxes; 1 for a class without any

    @staticmethod
    def of(config: Config, shapes: Shapes, classes: Indices) -> "Matched":
        is_matched = best_anchors(shapes, anchor_shapes(config), ratio_objective(config).similarity)[1] > 0
        boxes = np.bincount(classes)
        return Matched(is_matched, 1 - np.bincount(classes[~is_matched], minlength=len(boxes)) / np.maximum(boxes, 1))

    @property
    def is_enough(self) -> bool:
        return bool(self.is_matched.mean() >= MATCHED_OVERALL and self.by_class.min() >= MATCHED_IN_EACH_CLASS)


def matching_every_class(config: Config, shapes: Shapes, classes: Indices, seed: int) -> Config:
    """k-means passes over a rare class. So while one falls short, it gets the anchor that the others miss least."""
    matched = Matched.of(config, shapes, classes)
    while not matched.is_enough:
        unmatched = shapes[:, ~matched.is_matched & (classes == matched.by_class.argmin())]
        (anchor,) = cluster(unmatched, 1, ratio_objective(config), seed)
        changes = [(Matched.of(each, shapes, classes), each) for each in _with_one_replaced(config, anchor)]
        better, changed = max(changes, key=lambda change: change[0].by_class.mean())
        if better.by_class.mean() <= matched.by_class.mean():
            break
        matched, config = better, changed
    return config


def _with_one_replaced(config: Config, anchor: Pair) -> Iterator[Config]:
    """The config with this anchor in place of each of those on its level."""
    (level,) = box_levels(np.array([anchor]).T, config)
    for position in range(layout_of(config).counts[level]):
        groups = [list(Yolo(config).anchors_of(each)) for each in config.levels]
        groups[level][position] = anchor
        yield with_sorted_groups(config, groups)
