"""The AP of a detector that predicts the stored targets perfectly: the ceiling that a config sets.

Such a detector makes no false prediction and misplaces none. So at every IoU threshold, a class's precision is 1 up
to its recall and 0 beyond, and nothing needs matching. The tests hold the result to pycocotools' COCOeval.
"""

import numpy as np

from anchorprep.arrays import Counts
from anchorprep.targets.assigner import Located
from anchorprep.targets.dense import slot_owners
from anchorprep.targets.result import Status

_RECALL_POINTS = np.linspace(0, 1, 101)  # where COCO samples the precision


def class_counts(located: Located, classes: int) -> Counts:
    """(2, classes) the boxes that a perfect detector finds, and those that it ought to.

    A slot can predict only one box, and a box that several slots predict is found once.
    """
    targets = located.targets
    is_found = np.zeros(len(targets.box_code), bool)
    is_found[targets.box_row[slot_owners(located)]] = True
    counted = (is_found, targets.box_code != Status.IGNORED)
    return np.stack([np.bincount(targets.box_class[boxes], minlength=classes) for boxes in counted])


def average_precision(counts: Counts) -> float:
    """The mean over the classes that have boxes, from `class_counts`."""
    found, wanted = counts[:, counts[1] > 0]
    points_reached = np.where(found > 0, _RECALL_POINTS.searchsorted(found / wanted, "right"), 0)
    return round(float(points_reached.mean() / len(_RECALL_POINTS)), 6)
