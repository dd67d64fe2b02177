"""A sample of whole images, so that the cost of a fit stops growing with the data set."""

import numpy as np

from anchorprep.arrays import digests, offsets_of, owners
from anchorprep.boxes import sides_of
from anchorprep.detector.placement import Placed

_BOXES = 1 << 14  # enough to see a size that one box in a thousand has


def sample_images(placed: Placed, boxes: int) -> Placed:
    """Random images with about this many boxes in all. The choice goes by their boxes, and not by any order."""
    rows = placed.rows
    with_boxes = np.flatnonzero(rows.box_count)
    # Sums of integers are the same in any order.
    sums = np.add.reduceat(rows.corners.view(np.uint64), offsets_of(rows.box_count)[with_boxes], axis=1)
    lot = digests(*sums, rows.width[with_boxes], rows.height[with_boxes])
    shuffled = with_boxes[np.argsort(lot)]
    trained = np.bincount(owners(rows.box_count)[~rows.box_ignored], minlength=len(rows.box_count))
    return placed.take(shuffled[: trained[shuffled].cumsum().searchsorted(boxes) + 1])


class Sample:
    """The boxes that a fit sees, in input pixels and in an order of their own. None is ignored."""

    def __init__(self, placed: Placed) -> None:
        self.placed = chosen = sample_images(placed, _BOXES)
        is_trained = ~chosen.rows.box_ignored
        corners, image = chosen.corners()[:, is_trained], owners(chosen.rows.box_count)[is_trained]
        classes = chosen.rows.box_class[is_trained]
        order = np.lexsort((classes, digests(*corners), image))
        self.classes = classes[order]  # (n,)
        self.corners, self.image = corners.take(order, axis=1), image[order]  # (4, n), (n,)
        self.shapes = sides_of(self.corners).astype(np.float32)  # (2, n)
