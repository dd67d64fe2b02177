"""A data set's boxes in the forms that the fits take, and the figures by which fits are compared."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anchorprep.annotations import Rows
from anchorprep.arrays import (
    Floats,
    Indices,
    Shapes,
    digests,
    members,
    offsets_of,
    owners,
    positions,
    stable_order,
)
from anchorprep.boxes import best_anchors, sides_of
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.objectives import Ratio
from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts import anchor_shapes
from anchorprep.detector.placement import Placed
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import Appraised, assigner_for
from anchorprep.targets.outcome import (
    mean,
    outcome_of,
)
from anchorprep.targets.result import Status

_SAMPLE_BOXES = 1 << 14  # enough to see a size that one box in a thousand has
_RECALL_BOXES, _RECALL_BOXES_OF_A_CLASS = 1 << 16, 500  # enough to see a loss of a point or two


def _shuffled_images(rows: Rows) -> Indices:
    """Those with boxes, in a random order that goes by their boxes, and not by the order in the source."""
    with_boxes = np.flatnonzero(rows.box_count)
    # Sums of integers are the same in any order.
    sums = np.add.reduceat(rows.corners.view(np.uint64), offsets_of(rows.box_count)[with_boxes], axis=1)
    shuffled: Indices = with_boxes[np.argsort(digests(*sums, rows.width[with_boxes], rows.height[with_boxes]))]
    return shuffled


def sample_images(placed: Placed, boxes: int) -> Placed:
    """Random images with about this many boxes in all."""
    rows, shuffled = placed.rows, _shuffled_images(placed.rows)
    trained = np.bincount(owners(rows.box_count)[~rows.box_ignored], minlength=len(rows.box_count))
    return placed.take(shuffled[: trained[shuffled].cumsum().searchsorted(boxes) + 1])


def sample_of_each_class(placed: Placed) -> Placed:
    """Random images with many boxes in all, and further ones until each class has enough boxes or all of its own."""
    rows = placed.rows
    if len(rows.box_class) <= _RECALL_BOXES:
        return placed
    shuffled = _shuffled_images(rows)
    turn, box = members(offsets_of(rows.box_count)[shuffled], rows.box_count[shuffled])
    turn, classes = turn[~rows.box_ignored[box]], rows.box_class[box[~rows.box_ignored[box]]]
    among_first_of_class = stable_order(classes)[positions(np.bincount(classes)) < _RECALL_BOXES_OF_A_CLASS]
    return placed.take(shuffled[np.union1d(turn[:_RECALL_BOXES], turn[among_first_of_class])])


class Sample:
    """The boxes that a fit sees, in input pixels and in an order of their own. None is ignored."""

    def __init__(self, placed: Placed) -> None:
        self.placed = chosen = sample_images(placed, _SAMPLE_BOXES)
        is_trained = ~chosen.rows.box_ignored
        corners, image = chosen.corners()[:, is_trained], owners(chosen.rows.box_count)[is_trained]
        classes = chosen.rows.box_class[is_trained]
        order = np.lexsort((classes, digests(*corners), image))
        self.classes = classes[order]  # (n,)
        self.corners, self.image = corners.take(order, axis=1), image[order]  # (4, n), (n,)
        self.shapes = sides_of(self.corners).astype(np.float32)  # (2, n)


class BoxesToFit:
    def __init__(self, placed: Placed, class_names: Sequence[str], workers: Workers) -> None:
        self.placed, self.class_names, self.workers = placed, class_names, workers
        self._mean_ious: dict[Config, float] = {}
        self._on_the_grid: dict[Config, tuple[float, float]] = {}
        self._recalls: dict[Config, Floats] = {}

    @cached_property
    def shapes(self) -> Shapes:
        """(2, N) of the boxes that are not ignored."""
        return self.placed.shapes()

    @cached_property
    def classes(self) -> Indices:
        return self.placed.rows.box_class[~self.placed.rows.box_ignored]

    @cached_property
    def bins(self) -> Bins:
        return bin_shapes(self.shapes)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.placed)

    def mean_iou(self, config: Config) -> float:
        if config not in self._mean_ious:
            self._mean_ious[config] = mean_iou(self.shapes, anchor_shapes(config))
        return self._mean_ious[config]

    def on_the_grid(self, config: Config) -> tuple[float, float]:
        """Placed IoU and the matched share, in the sample."""
        if config not in self._on_the_grid:
            found, is_trained = appraise(self.sample.placed, config), ~self.sample.placed.rows.box_ignored
            self._on_the_grid[config] = mean(found.placed_iou[is_trained]), mean(found.is_matched[is_trained])
        return self._on_the_grid[config]

    @cached_property
    def _of_each_class(self) -> Placed:
        return sample_of_each_class(self.placed)

    def recall_by_class(self, config: Config) -> Floats:
        """It is 0 for a class without boxes."""
        if config not in self._recalls:
            placed, is_trained = self._of_each_class, ~self._of_each_class.rows.box_ignored
            is_assigned = outcome_of(placed, config, None, self.workers).status[is_trained] == Status.ASSIGNED
            classes = placed.rows.box_class[is_trained]
            self._recalls[config] = np.bincount(classes, is_assigned) / np.maximum(np.bincount(classes), 1)
        return self._recalls[config]


class RatioFigures(NamedTuple):
    """The two figures by which YOLOv5 judges anchors."""

    fitness: float
    best_possible_recall: float


def mean_iou(shapes: Shapes, anchors: Shapes) -> float:
    return mean(best_anchors(shapes, anchors)[1])


def ratio_objective(config: Config) -> Ratio:
    """With the limit of the config's own matcher, if that has one."""
    return Ratio(config.matcher.limit) if isinstance(config.matcher, SideRatio) else Ratio()


def ratio_figures(shapes: Shapes, config: Config) -> RatioFigures:
    fitness = best_anchors(shapes, anchor_shapes(config), ratio_objective(config).similarity)[1]
    return RatioFigures(mean(fitness), mean(fitness > 0))


def appraise(placed: Placed, config: Config) -> Appraised:
    inputs = placed.placement.inputs
    return assigner_for(config, inputs.distinct).appraise(placed.corners(), placed.rows.box_count, inputs)
