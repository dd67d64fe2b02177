"""The AP of a detector that predicts the stored targets perfectly: the ceiling that a config sets.

Such a detector makes no false prediction and misplaces none. So at every IoU threshold, a class's precision is 1 up
to its recall and 0 beyond, and nothing needs matching. The tests hold the result to pycocotools' COCOeval.
"""

import numpy as np

from anchorprep.arrays import Counts, Mask
from anchorprep.targets.assigner import Located
from anchorprep.targets.dense import slot_owners
from anchorprep.targets.result import Status

_RECALL_POINTS = np.linspace(0, 1, 101)  # where COCO samples the precision


def found_boxes(located: Located) -> Mask:
    """(N,) the boxes that a perfect detector finds. A slot can predict only one box."""
    is_found = np.zeros(len(located.targets.box_code), bool)
    is_found[located.targets.box_row[slot_owners(located)]] = True
    return is_found


def class_counts(located: Located, classes: int) -> Counts:
    """(2, classes) the boxes that a perfect detector finds, and those that it ought to."""
    targets = located.targets
    counted = (found_boxes(located), targets.box_code != Status.IGNORED)
    return np.stack([np.bincount(targets.box_class[boxes], minlength=classes) for boxes in counted])


def average_precision(counts: Counts) -> float:
    """The mean over the classes that have boxes, from `class_counts`."""
    found, wanted = counts[:, counts[1] > 0]
    points_reached = np.where(found > 0, _RECALL_POINTS.searchsorted(found / wanted, "right"), 0)
    return round(float(points_reached.mean() / len(_RECALL_POINTS)), 6)
