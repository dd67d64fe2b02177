"""Boxes ↔ the values that a network outputs, after its activation, at a slot.

Corners are (4, ...) in the priors' units, and values are (4, ...): tx, ty, tw, th.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from anchorprep.arrays import Corners, Floats, Mask, beside, namespace_of
from anchorprep.boxes import sides_of
from anchorprep.detector.config import CellCoder, Config, OffsetCoder
from anchorprep.targets.priors import Priors, Strips


class Coder(ABC):
    """Both coders state a box by its *shift* from a slot's centre, and its *growth*: its sides over the anchor's."""

    def __init__(self, priors: Priors, shift_units: Floats) -> None:
        """`shift_units` are (2, K) the lengths in which each shape's shifts are measured."""
        # One value for each strip
        self._anchor_centre = (priors.low + priors.high) / 2
        self._anchor_side = priors.sides[priors.strip_axis, priors.strip_shape]
        self._shift_unit = shift_units.astype(np.float32)[priors.strip_axis, priors.strip_shape]

    def encode(self, corners: Corners, strips: Strips) -> Floats:
        top_left, sides = corners[:2], sides_of(corners)
        shift = ((top_left - self._anchor_centre.take(strips)) + sides / 2) / self._shift_unit.take(strips)
        growth = sides / self._anchor_side.take(strips)
        return np.concatenate(self._to_values(shift, growth))

    def decode(self, values: Any, strips: Strips) -> Any:
        """`values` may be a tensor. They are (4, ..., n), against which the (2, ..., n) strips broadcast."""
        anchor_centre, anchor_side, shift_unit = (
            beside(values, table.take(strips)) for table in (self._anchor_centre, self._anchor_side, self._shift_unit)
        )
        shift, growth = self._from_values(values[:2], values[2:])
        centre, half_sides = anchor_centre + shift * shift_unit, growth * anchor_side / 2
        return namespace_of(values).concat([centre - half_sides, centre + half_sides])

    def can_express(self, corners: Corners, strips: Strips) -> Mask:
        """Whether the activation can reach the values of each box at its slot."""
        return np.ones(corners.shape[1], bool)

    @abstractmethod
    def _to_values(self, shift: Floats, growth: Floats) -> tuple[Floats, Floats]:
        """→ (tx, ty) and (tw, th)."""

    @abstractmethod
    def _from_values(self, txy: Any, twh: Any) -> tuple[Any, Any]:
        """→ shift and growth."""


class Cell(Coder):
    """YOLO: σ(t) within the cell, widened by scale_xy, and the log of the growth."""

    def __init__(self, priors: Priors) -> None:
        reach = np.array([(level.stride or 0) * level.scale_xy for level in priors.layout.levels])[priors.level]
        super().__init__(priors, np.stack([reach, reach]))

    def _to_values(self, shift: Floats, growth: Floats) -> tuple[Floats, Floats]:
        return np.minimum(np.maximum(shift + 0.5, 0), 1), self._size_values(growth)

    def _from_values(self, txy: Any, twh: Any) -> tuple[Any, Any]:
        return txy - 0.5, self._growth(twh)

    def _size_values(self, growth: Floats) -> Floats:
        return np.log(growth)

    def _growth(self, twh: Any) -> Any:
        return namespace_of(twh).exp(twh)


class BoundedCell(Cell):
    """YOLOv5 and darknet's new_coords: growth = (2σ)², so a box can be at most 4 times its anchor."""

    def _size_values(self, growth: Floats) -> Floats:
        return np.sqrt(growth) / 2

    def _growth(self, twh: Any) -> Any:
        return (2 * twh) ** 2

    def can_express(self, corners: Corners, strips: Strips) -> Mask:
        return np.asarray((self.encode(corners, strips)[2:] < 1).all(axis=0))


class Offsets(Coder):
    """R-CNN's deltas: weighted shifts in anchor sides, and weighted logs of the growth."""

    def __init__(self, rule: OffsetCoder, priors: Priors) -> None:
        super().__init__(priors, priors.sides)
        self._shift_weights, self._size_weights = np.array(rule.weights, np.float32).reshape(2, 2, 1)
        self._epsilon = rule.epsilon

    def _to_values(self, shift: Floats, growth: Floats) -> tuple[Floats, Floats]:
        return self._shift_weights * shift, self._size_weights * np.log(self._epsilon + growth)

    def _from_values(self, txy: Any, twh: Any) -> tuple[Any, Any]:
        xp, shape = namespace_of(twh), (2,) + (1,) * (twh.ndim - 1)
        growth = xp.exp(twh / beside(twh, self._size_weights.reshape(shape))) - self._epsilon
        return txy / beside(txy, self._shift_weights.reshape(shape)), xp.clip(growth, 0, None)


def coder_for(rule: CellCoder | OffsetCoder, priors: Priors) -> Coder:
    if isinstance(rule, OffsetCoder):
        return Offsets(rule, priors)
    return Cell(priors) if rule.size == "log" else BoundedCell(priors)


def sigmoid_count(rule: CellCoder | OffsetCoder) -> int:
    """How many of a network's four box outputs, from the first, pass through a sigmoid."""
    if isinstance(rule, OffsetCoder):
        return 0
    return 2 if rule.size == "log" else 4


def formulas(config: Config) -> dict[str, str]:
    """x, y, w and h → what tx, ty, tw and th hold, in words."""
    rule, words = config.coder, {}
    for axis, (centre, side) in enumerate([("x", "w"), ("y", "h")]):
        if isinstance(rule, OffsetCoder):
            epsilon = f"{rule.epsilon:g} + " if rule.epsilon else ""
            words[centre] = f"{rule.weights[axis]:g} · ({centre} − anchor {centre}) / anchor {side}, of the centres"
            words[side] = f"{rule.weights[axis + 2]:g} · ln({epsilon}{side} / anchor {side})"
            continue
        shift, scales = f"centre {centre} / stride − grid_{centre}", [level.scale_xy for level in config.levels]
        if max(scales) > 1:
            shift = f"({shift} − ½) / k + ½, with k = {', '.join(f'{k:g}' for k in scales)} by level"
        words[centre] = f"σ(t), after the sigmoid = {shift}"
        growth = f"{side} / anchor {side}"
        words[side] = f"ln({growth})" if rule.size == "log" else f"σ(t), after the sigmoid = √({growth}) / 2"
    return words
