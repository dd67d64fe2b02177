"""A sample of whole images, so that the cost of a fit stops growing with the data set."""

from functools import cached_property

import numpy as np

from anchorprep.arrays import Floats, Indices, digests, offsets_of, owners
from anchorprep.boxes import sides_of
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.targets.assigner import Located, assigner_for

_BOXES = 1 << 14  # enough to see a size that one box in a thousand has

# Weights. The density of shapes is smoothed over the distance within which boxes can share an anchor.
_SMOOTHING, _DENSITY_CELL = 0.3, 0.1  # in log length
_LEAST_DENSITY = 0.01  # so that a lone mistake in the labels weighs at most ten times as much as any other box

# An octave of sizes counts as a kind of object, and not as stray labels, from this many boxes and this share.
_FEWEST_OF_A_SIZE, _LEAST_SHARE_OF_A_SIZE = 5, 0.001


def sample_images(placed: Placed, boxes: int, seed: int) -> Placed:
    """Random images with about this many boxes in all. The choice goes by their boxes, and not by any order."""
    rows = placed.rows
    with_boxes = np.flatnonzero(rows.box_count)
    # Sums of integers are the same in any order.
    sums = np.add.reduceat(rows.corners.view(np.uint64), offsets_of(rows.box_count)[with_boxes], axis=1)
    lot = digests(np.full(len(with_boxes), seed), *sums, rows.width[with_boxes], rows.height[with_boxes])
    shuffled = with_boxes[np.argsort(lot)]
    trained = np.bincount(owners(rows.box_count)[~rows.box_ignored], minlength=len(rows.box_count))
    return placed.take(shuffled[: trained[shuffled].cumsum().searchsorted(boxes) + 1])


class Sample:
    """The boxes that a fit sees, in input pixels and in an order of their own. None is ignored."""

    def __init__(self, placed: Placed, seed: int) -> None:
        self.all_boxes = int(np.count_nonzero(~placed.rows.box_ignored))  # in the whole data set
        chosen = sample_images(placed, _BOXES, seed)
        is_trained = ~chosen.rows.box_ignored
        corners, image = chosen.corners()[:, is_trained], owners(chosen.rows.box_count)[is_trained]
        order = np.lexsort((digests(*corners), image))
        self.corners, self.image = corners.take(order, axis=1), image[order]  # (4, n), (n,)
        self.inputs = chosen.placement.inputs
        self.shapes = sides_of(self.corners).astype(np.float32)  # (2, n)
        self.sizes: Floats = np.sqrt(self.shapes[0] * self.shapes[1])  # (n,) √area

    @cached_property
    def weight(self) -> Floats:
        """(n,) summing to 1, and in proportion to 1 / √(how common the box's shape is).

        AP is a mean over classes, and a rare class often has a shape of its own. These weights lie halfway between
        counting each box once and counting each shape once.
        """
        logs = np.log(self.shapes)
        column, row = ((logs - logs.min()) / _DENSITY_CELL).astype(np.intp)
        cells = max(column.max(), row.max()) + 1
        share = np.bincount(row * cells + column, minlength=cells**2).reshape(cells, cells) / len(row)
        distance = (np.arange(cells) - np.arange(cells)[:, None]) * _DENSITY_CELL
        kernel = np.exp(-0.5 * (distance / _SMOOTHING) ** 2)  # a Gaussian blur, one axis at a time
        weight: Floats = ((kernel @ share @ kernel)[row, column] + _LEAST_DENSITY) ** -0.5
        weight /= weight.sum()
        return weight

    @cached_property
    def size_groups(self) -> list[Indices]:
        """The rows of the boxes in each octave of sizes that has enough to matter."""
        octave = np.floor(np.log2(self.sizes))
        groups = [np.flatnonzero(octave == each) for each in np.unique(octave)]
        return [rows for rows in groups if len(rows) >= max(_FEWEST_OF_A_SIZE, _LEAST_SHARE_OF_A_SIZE * len(octave))]

    def assigned(self, config: Config) -> Located:
        """The targets that the config's trainer gives these boxes."""
        assigner, boxes = assigner_for(config, self.inputs.distinct), len(self.image)
        counts = np.bincount(self.image, minlength=len(self.inputs.of_image))
        targets = assigner.assign(self.corners, counts, np.zeros(boxes, np.int32), np.zeros(boxes, bool), self.inputs)
        return Located(config, targets)
