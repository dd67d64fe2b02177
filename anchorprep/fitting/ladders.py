"""Fit the sizes and ratios from which a layout makes its anchors.

This is compass search: try a step in each direction, keep any that helps, and halve the step when none does. It
needs no slopes, so it measures the very config that the trainer would get, rounding and caps included.
"""

from collections.abc import Callable, Iterator

import numpy as np

from anchorprep.arrays import Floats
from anchorprep.detector.config import Config
from anchorprep.detector.layouts.base import Ladder
from anchorprep.detector.layouts.table import layout_of

_STEPS = (0.4, 0.2, 0.1, 0.05)  # in log length; finer ones change no IoU by as much as a point
_MOST_ROUNDS = 8  # for each step
_LEAST_GAIN = 1e-4
# Neighbouring rungs differ by at least these factors. Nearer ones would be copies, and waste an anchor.
_LEAST_SIZE_GAP, _LEAST_RATIO_GAP = 1.2, 1.5


def fit_ladders(config: Config, k: int, measure: Callable[[Config], float]) -> Config:
    """The config with the k anchors that the measure likes best. Its own anchors play no part."""
    layout = layout_of(config)
    size_ladder, ratio_ladder = layout.ladders(config.resizing.usual_input, k)
    sizes, ratios = size_ladder.rungs, ratio_ladder.rungs
    best = measure(layout.with_ladders(sizes, ratios))
    for step in _STEPS:
        for _ in range(_MOST_ROUNDS):
            before = best
            for size_factors, ratio_factors in _moves(len(sizes), len(ratios), step):
                tried = (
                    _allowed(sizes * size_factors, size_ladder, _LEAST_SIZE_GAP),
                    _allowed(ratios * ratio_factors, ratio_ladder, _LEAST_RATIO_GAP),
                )
                if (score := measure(layout.with_ladders(*tried))) > best + _LEAST_GAIN:
                    best, (sizes, ratios) = score, tried
            if best == before:
                break
    return layout.with_ladders(sizes, ratios)


def _moves(sizes: int, ratios: int, step: float) -> Iterator[tuple[Floats, Floats]]:
    """Factors for the two ladders. A ratio moves each side by only its square root, so its steps are doubled."""
    for direction in _directions(sizes):
        yield np.exp(step * direction), np.ones(ratios)
    for direction in _directions(ratios):
        yield np.ones(sizes), np.exp(2 * step * direction)


def _directions(rungs: int) -> Floats:
    """Down and up: the whole ladder, each rung alone, and, for 3 or more, the lower and the upper half."""
    whole, is_lower = np.ones((1, rungs)), np.arange(rungs) < rungs / 2
    moved = np.vstack([whole, np.eye(rungs), is_lower, ~is_lower])
    distinct = np.array(list(dict.fromkeys(tuple(row) for row in moved.tolist() if any(row))))
    return np.stack([-distinct, distinct], axis=1).reshape(-1, rungs)


def _allowed(rungs: Floats, ladder: Ladder, least_gap: float) -> Floats:
    """The first rung within its range, and each later one pushed up to its gap from the last."""
    gaps = least_gap ** np.arange(len(rungs))
    without_gaps = np.append(np.clip(rungs[0], ladder.lowest, ladder.highest), rungs[1:]) / gaps
    allowed: Floats = np.maximum.accumulate(without_gaps) * gaps
    return allowed
