"""A data set's boxes in the forms that the fits take. Each is worked out once, and only if it is needed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from anchorprep.arrays import Floats, Indices, Integers, Shapes
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import anchor_shapes
from anchorprep.detector.placement import Placed
from anchorprep.fitting.sample import Sample
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.appraisal import appraise
from anchorprep.scoring.figures import mean_iou
from anchorprep.targets.outcome import mean, outcome_of
from anchorprep.targets.result import Status


class BoxesToFit:
    def __init__(self, placed: Placed, class_names: Sequence[str], workers: Workers) -> None:
        self.placed, self.class_names, self.workers = placed, class_names, workers
        self._mean_ious: dict[Config, float] = {}
        self._on_the_grid: dict[Config, tuple[float, float]] = {}
        self.statuses: dict[Config, Integers] = {}  # each box's, under the configs that have assigned them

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

    def recall_by_class(self, config: Config) -> Floats:
        """On all the boxes, as a sample might miss a rare class. It is 0 for a class without any."""
        if config not in self.statuses:
            self.statuses[config] = outcome_of(self.placed, config, None, self.workers).status
        is_assigned = self.statuses[config][~self.placed.rows.box_ignored] == Status.ASSIGNED
        recall: Floats = np.bincount(self.classes, is_assigned) / np.maximum(np.bincount(self.classes), 1)
        return recall
