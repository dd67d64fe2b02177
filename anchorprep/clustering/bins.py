"""Merge similar shapes into weighted points, so that the search's cost stops growing with their number."""

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Array, stable_order

# Logs are held to this step. Their sums are then exact, and so the same in any order.
_LOG_STEP = 2.0**-20
# Shapes closer than this in log space (0.01%) differ by rounding alone.
_FINEST_CELL = 1e-4
_MOST_BINS = 20_000


class Bins(Struct, frozen=True):
    """Occupied cells of a grid over log width and log height, in Z order: coarser cells are runs of these."""

    code: Array  # (M,) the cell's position on the Z curve
    weight: Array  # (M,)
    log_sum: Array  # (2, M) weighted sums of log width and log height

    def __len__(self) -> int:
        return len(self.code)

    @property
    def logs(self) -> Array:
        """(2, M) mean log width and height."""
        mean: Array = (self.log_sum / self.weight).astype(np.float32)
        return mean

    @property
    def shapes(self) -> Array:
        """(2, M) mean width and height, in float64."""
        shapes: Array = np.exp(self.log_sum / self.weight)
        return shapes

    @property
    def share(self) -> Array:
        """(M,) weights that sum to 1."""
        share: Array = (self.weight / self.weight.sum()).astype(np.float32)
        return share

    def coarsened(self, limit: int) -> "Bins":
        """At most `limit` bins, finest where shapes are dense: merging costs about weight × cell area."""
        if len(self) <= limit:
            return self
        code = self.code.astype(np.int64)
        level = np.frexp(code[1:] ^ code[:-1])[1]  # of the smallest cell that holds both neighbours
        first = code[1:] >> level << level
        before = np.append(0, self.weight.cumsum())
        weight = before[code.searchsorted(first + (np.int64(1) << level))] - before[code.searchsorted(first)]
        return self._cut_at_largest(weight * 2.0 ** (0.75 * level), limit)

    def evenly_coarsened(self, limit: int) -> "Bins":
        """At most `limit` bins, without regard to density: much the quicker way."""
        return self._cut_at_largest(self.code[1:] ^ self.code[:-1], limit)

    def _cut_at_largest(self, separation: Array, limit: int) -> "Bins":
        """Merge neighbours, but for the fewer than `limit` pairs with the largest positive (M − 1,) separation."""
        threshold = np.partition(separation, -limit)[-limit] if len(self) > limit else 0
        starts = np.flatnonzero(np.append(True, separation > threshold))
        log_sum = np.stack([np.add.reduceat(side, starts, dtype=np.float64) for side in self.log_sum])
        return Bins(self.code[starts], np.add.reduceat(self.weight, starts), log_sum)


def bin_shapes(shapes: Array, weight: Array | None = None) -> Bins:
    """(2, N) positive shapes → bins; one for each distinct shape, unless there are too many."""
    if weight is not None:
        order = np.lexsort((weight, *shapes))  # sums of arbitrary weights depend on their order
        shapes, weight = shapes[:, order], weight[order]
    logs = np.log(shapes, dtype=np.float32, order="C")
    logs /= _LOG_STEP
    np.rint(logs, out=logs)
    logs *= _LOG_STEP
    low = logs.min()
    cell = max((logs.max() - low) / 0xFFFF, _FINEST_CELL)
    column, row = (_spread_bits(((side - low) / cell + 0.25).astype(np.uint32)) for side in logs)
    code = column << 1 | row
    del column, row
    order = stable_order(code)
    for values in (code, *logs):
        values[:] = values[order]
    each = Bins(code, np.broadcast_to(1.0, len(code)), logs)
    if weight is not None:
        each = Bins(code, weight[order], logs * weight[order])
    del order
    return each.evenly_coarsened(3 * _MOST_BINS).coarsened(_MOST_BINS)


def _spread_bits(values: Array) -> Array:
    """Put a zero before each of 16 bits, in place: 0b111 → 0b010101."""
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        values |= values << shift
        values &= mask
    return values
