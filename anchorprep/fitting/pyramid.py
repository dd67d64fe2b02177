"""Fit anchors of the form sizes × ratios, repeated up a feature pyramid, as RetinaNet has them."""

import numpy as np

from anchorprep.arrays import Floats
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import Measure, ascend, measure_on
from anchorprep.clustering.objectives import Objective

_STAGES = ((300, 24, 0.1), (1500, 6, 0.03), (8000, 1, 0.01))  # bins, starts kept, first step
_ITERATIONS = 24


def fit_pyramid(
    bins: Bins, factors: Floats, sizes: int, ratios: int, objective: Objective, seed: int
) -> tuple[Floats, Floats]:
    """The best sizes (√area) and ratios (height / width), ascending. Level l has the sizes times factors[l].

    Levels stay tied because each one's stride suits only anchors in proportion to it.
    """
    random = np.random.default_rng(seed)
    log_sizes, log_ratios = bins.logs.mean(axis=0), bins.logs[1] - bins.logs[0]
    starts = _STAGES[0][1]
    drawn = random.choice(len(bins), (starts, sizes + ratios), p=bins.weight / bins.weight.sum())
    placed_level = random.integers(len(factors), size=(starts, sizes))
    placed_level[::2] = placed_level[::2, :1]  # half the starts keep their sizes on one level
    start = np.hstack([log_sizes[drawn[:, :sizes]] - np.log(factors)[placed_level], log_ratios[drawn[:, sizes:]]])[None]

    # log anchors = parameters @ mix + shift, for anchors in the order level, ratio, size
    level, ratio, size = np.indices((len(factors), ratios, sizes)).reshape(3, -1)
    uses = np.eye(sizes + ratios)
    mix = np.stack([uses[:, size] + sign * uses[:, sizes + ratio] / 2 for sign in (-1, 1)])
    for limit, kept, step in _STAGES:
        measure = _through(measure_on(bins.coarsened(limit), objective), mix, np.log(factors)[level])
        start, _ = ascend(measure, start[:, :kept], step, _ITERATIONS)
    best = np.exp(start[0, 0])
    return np.sort(best[:sizes]), np.sort(best[sizes:])


def _through(measure: Measure, mix: Floats, shift: Floats) -> Measure:
    """The same measure, of (1, S, P) parameters that a (2, P, k) linear map turns into log anchors."""

    def measure_parameters(parameters: Floats) -> tuple[Floats, Floats]:
        score, slope = measure(parameters @ mix + shift)
        return score, (slope @ mix.swapaxes(1, 2)).sum(axis=0, keepdims=True)

    return measure_parameters
