"""The optimiser's two moves: swaps find the right neighbourhoods, and an ascent climbs within them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from anchorprep.arrays import Array
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.objectives import Objective

# Resilient steps: each follows only its slope's sign, growing until that flips. They settle on the kinks
# where an anchor's side equals a box's, which is where these objectives peak.
_GROW, _SHRINK, _LONGEST_STEP = 1.25, 0.5, 0.25

# S sets of log anchors (2, S, k) → their scores (S,) and slopes (2, S, k)
Measure = Callable[[Array], tuple[Array, Array]]


def seed_anchors(bins: Bins, objective: Objective, k: int, starts: int, random: np.random.Generator) -> Array:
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


def swap(bins: Bins, objective: Objective, starts: Array) -> Array:
    """Improve each row of bins by its best exchange of one anchor, until none helps. Returns the distinct results."""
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
            if totals[candidate, leaving] <= best.sum() + 1e-6:
                results.append(chosen)
                break
            chosen[leaving] = candidate
    return np.array(results or starts[:1])


def measure_on(bins: Bins, objective: Objective) -> Measure:
    return partial(_measure, np.exp(bins.logs), bins.share, objective)


def _measure(shapes: Array, share: Array, objective: Objective, logs: Array) -> tuple[Array, Array]:
    _, sets, k = logs.shape
    anchors = np.exp(logs, dtype=np.float32)
    table = objective.similarity(shapes[:, None, None], anchors[..., None])  # (S, k, M)
    # Floats of one sign order like their bits: with the anchor's number in the last bits, max finds it too.
    mask = (1 << (k - 1).bit_length()) - 1
    bits = table.view(np.int32)
    bits &= ~mask
    bits |= np.arange(k, dtype=np.int32)[:, None]
    best = bits.max(axis=1)
    owner = (best & mask) + np.arange(0, sets * k, k)[:, None]
    similarity = (best & ~mask).view(np.float32)
    slope = objective.slope(shapes[:, None], anchors.reshape(2, -1).take(owner, axis=1), similarity) * share
    by_anchor = [np.bincount(owner.ravel(), side.ravel(), sets * k) for side in slope]
    return similarity @ share, np.reshape(by_anchor, logs.shape)


def ascend(measure: Measure, start: Array, step: float, iterations: int) -> tuple[Array, Array]:
    """Climb from S starts (2, S, k) at once. Returns each one's best position and score, best first."""
    position, best = start.astype(np.float64), start.astype(np.float64)
    best_score = np.full(start.shape[1], -np.inf)
    steps, previous = np.full(start.shape, step), np.zeros(start.shape)
    for _ in range(iterations):
        score, slope = measure(position)
        np.copyto(best, position, where=(score > best_score)[:, None])
        best_score = np.maximum(best_score, score)
        direction = np.sign(slope)
        turn = direction * previous
        steps = np.minimum(steps * np.array([_SHRINK, 1, _GROW])[turn.astype(np.intp) + 1], _LONGEST_STEP)
        position += direction * steps
        previous = direction * (turn >= 0)
    order = np.argsort(-best_score, kind="stable")
    return best[:, order], best_score[order]
