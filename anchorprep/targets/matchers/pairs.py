"""What matchers take and give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Array, Corners, Floats, Indices, Integers, Mask, members, run_heads, runs_of, stable_order
from anchorprep.targets.priors import Priors, Strips
from anchorprep.targets.result import Reason

NOTHING = np.zeros(0, np.int64)


class Boxes(NamedTuple):
    """The boxes of some images, in annotation order."""

    corners: Corners  # (4, N) float32 in the priors' units, each with area
    first_key: Indices  # (N,) of its image. Adding a slot's number gives a *key*, which is unique across images
    first_plane: Indices  # (N,) of its image's input size

    @property
    def total(self) -> int:
        return len(self.first_key)

    def take(self, rows: Indices) -> "Boxes":
        return Boxes(self.corners.take(rows, axis=1), self.first_key[rows], self.first_plane[rows])


class Pairs(NamedTuple):
    """Boxes with slots of their image."""

    box: Indices  # (P,)
    strips: Strips  # (2, P)
    key: Indices  # (P,)
    iou: Floats  # (P,) float32

    def take(self, rows: Indices) -> "Pairs":
        return Pairs(self.box.take(rows), self.strips.take(rows, axis=1), self.key.take(rows), self.iou.take(rows))

    def where(self, kept: Mask) -> "Pairs":
        return self.take(kept.nonzero()[0])

    @staticmethod
    def of(priors: Priors, boxes: Boxes, box: Indices, strips: Strips, iou: Floats) -> "Pairs":
        return Pairs(box, strips, boxes.first_key.take(box) + priors.slots_at(strips), iou)

    @staticmethod
    def join(parts: Sequence["Pairs"]) -> "Pairs":
        return Pairs(*(np.concatenate(columns, axis=-1) for columns in zip(*parts)))


NO_PAIRS = Pairs(NOTHING, np.zeros((2, 0), np.int64), NOTHING, np.zeros(0, np.float32))


class Match(NamedTuple):
    positives: Pairs
    ignored: Indices = NOTHING  # keys, ascending


class Candidates(NamedTuple):
    """The slots that some boxes could take, listed on demand."""

    best: Floats  # (N,) about each box's highest IoU
    above: Callable[[Floats], Pairs]  # (N,) floors → by box, every pair with a positive IoU that reaches its floor
    are_few: bool = False  # so few that listing them all at once costs least


class Appraisal(NamedTuple):
    """How each box fares with the anchors, whatever the other boxes do."""

    placed_iou: Floats | float  # the best with an anchor where it lies; 0 if the matcher goes by shape
    is_matched: Mask  # it meets the matcher's own threshold
    has_claim: Mask  # it would get a target if it were alone, if only a forced one


class Matcher(ABC):
    no_claim: Reason  # why a box can have no target, even alone
    boxes_at_once = 1024  # enough to spread NumPy's overhead, few enough that the pairs stay in the CPU's cache

    @abstractmethod
    def match(self, boxes: Boxes) -> Match:
        """Exactly what the original trainer assigns."""

    @abstractmethod
    def candidates(self, boxes: Boxes) -> Candidates:
        """Where this rule lets a box be rescued."""

    @abstractmethod
    def appraise(self, boxes: Boxes) -> Appraisal: ...


def winners(keys: Integers, rank_of: Callable[[Indices], Array]) -> Indices:
    """For each key, ascending, the first row of the highest rank. Only rows that share a key are ranked."""
    order = stable_order(keys)
    is_first = run_heads(keys.take(order))
    is_shared = ~is_first
    is_shared[:-1] |= is_shared[1:]
    shared = is_shared.nonzero()[0]
    if not len(shared):
        return order
    contest = is_first[shared].cumsum() - 1
    rank = rank_of(order[shared])
    highest = np.full(contest[-1] + 1, rank.min())
    np.maximum.at(highest, contest, rank)
    leaders = (rank == highest[contest]).nonzero()[0]
    is_kept = ~is_shared
    is_kept[shared[leaders[run_heads(contest[leaders])]]] = True
    return order.compress(is_kept)


def best_per_slot(pairs: Pairs) -> Indices:
    """In order of key, the row of each slot's pair with the highest IoU; of equals, that of the first box."""

    def rank_of(rows: Indices) -> Integers:
        # Read as integers, the bits of positive floats have the floats' order. The box's number goes below them.
        rank: Integers = (pairs.iou[rows].view(np.int32).astype(np.int64) << 31) - pairs.box[rows]
        return rank

    return winners(pairs.key, rank_of)


def best_ties(pairs: Pairs, below: float | np.float32 = np.inf) -> Indices:
    """The rows whose IoU is their box's highest, where that is below a limit. A box's rows must be together."""
    if not len(pairs.box):
        return NOTHING
    starts, counts = runs_of(pairs.box)
    best = np.maximum.reduceat(pairs.iou, starts)
    wanted = (best < below).nonzero()[0]
    box, rows = members(starts[wanted], counts[wanted])
    return rows.compress(pairs.iou.take(rows) == best[wanted].take(box))
