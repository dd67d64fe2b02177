"""Fit the sizes and ratios of a detector that matches boxes with anchors where those lie on the grid.

This is compass search: try a step in each direction, keep any that helps, and halve the step when none does. It
needs no slopes, so it measures the very config that the trainer would get, rounding and caps included.
"""

from collections.abc import Callable, Iterator

import numpy as np

from anchorprep.arrays import Floats, Indices
from anchorprep.boxes import best_anchors, iou_of
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import Measure, ascend, measure_on, require_shapes
from anchorprep.clustering.objectives import Objective
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import RetinaNet, anchor_shapes, layout_of
from anchorprep.detector.rules import validate
from anchorprep.fitting.boxes import Sample
from anchorprep.fitting.forms import form_of, level_factors
from anchorprep.fitting.strategy import MATCHED_OVERALL, Fit, Gain, Strategy
from anchorprep.targets.assigner import assigner_for

# Sizes × ratios: neighbouring sizes, and ratios, differ by at least these factors, or they would be copies.
SIZE_GAP, RATIO_GAP = 1.2, 1.5

# The search's effort. More changes placed IoU by a few tenths of a point.
_STEPS = (0.4, 0.2, 0.1, 0.05)  # in log length
_MOST_ROUNDS = 8  # for each step
_LEAST_GAIN = 1e-4
_BOXES = 1024
_SHAPE_BINS = 2000

ConfigMeasure = Callable[[Config], float]

_PYRAMID_STAGES = ((300, 24, 0.1), (1500, 6, 0.03), (8000, 1, 0.01))  # bins, starts kept, first step
_PYRAMID_ITERATIONS = 24


class SizesRatiosStrategy(Strategy):
    def matches_nearly_all(self, config: Config) -> bool:
        return self.boxes.on_the_grid(config)[1] >= MATCHED_OVERALL

    def proposals(self, config: Config, k: int, seed: int) -> Iterator[Fit]:
        yield Fit(validate(fit_sizes_and_ratios(config, k, placed_iou_measure(config, self.boxes.sample))))

    def gains(self, given: Config, found: Config) -> list[Gain]:
        figures = ("placed IoU", "the matched share")
        return list(map(Gain, figures, self.boxes.on_the_grid(given), self.boxes.on_the_grid(found)))


def fit_sizes_and_ratios(config: Config, k: int, measure: ConfigMeasure) -> Config:
    """The config with the k anchors that the measure likes best. Its own anchors play no part."""
    form = form_of(config, k)
    sizes, ratios = form.sizes, form.ratios
    best = measure(form.build(sizes, ratios))
    for step in _STEPS:
        for _ in range(_MOST_ROUNDS):
            before = best
            for size_factors, ratio_factors in _moves(len(sizes), len(ratios), step):
                tried = (
                    _allowed(sizes * size_factors, form.size_range, SIZE_GAP),
                    _allowed(ratios * ratio_factors, form.ratio_range, RATIO_GAP),
                )
                if (score := measure(form.build(*tried))) > best + _LEAST_GAIN:
                    best, (sizes, ratios) = score, tried
            if best == before:
                break
    return form.build(sizes, ratios)


def _moves(sizes: int, ratios: int, step: float) -> Iterator[tuple[Floats, Floats]]:
    """Factors for the sizes and the ratios. A ratio moves each side by its square root, so its steps are doubled."""
    for direction in _directions(sizes):
        yield np.exp(step * direction), np.ones(ratios)
    for direction in _directions(ratios):
        yield np.ones(sizes), np.exp(2 * step * direction)


def _directions(count: int) -> Floats:
    """Down and up: all the values, each alone, and, for 3 or more, the lower and the upper half."""
    whole, is_lower = np.ones((1, count)), np.arange(count) < count / 2
    moved = np.vstack([whole, np.eye(count), is_lower, ~is_lower])
    distinct = np.array(list(dict.fromkeys(tuple(row) for row in moved.tolist() if any(row))))
    return np.stack([-distinct, distinct], axis=1).reshape(-1, count)


def _allowed(values: Floats, first_range: tuple[float, float], least_gap: float) -> Floats:
    """The first value within its range, and each later one pushed up to its gap from the last."""
    gaps = least_gap ** np.arange(len(values))
    without_gaps = np.append(np.clip(values[0], *first_range), values[1:]) / gaps
    allowed: Floats = np.maximum.accumulate(without_gaps) * gaps
    return allowed


