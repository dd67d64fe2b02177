"""Fit a config's anchors in the form that its trainer can take, or keep them if they are good."""

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from anchorprep.arrays import Shapes
from anchorprep.boxes import best_anchors
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.fit import require_shapes
from anchorprep.detector.config import Config
from anchorprep.detector.layouts.listed import in_groups
from anchorprep.detector.layouts.retinanet import RetinaNet
from anchorprep.detector.layouts.table import anchor_shapes, layout_of
from anchorprep.detector.layouts.yolo import Yolo
from anchorprep.detector.placement import Placed
from anchorprep.detector.rules import validate
from anchorprep.fitting.ladders import fit_ladders
from anchorprep.fitting.levels import fit_levels, fit_working
from anchorprep.fitting.options import FitOptions, pairs_of
from anchorprep.fitting.reach import fit_reach
from anchorprep.scoring.sample import Sample
from anchorprep.scoring.suitability import OneAnchorEach, OnTheGrid, Suitability, suitability_for

_LADDER_BINS = 2000


class Fit(NamedTuple):
    config: Config  # with the new anchors, or with the old ones if they are kept
    kept: bool
    previous_suitability: float
    found_suitability: float  # of the best anchors found, even if they are not worth taking
    worthwhile_gain: float

    @property
    def suitability(self) -> float:
        return self.previous_suitability if self.kept else self.found_suitability

    @property
    def kept_reason(self) -> str | None:
        if not self.kept:
            return None
        if (gain := self.found_suitability - self.previous_suitability) <= 0:
            return "no better ones were found"
        return (
            f"the best found would add {100 * gain:.1f} points of suitability, and a gain of under "
            f"{100 * self.worthwhile_gain:.2g} is not expected to show in trained AP"
        )


class Fitter:
    """Fits of one config to one data set. Whatever several fits need is worked out once."""

    def __init__(self, config: Config, placed: Placed, options: FitOptions) -> None:
        self.config, self.placed, self.options = config, placed, options
        self._layout = layout_of(config)

    @cached_property
    def shapes(self) -> Shapes:
        return self.placed.shapes()

    @cached_property
    def bins(self) -> Bins:
        return bin_shapes(self.shapes)

    @cached_property
    def suitability(self) -> Suitability:
        return suitability_for(self.config, Sample(self.placed, self.options.seed))

    def fit(self, k: int | None = None) -> Fit:
        """Without a k, the head keeps its shape, and the training objective takes only anchors that are worth it."""
        self.options.require_usable(self.config, k)
        is_for_training = self.options.objective_name == "training"
        found = validate(self._for_training(k) if is_for_training else self._by_shape(k))
        measure = self.suitability
        before, after = measure(self.config), measure(found)
        is_good_enough = is_for_training and k is None and after - before < measure.worthwhile_gain
        if is_good_enough or found == self.config:
            return Fit(self.config, True, before, after, measure.worthwhile_gain)
        return Fit(replace(found, fitted=True), False, before, after, measure.worthwhile_gain)

    def _for_training(self, k: int | None) -> Config:
        measure, seed = self.suitability, self.options.seed
        if isinstance(measure, OnTheGrid):
            return fit_ladders(self.config, k or sum(self._layout.counts), measure)
        if isinstance(measure, OneAnchorEach) and k is None:
            return fit_levels(self.config, measure, seed)
        if isinstance(measure, OneAnchorEach) and k and len(self.config.levels) > 1:
            return fit_working(self.config, k, measure, seed)
        return fit_reach(self.config, measure.sample, seed) if k is None else self._by_shape(k)

    def _by_shape(self, k: int | None) -> Config:
        """The optimum of a measure of shapes alone."""
        layout, objective = self._layout, self.options.shape_objective(self.config)
        k = k or sum(layout.counts)
        if isinstance(layout, Yolo):
            levels = len(layout.levels)
            counts = layout.counts if k == sum(layout.counts) else [k // levels] * levels
            return layout.with_groups(in_groups(pairs_of(self.options.free_anchors(self.config, self.bins, k)), counts))
        if isinstance(layout, RetinaNet):
            from anchorprep.fitting.pyramid import fit_pyramid

            sizes, ratios = layout.size_count(k), layout.ratio_count
            require_shapes(self.bins, sizes * ratios)
            return layout.with_ladders(
                *fit_pyramid(self.bins, layout.level_factors, sizes, ratios, objective, self.options.seed)
            )

        bins = self.bins.coarsened(_LADDER_BINS)

        def mean_similarity(config: Config) -> float:
            return float(best_anchors(bins.shapes, anchor_shapes(config), objective.similarity)[1] @ bins.share)

        return fit_ladders(self.config, k, mean_similarity)
