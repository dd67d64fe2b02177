"""Fit k free anchor shapes. Means and medians do not maximise IoU, so this searches on the objective itself.

1. On coarse bins, swap anchors from several k-means++ starts until no swap helps.
2. On finer bins, climb from those results, and breed the best into new starts: a genetic algorithm.
3. Polish the best few on finer bins still, and the very best on all.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from anchorprep import limits
from anchorprep.arguments import as_numbers, as_rows, whole_number
from anchorprep.arrays import Floats, Indices, Shapes
from anchorprep.boxes import best_anchors, side_ratio
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.objectives import Iou, Objective, objective_named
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

# The ascent is Rprop (Riedmiller and Braun 1993): each step follows only its slope's sign, and grows until that
# flips. It settles on the kinks where an anchor's side equals a box's, which is where these objectives peak.
_GROW, _SHRINK = 1.25, 0.5
_LONGEST_STEP = 0.25  # in log length
_LEAST_GAIN = 1e-6  # a swap that gains less only trades rounding errors

# S sets of log anchors (2, S, k) → their scores (S,) and slopes (2, S, k)
Measure = Callable[[Floats], tuple[Floats, Floats]]

_MOST_ROUNDS = 300  # mean updates under an IoU distance need not converge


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


def seed_anchors(bins: Bins, objective: Objective, k: int, starts: int, random: np.random.Generator) -> Indices:
    """(starts, k) bins, each drawn in proportion to how badly the earlier ones serve it (k-means++)."""
    shapes = np.exp(bins.logs)
    served = np.zeros((starts, len(bins)))
    chosen = np.empty((starts, k), np.intp)
    for position in range(k):
        need = (bins.weight * (1 - served)).cumsum(axis=1)
        draw = random.random((starts, 1)) * need[:, -1:]
        chosen[:, position] = (need < draw).sum(axis=1)
        served = np.maximum(served, objective.similarity(shapes[:, None], shapes[:, chosen[:, position], None]))
    return chosen


def swap(bins: Bins, objective: Objective, starts: Indices) -> Indices:
    """Improve each row of bins by its best exchange of one anchor, until none helps. Returns the distinct results.

    This is k-medoids by swaps (PAM), with all exchanges priced at once as in FastPAM (Schubert and Rousseeuw 2019).
    """
    shapes = np.exp(bins.logs)
    table = objective.similarity(shapes[:, :, None], shapes[:, None]) * bins.share  # (candidate, bin)
    scratch, every_bin = np.empty_like(table), np.arange(len(bins))
    ones = np.ones(len(bins), np.float32)
    visited: set[frozenset[int]] = set()
    results = []
    for chosen in starts.copy():
        while (state := frozenset(chosen.tolist())) not in visited:
            visited.add(state)
            served = table[chosen]
            owner, best = served.argmax(axis=0), served.max(axis=0)
            served[owner, every_bin] = 0
            owned = (owner[:, None] == np.arange(len(chosen))).astype(np.float32)
            # A candidate's total beside all anchors, less what each anchor's bins lose when it leaves.
            joined = np.maximum(table, best, out=scratch) @ ones
            np.minimum(np.maximum(table, served.max(axis=0), out=scratch), best, out=scratch)
            totals = joined[:, None] + (scratch @ owned - best @ owned)
            candidate, leaving = divmod(int(totals.argmax()), len(chosen))
            if totals[candidate, leaving] <= best.sum() + _LEAST_GAIN:
                results.append(chosen)
                break
            chosen[leaving] = candidate
    return np.array(results or starts[:1])


def measure_on(bins: Bins, objective: Objective) -> Measure:
    return partial(_measure, np.exp(bins.logs), bins.share, objective)


def _measure(shapes: Shapes, share: Floats, objective: Objective, logs: Floats) -> tuple[Floats, Floats]:
    _, sets, k = logs.shape
    anchors = np.exp(logs, dtype=np.float32)
    table = objective.similarity(shapes[:, None, None], anchors[..., None])  # (S, k, M)
    owner, similarity = _best_of_each_set(table)
    owner = owner + np.arange(0, sets * k, k)[:, None]  # numbered across all sets
    slope = objective.slope(shapes[:, None], anchors.reshape(2, -1).take(owner, axis=1), similarity) * share
    by_anchor = [np.bincount(owner.ravel(), side.ravel(), sets * k) for side in slope]
    return similarity @ share, np.reshape(by_anchor, logs.shape)


def _best_of_each_set(table: Floats) -> tuple[Indices, Floats]:
    """The argmax and the max of (S, k, M) non-negative float32 values over k, in one quick pass. Spoils the table.

    Read as integers, such floats keep their order. So each anchor's number can replace the last few bits of its
    values, which are only noise, and the largest integer then holds both the best value and its anchor.
    """
    k = table.shape[1]
    number_bits = (1 << (k - 1).bit_length()) - 1
    packed = table.view(np.int32)
    packed &= ~number_bits
    packed |= np.arange(k, dtype=np.int32)[:, None]
    best = packed.max(axis=1)
    return best & number_bits, (best & ~number_bits).view(np.float32)


def ascend(measure: Measure, start: Floats, step: float, iterations: int) -> tuple[Floats, Floats]:
    """Climb from S starts (2, S, k) at once. Returns each one's best position and score, best first."""
    position, best = start.astype(np.float64), start.astype(np.float64)
    best_score = np.full(start.shape[1], -np.inf)
    steps, previous = np.full(start.shape, step), np.zeros(start.shape)
    for _ in range(iterations):
        score, slope = measure(position)
        np.copyto(best, position, where=(score > best_score)[:, None])
        best_score = np.maximum(best_score, score)
        direction = np.sign(slope)
        turn = direction * previous  # −1 where the slope flipped, 1 where it held, 0 just after a flip
        steps = np.minimum(steps * np.array([_SHRINK, 1, _GROW])[turn.astype(np.intp) + 1], _LONGEST_STEP)
        position += direction * steps
        previous = direction * (turn >= 0)
    order = np.argsort(-best_score, kind="stable")
    return best[:, order], best_score[order]


def iou_means(bins: Bins, k: int, seed: int) -> Shapes:
    """Textbook k-means with the distance 1 − IoU: assign each box, move each anchor to its boxes' mean."""
    require_shapes(bins, k)
    shapes = bins.shapes
    anchors = shapes[:, seed_anchors(bins, Iou(), k, 1, np.random.default_rng(seed))[0]]
    for _ in range(_MOST_ROUNDS):
        owner, iou = best_anchors(shapes, anchors)
        weight = np.bincount(owner, bins.weight, k)
        if not weight.all():
            anchors[:, weight.argmin()] = shapes[:, iou.argmin()]
            continue
        previous, anchors = anchors, np.stack([np.bincount(owner, side * bins.weight, k) for side in shapes]) / weight
        if np.array_equal(previous, anchors):
            break
    return by_area(anchors)


def euclidean_means(bins: Bins, k: int, seed: int) -> Shapes:
    from sklearn.cluster import KMeans

    require_shapes(bins, k)
    points = bins.shapes.T
    return by_area(KMeans(k, n_init=10, random_state=seed).fit(points, sample_weight=bins.weight).cluster_centers_.T)


BASELINES = {"iou-mean": iou_means, "euclidean": euclidean_means}