def placed_iou_measure(config: Config, sample: Sample) -> ConfigMeasure:
    """Mean placed IoU, for configs with these grids. The cells stay put, so each box's nearest are found once."""
    rows = _as_many_of_each_class(sample)
    box, distance = sample.shapes[:, None, rows], _distances_to_nearest_cells(config, sample, rows)

    def mean_placed_iou(tried: Config) -> float:
        anchor = anchor_shapes(tried).astype(np.float32)[:, :, None]  # (2, K, 1)
        apart = distance.repeat(layout_of(tried).counts, axis=1)  # (2, K, n)
        across, down = np.minimum(np.minimum(box, anchor), (box + anchor) / 2 - apart).clip(min=0)
        return float(iou_of(across * down, box[0] * box[1], anchor[0] * anchor[1]).max(axis=0).mean())

    return mean_placed_iou


def _as_many_of_each_class(sample: Sample) -> Indices:
    """Rows of the sample, spread evenly over its sizes. AP counts each class equally, so the fit does too."""
    by_size = np.argsort(sample.shapes.prod(axis=0), kind="stable")
    weight = (1 / np.bincount(sample.classes)[sample.classes[by_size]]).cumsum()
    rows: Indices = by_size[weight.searchsorted((np.arange(_BOXES) + 0.5) / _BOXES * weight[-1])]
    return rows


def _distances_to_nearest_cells(config: Config, sample: Sample, rows: Indices) -> Floats:
    """(2, L, n) pixels from each box's centre to that of the nearest cell on each level."""
    inputs = sample.placed.placement.inputs
    priors = assigner_for(config, inputs.distinct).priors
    plane = priors.first_plane(inputs.of_image[sample.image[rows]]) + priors.first_shape[:, None]  # (L, n)
    origin, step = (values[:, plane] * priors.unit[:, None, None] for values in (priors.origin, priors.step))
    position = ((sample.corners[:2, None, rows] + sample.corners[2:, None, rows]) / 2 - origin) / step
    nearest = np.rint(position).clip(0, priors.cells[:, plane] - 1)
    distance: Floats = (np.abs(position - nearest) * step).astype(np.float32)
    return distance


def fit_by_shape(config: Config, bins: Bins, k: int, objective: Objective, seed: int) -> Config:
    """For `--objective iou` and `ratio`: the optimum of a measure of shapes, whatever the grids."""
    if isinstance(layout_of(config), RetinaNet):
        form = form_of(config, k)
        sizes, ratios = len(form.sizes), len(form.ratios)
        require_shapes(bins, sizes * ratios)
        return form.build(*fit_pyramid(bins, level_factors(config), sizes, ratios, objective, seed))
    coarse = bins.coarsened(_SHAPE_BINS)

    def mean_similarity(tried: Config) -> float:
        return float(best_anchors(coarse.shapes, anchor_shapes(tried), objective.similarity)[1] @ coarse.share)

    return fit_sizes_and_ratios(config, k, mean_similarity)


def fit_pyramid(
    bins: Bins, factors: Floats, sizes: int, ratios: int, objective: Objective, seed: int
) -> tuple[Floats, Floats]:
    """The best sizes (√area) and ratios (height / width), ascending. Level l has the sizes times factors[l].

    Levels stay tied because each one's stride suits only anchors in proportion to it.
    """
    random = np.random.default_rng(seed)
    log_sizes, log_ratios = bins.logs.mean(axis=0), bins.logs[1] - bins.logs[0]
    starts = _PYRAMID_STAGES[0][1]
    drawn = random.choice(len(bins), (starts, sizes + ratios), p=bins.weight / bins.weight.sum())
    placed_level = random.integers(len(factors), size=(starts, sizes))
    placed_level[::2] = placed_level[::2, :1]  # half the starts keep their sizes on one level
    start = np.hstack([log_sizes[drawn[:, :sizes]] - np.log(factors)[placed_level], log_ratios[drawn[:, sizes:]]])[None]

    # log anchors = parameters @ mix + shift, for anchors in the order level, ratio, size
    level, ratio, size = np.indices((len(factors), ratios, sizes)).reshape(3, -1)
    uses = np.eye(sizes + ratios)
    mix = np.stack([uses[:, size] + sign * uses[:, sizes + ratio] / 2 for sign in (-1, 1)])
    for limit, kept, step in _PYRAMID_STAGES:
        measure = _through(measure_on(bins.coarsened(limit), objective), mix, np.log(factors)[level])
        start, _ = ascend(measure, start[:, :kept], step, _PYRAMID_ITERATIONS)
    best = np.exp(start[0, 0])
    return np.sort(best[:sizes]), np.sort(best[sizes:])


def _through(measure: Measure, mix: Floats, shift: Floats) -> Measure:
    """The same measure, of (1, S, P) parameters that a (2, P, k) linear map turns into log anchors."""

    def measure_parameters(parameters: Floats) -> tuple[Floats, Floats]:
        score, slope = measure(parameters @ mix + shift)
        return score, (slope @ mix.swapaxes(1, 2)).sum(axis=0, keepdims=True)

    return measure_parameters
