"""Fit k free anchor shapes. Means and medians do not maximise IoU, so this searches on the objective itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep import limits
from anchorprep.arrays import Array
from anchorprep.boxes import as_rows, side_ratio
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.objectives import OBJECTIVES, Objective, best_anchors
from anchorprep.clustering.search import ascend, measure_on, seed_anchors, swap
from anchorprep.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_SWAP_BINS, _SWAP_STARTS = 300, 16
_BREEDING_BINS, _GENERATIONS, _CHILDREN, _PARENTS = 2000, 5, 20, 8
_POLISH_BINS, _POLISHED = 5000, 6
_ITERATIONS = 16


def fit_anchors(
    wh: ArrayLike, k: int = 9, *, seed: int = 0, objective: str = "iou", sample_weight: ArrayLike | None = None
) -> Array:
    """(N, 2) widths and heights → the (k, 2) anchors, by area, that maximise the mean best IoU.

    With objective="ratio" they maximise YOLOv5's fitness. The result depends on the seed, not on the boxes' order.
    """
    shapes = as_rows(wh, 2, "wh").T
    if not ((shapes > 1e-15) & (shapes < 1e15)).all():  # areas must fit in float32
        raise InputError("every width and height must be a positive, finite number")
    if objective not in OBJECTIVES:
        raise InputError(f"the objective must be one of {', '.join(OBJECTIVES)}, not {objective!r}")
    weight = None
    if sample_weight is not None:
        weight = np.asarray(sample_weight, np.float64)
        if weight.shape != shapes.shape[1:] or not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError("sample_weight must hold one finite, non-negative number for each box")
        shapes, weight = shapes[:, weight > 0], weight[weight > 0]
    if not shapes.size:
        raise InputError("there are no boxes to cluster")
    return fit_bins(bin_shapes(shapes, weight), k, OBJECTIVES[objective], seed).T


def require_shapes(bins: Bins, k: int) -> None:
    if not isinstance(k, int | np.integer) or not 1 <= k <= limits.ANCHORS:
        raise InputError(f"k must be a whole number from 1 to {limits.ANCHORS}, not {k}")
    if len(bins) < k:
        raise InputError(f"there are only {len(bins)} distinct box shapes, fewer than k = {k}; lower k or add boxes")


def fit_bins(bins: Bins, k: int, objective: Objective, seed: int) -> Array:
    """The best (2, k) anchors found, by area."""
    require_shapes(bins, k)
    random = np.random.default_rng(seed)
    polishing = bins.coarsened(_POLISH_BINS)
    breeding = polishing.coarsened(_BREEDING_BINS)
    coarse = breeding.coarsened(max(_SWAP_BINS, 4 * k))
    sets = coarse.logs[:, swap(coarse, objective, seed_anchors(coarse, objective, k, _SWAP_STARTS, random))]

    measure = measure_on(breeding, objective)
    reach = max(1 - float(measure(sets)[0].max()), 1e-4)  # about the log distance from a box to its anchor
    sets, scores = ascend(measure, sets, 0.15 * reach, _ITERATIONS)
    for _ in range(_GENERATIONS):
        sets, scores = _best_distinct(sets, scores, _PARENTS, reach)
        children, child_scores = ascend(measure, _breed(sets, breeding, reach, random), 0.15 * reach, _ITERATIONS)
        sets, scores = np.concatenate([sets, children], axis=1), np.append(scores, child_scores)

    for finer, kept, step in ((polishing, _POLISHED, 0.04), (bins, 1, 0.013)):
        sets, _ = _best_distinct(sets, scores, kept, reach)
        sets, scores = ascend(measure_on(finer, objective), sets, step * reach, _ITERATIONS)
    return by_area(_without_idle(np.exp(sets[:, 0]), bins, objective))


def by_area(anchors: Array) -> Array:
    return anchors[:, np.lexsort((anchors[0], anchors[0] * anchors[1]))]


def _best_distinct(sets: Array, scores: Array, count: int, reach: float) -> tuple[Array, Array]:
    """The best sets, less near copies of a better one."""
    order = np.argsort(-scores, kind="stable")
    sets = sets[:, order]
    distance = np.abs(sets[:, :, None, :, None] - sets[:, None, :, None, :]).max(axis=0).min(axis=3).max(axis=2)
    kept = np.flatnonzero(~np.tril(distance < 0.08 * reach, -1).any(axis=1))[:count]
    return sets[:, kept], scores[order[kept]]


def _breed(parents: Array, bins: Bins, reach: float, random: np.random.Generator) -> Array:
    """New starts: one parent's small anchors with another's large ones, shaken; a third move one anchor far."""
    _, count, k = parents.shape
    parents = np.take_along_axis(parents, parents.sum(axis=0).argsort(axis=1, kind="stable")[None], axis=2)
    elite = parents[:, random.integers(min(count, _PARENTS // 2), size=_CHILDREN)]
    other = parents[:, random.integers(count, size=_CHILDREN)]
    small = np.arange(k) < random.integers(k + 1, size=(_CHILDREN, 1))
    children = np.where(small ^ (random.random((_CHILDREN, 1)) < 0.5), elite, other)
    children += random.normal(0, 0.45 * reach, children.shape) * random.random((_CHILDREN, 1))
    movers = np.arange(_CHILDREN // 3)
    places = random.choice(len(bins), len(movers), p=bins.weight / bins.weight.sum())
    children[:, movers, random.integers(k, size=len(movers))] = bins.logs[:, places]
    return children


def _without_idle(anchors: Array, bins: Bins, objective: Objective) -> Array:
    """Move each anchor that is no box's best onto the shape that is served worst."""
    shapes, k = bins.shapes, anchors.shape[1]
    for _ in range(k):
        owner, _ = best_anchors(shapes, anchors, objective.similarity)
        idle = np.flatnonzero(np.bincount(owner, minlength=k) == 0)
        if not len(idle):
            break
        anchors[:, idle[0]] = shapes[:, best_anchors(shapes, anchors, side_ratio)[1].argmin()]
    return anchors
