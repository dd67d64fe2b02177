"""What matchers take and give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Array, run_heads, stable_order
from anchorprep.targets.priors import Priors

NOTHING = np.zeros(0, np.int64)


class Boxes(NamedTuple):
    """The boxes of some images, in annotation order."""

    corners: Array  # (4, N) float32 in the priors' units, each with area
    base: Array  # (N,) its image's number × slots per image: base + slot is a key, unique across images

    def take(self, rows: Array) -> "Boxes":
        return Boxes(self.corners.take(rows, axis=1), self.base[rows])


class Pairs(NamedTuple):
    """Boxes with slots of their image."""

    box: Array
    slot: Array
    iou: Array  # float32

    def take(self, rows: Array) -> "Pairs":
        rows = rows.nonzero()[0] if rows.dtype == bool else rows
        return Pairs(self.box[rows], self.slot[rows], self.iou[rows])

    def keys(self, boxes: Boxes) -> Array:
        keys: Array = boxes.base[self.box] + self.slot
        return keys

    @staticmethod
    def join(parts: Sequence["Pairs"]) -> "Pairs":
        return Pairs(*map(np.concatenate, zip(*parts)))


NO_PAIRS = Pairs(NOTHING, NOTHING, np.zeros(0, np.float32))


class Match(NamedTuple):
    positives: Pairs
    ignored: Array = NOTHING  # keys, ascending


class Candidates(NamedTuple):
    """The slots that some boxes could take, listed on demand."""

    best: Array  # (N,) about each box's highest IoU
    above: Callable[[Array], Pairs]  # (N,) floors → every pair with a positive IoU that reaches its box's floor
    are_few: bool = False  # so few that listing them all at once costs least


class Matcher(ABC):
    priors: Priors

    @abstractmethod
    def match(self, boxes: Boxes) -> Match:
        """Exactly what the original trainer assigns."""

    @abstractmethod
    def candidates(self, boxes: Boxes) -> Candidates:
        """Where this rule lets a box be rescued."""


def winners(keys: Array, rank: Array) -> Array:
    """For each key, ascending, the first row of the highest rank."""
    order = stable_order(keys)
    group = run_heads(keys[order]).cumsum()
    rank = rank[order]
    highest = np.zeros(len(keys) + 1, rank.dtype)
    np.maximum.at(highest, group, rank)
    leaders = (rank == highest[group]).nonzero()[0]
    rows: Array = order[leaders[run_heads(group[leaders])]]
    return rows


def by_iou(pairs: Pairs) -> Array:
    """A rank that prefers the highest IoU, then the first box. Positive floats order like their bits."""
    rank: Array = (pairs.iou.view(np.int32).astype(np.int64) << 31) - pairs.box
    return rank


def best_per_slot(pairs: Pairs, boxes: Boxes) -> Pairs:
    """In order of key."""
    return pairs.take(winners(pairs.keys(boxes), by_iou(pairs)))
