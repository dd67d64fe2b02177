"""Fit k free anchor shapes. Means and medians do not maximise IoU, so this searches on the objective itself.

1. On coarse bins, swap anchors from several k-means++ starts until no swap helps.
2. On finer bins, climb from those results, and breed the best into new starts: a genetic algorithm.
3. Polish the best few on finer bins still, and the very best on all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep import limits
from anchorprep.arguments import as_numbers, as_rows, whole_number
from anchorprep.arrays import Floats, Shapes
from anchorprep.boxes import best_anchors, side_ratio
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.objectives import Objective, objective_named
from anchorprep.clustering.search import ascend, measure_on, seed_anchors, swap
from anchorprep.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The effort of each step. More finds no better anchors on real sets; much less misses by over 0.02 points of IoU.
_SWAP_BINS, _SWAP_STARTS, _SWAP_BINS_PER_ANCHOR = 300, 16, 4
_BREEDING_BINS, _GENERATIONS, _CHILDREN, _PARENTS = 2000, 5, 20, 8
_POLISH_BINS, _POLISHED = 5000, 6
_ROUGH_BINS, _ROUGH_STARTS, _ROUGH_STEP = 120, 4, 0.05
_ITERATIONS = 16  # of each climb

# Distances, as shares of the *spread*: about the log distance from a box to its anchor. So they suit tight and
# scattered sets alike.
_CLIMBING_STEP, _POLISHING_STEP, _FINAL_STEP = 0.15, 0.04, 0.013  # each climb's first step
_SAME_SET = 0.08  # sets whose anchors are all this near are one result
_MUTATION = 0.45  # the most by which a child's anchors are shaken: enough to leave a parent's peak
_LEAST_SPREAD = 1e-4
_SIDE_RANGE = (1e-15, 1e15)  # areas must fit in float32


def fit_anchors(
    wh: ArrayLike, k: int = 9, *, seed: int = 0, objective: str = "iou", sample_weight: ArrayLike | None = None
) -> Floats:
    """(N, 2) widths and heights → the (k, 2) anchors, by area, that maximise the mean best IoU.

    With objective="ratio" they maximise YOLOv5's fitness. The result depends on the seed, not on the boxes' order.
    """
    shapes = as_rows(wh, 2, "wh").T
    if not ((shapes > _SIDE_RANGE[0]) & (shapes < _SIDE_RANGE[1])).all():
        raise InputError("every width and height must be a positive, finite number")
    measure, seed = objective_named(objective), whole_number(seed, "seed")
    weight = None
    if sample_weight is not None:
        weight = as_numbers(sample_weight, "sample_weight").astype(np.float64)
        if weight.shape != shapes.shape[1:] or not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError("sample_weight must hold one finite, non-negative number for each box")
        shapes, weight = shapes[:, weight > 0], weight[weight > 0]
    if not shapes.size:
        raise InputError("there are no boxes to cluster")
    return fit_bins(bin_shapes(shapes, weight), k, measure, seed).T


def require_shapes(bins: Bins, k: int) -> None:
    if len(bins) < whole_number(k, "k", 1, limits.ANCHORS):
        raise InputError(f"there are only {len(bins)} distinct box shapes, fewer than k = {k}; lower k or add boxes")


def fit_bins(bins: Bins, k: int, objective: Objective, seed: int) -> Shapes:
    """The best (2, k) anchors found, by area."""
    require_shapes(bins, k)
    random = np.random.default_rng(seed)
    polishing = bins.coarsened(_POLISH_BINS)
    breeding = polishing.coarsened(_BREEDING_BINS)
    coarse = breeding.coarsened(max(_SWAP_BINS, _SWAP_BINS_PER_ANCHOR * k))
    sets = coarse.logs[:, swap(coarse, objective, seed_anchors(coarse, objective, k, _SWAP_STARTS, random))]

    measure = measure_on(breeding, objective)
    spread = max(1 - float(measure(sets)[0].max()), _LEAST_SPREAD)
    sets, scores = ascend(measure, sets, _CLIMBING_STEP * spread, _ITERATIONS)
    for _ in range(_GENERATIONS):
        sets, scores = _best_distinct(sets, scores, _PARENTS, spread)
        children, child_scores = ascend(
            measure, _breed(sets, breeding, spread, random), _CLIMBING_STEP * spread, _ITERATIONS
        )
        sets, scores = np.concatenate([sets, children], axis=1), np.append(scores, child_scores)

    for finer, kept, step in ((polishing, _POLISHED, _POLISHING_STEP), (bins, 1, _FINAL_STEP)):
        sets, _ = _best_distinct(sets, scores, kept, spread)
        sets, scores = ascend(measure_on(finer, objective), sets, step * spread, _ITERATIONS)
    return by_area(_without_idle(np.exp(sets[:, 0]), bins, objective))


def fit_roughly(bins: Bins, k: int, objective: Objective, seed: int) -> Shapes:
    """`fit_bins` with one climb and no breeding: a twentieth of the time, for about 0.1 points less."""
    coarse = bins.coarsened(max(_ROUGH_BINS, _SWAP_BINS_PER_ANCHOR * k))
    starts = seed_anchors(coarse, objective, k, _ROUGH_STARTS, np.random.default_rng(seed))
    sets, _ = ascend(
        measure_on(bins, objective), coarse.logs[:, swap(coarse, objective, starts)], _ROUGH_STEP, _ITERATIONS
    )
    return by_area(np.exp(sets[:, 0]))


def by_area(anchors: Shapes) -> Shapes:
    return anchors[:, np.lexsort((anchors[0], anchors[0] * anchors[1]))]


def _best_distinct(sets: Floats, scores: Floats, count: int, spread: float) -> tuple[Floats, Floats]:
    """The best sets, less near copies of a better one."""
    order = np.argsort(-scores, kind="stable")
    sets = sets[:, order]
    between_anchors = np.abs(sets[:, :, None, :, None] - sets[:, None, :, None, :]).max(axis=0)  # (S, S, k, k)
    between_sets = between_anchors.min(axis=3).max(axis=2)  # how far one set's farthest anchor is from the other's
    copies_a_better_set = np.tril(between_sets < _SAME_SET * spread, -1).any(axis=1)
    kept = np.flatnonzero(~copies_a_better_set)[:count]
    return sets[:, kept], scores[order[kept]]


def _breed(parents: Floats, bins: Bins, spread: float, random: np.random.Generator) -> Floats:
    """New starts: one parent's small anchors with another's large ones, shaken; a third move one anchor far."""
    _, count, k = parents.shape
    parents = np.take_along_axis(parents, parents.sum(axis=0).argsort(axis=1, kind="stable")[None], axis=2)
    elite = parents[:, random.integers(min(count, _PARENTS // 2), size=_CHILDREN)]
    other = parents[:, random.integers(count, size=_CHILDREN)]
    is_small = np.arange(k) < random.integers(k + 1, size=(_CHILDREN, 1))
    elite_gives_large = random.random((_CHILDREN, 1)) < 0.5
    children = np.where(is_small != elite_gives_large, elite, other)
    children += random.normal(0, _MUTATION * spread, children.shape) * random.random((_CHILDREN, 1))
    movers = np.arange(_CHILDREN // 3)
    places = random.choice(len(bins), len(movers), p=bins.weight / bins.weight.sum())
    children[:, movers, random.integers(k, size=len(movers))] = bins.logs[:, places]
    return children


def _without_idle(anchors: Shapes, bins: Bins, objective: Objective) -> Shapes:
    """Move each anchor that is no box's best onto the shape that is served worst."""
    shapes, k = bins.shapes, anchors.shape[1]
    for _ in range(k):
        owner, _ = best_anchors(shapes, anchors, objective.similarity)
        idle = np.flatnonzero(np.bincount(owner, minlength=k) == 0)
        if not len(idle):
            break
        anchors[:, idle[0]] = shapes[:, best_anchors(shapes, anchors, side_ratio)[1].argmin()]
    return anchors
