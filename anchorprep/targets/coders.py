"""Boxes ↔ the values that a network outputs, after its activation, at a slot.

Corners are (4, ...) in the priors' units, and values are (4, ...): tx, ty, tw, th.
"""

from abc import ABC, abstractmethod

import numpy as np

from anchorprep.arrays import Array
from anchorprep.config.model import CellCoder, Config, OffsetCoder
from anchorprep.targets.pairs import Pairs
from anchorprep.targets.priors import Priors


class Coder(ABC):
    """Both coders state a box as its shift from a slot's centre, and its size over the anchor's."""

    sigmoids: int  # how many of the four values, from the first, pass through a sigmoid

    def __init__(self, priors: Priors, shift_unit: Array | None) -> None:
        """`shift_unit` is (K,) lengths in which shifts are measured; None measures them in anchor sides."""
        level, _, _, anchor = priors.position.T
        corners, sides = priors.corners.T, priors.shapes / priors.unit[:, None]
        by_shape = np.vstack([sides if shift_unit is None else [shift_unit] * 2, sides], dtype=np.float32)
        # (6, S): each slot's centre, its unit of shift, and its anchor's sides
        self._frames = np.empty((6, priors.slots), np.float32)
        self._frames[:2] = (corners[:2] + corners[2:]) / 2
        by_shape.take(priors.shape_of(level, anchor), axis=1, out=self._frames[2:], mode="clip")

    def encode(self, corners: Array, slot: Array) -> Array:
        frame = self._frames.take(slot, axis=1)
        sides = corners[2:] - corners[:2]
        shift = ((corners[:2] - frame[:2]) + sides / 2) / frame[2:4]
        return np.concatenate(self._to_values(shift, sides / frame[4:]))

    def decode(self, values: Array, slot: Array) -> Array:
        frame = self._frames.take(slot, axis=1)
        shift, growth = self._from_values(values)
        centre, half = frame[:2] + shift * frame[2:4], growth * frame[4:] / 2
        return np.concatenate([centre - half, centre + half])

    def can_express(self, corners: Array, pairs: Pairs) -> Array:
        """Whether the activation can reach each pair's values."""
        if self.sigmoids < 4:  # a centre in its own cell always fits, and these sizes have no bound
            return np.ones(len(pairs.box), bool)
        bounded = self.encode(corners.take(pairs.box, axis=1), pairs.slot)[2:]
        return np.asarray((bounded < 1).all(axis=0))

    @abstractmethod
    def _to_values(self, shift: Array, growth: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _from_values(self, values: Array) -> tuple[Array, Array]: ...


class Cell(Coder):
    """YOLO: σ(t) within the cell, widened by scale_xy, and a log or square-root size ratio."""

    def __init__(self, rule: CellCoder, config: Config, priors: Priors) -> None:
        super().__init__(
            priors, np.array([(level.stride or 0) * level.scale_xy for level in config.levels])[priors.level]
        )
        self._log = rule.size == "log"
        self.sigmoids = 2 if self._log else 4

    def _to_values(self, shift: Array, growth: Array) -> tuple[Array, Array]:
        return np.minimum(np.maximum(shift + 0.5, 0), 1), np.log(growth) if self._log else np.sqrt(growth) / 2

    def _from_values(self, values: Array) -> tuple[Array, Array]:
        return values[:2] - 0.5, np.exp(values[2:]) if self._log else (2 * values[2:]) ** 2


class Offsets(Coder):
    """SSD, RetinaNet and ATSS: weighted shifts in anchor sides, and weighted log ratios."""

    sigmoids = 0

    def __init__(self, rule: OffsetCoder, priors: Priors) -> None:
        super().__init__(priors, None)
        self._weights, self._epsilon = np.array(rule.weights, np.float32)[:, None], rule.epsilon

    def _to_values(self, shift: Array, growth: Array) -> tuple[Array, Array]:
        return self._weights[:2] * shift, self._weights[2:] * np.log(self._epsilon + growth)

    def _from_values(self, values: Array) -> tuple[Array, Array]:
        return values[:2] / self._weights[:2], np.maximum(np.exp(values[2:] / self._weights[2:]) - self._epsilon, 0)
