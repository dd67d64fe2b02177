"""The optimiser's two moves: swaps find the right neighbourhoods, and an ascent climbs within them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from anchorprep.arrays import Floats, Indices, Shapes
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.objectives import Objective

# The ascent is Rprop (Riedmiller and Braun 1993): each step follows only its slope's sign, and grows until that
# flips. It settles on the kinks where an anchor's side equals a box's, which is where these objectives peak.
_GROW, _SHRINK = 1.25, 0.5
_LONGEST_STEP = 0.25  # in log length
_TEMPORARY_BYTES = 8 << 20  # more than one step of a climb needs
_LEAST_GAIN = 1e-6  # a swap that gains less only trades rounding errors

# S sets of log anchors (2, S, k) → their scores (S,) and slopes (2, S, k)
Measure = Callable[[Floats], tuple[Floats, Floats]]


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
    np.empty(_TEMPORARY_BYTES, np.uint8)  # once it has freed such a block, glibc keeps each step's pages for the next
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
