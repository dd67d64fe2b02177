"""Merge similar shapes into weighted points, so that the search's cost stops growing with their number."""

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Floats, Integers, Shapes, stable_order

# Logs are held to this step. Their sums are then exact, and so the same in any order.
_LOG_STEP = 2.0**-20
# Shapes closer than this in log space (0.01%) differ by rounding alone.
_FINEST_CELL = 1e-4
_MOST_BINS = 20_000
_QUICKLY_MERGED_BINS = 3 * _MOST_BINS  # the careful merge starts from this many
_LAST_CELL = 0xFFFF  # a column and a row of 16 bits each make a 32-bit code
_CELL_OFFSET = 0.25  # keeps the smallest shape off a cell's border, where rounding would split its copies
# Merging a cell's shapes costs its weight times about its side to the power 1.5. A side doubles every two bits.
_COST_PER_BIT = 0.75


class Bins(Struct, frozen=True):
    """Occupied cells of a grid over log width and log height, in Z (Morton) order: coarser cells are runs of these."""

    code: Integers  # (M,) the cell's position on the Z curve
    weight: Floats  # (M,)
    log_sum: Floats  # (2, M) weighted sums of log width and log height

    def __len__(self) -> int:
        return len(self.code)

    @property
    def logs(self) -> Floats:
        """(2, M) mean log width and height."""
        mean: Floats = (self.log_sum / self.weight).astype(np.float32)
        return mean

    @property
    def shapes(self) -> Shapes:
        """(2, M) mean width and height, in float64."""
        shapes: Shapes = np.exp(self.log_sum / self.weight)
        return shapes

    @property
    def share(self) -> Floats:
        """(M,) weights that sum to 1."""
        share: Floats = (self.weight / self.weight.sum()).astype(np.float32)
        return share

    def coarsened(self, limit: int) -> "Bins":
        """At most `limit` bins, finest where shapes are dense: merging costs about weight × cell area."""
        if len(self) <= limit:
            return self
        code = self.code.astype(np.int64)
        # The smallest cell that holds two neighbours spans the codes that differ in these last bits alone.
        bits = np.frexp(code[1:] ^ code[:-1])[1]
        first_code = code[1:] >> bits << bits
        stop_code = first_code + (np.int64(1) << bits)
        weight_before = np.append(0, self.weight.cumsum())
        cell_weight = weight_before[code.searchsorted(stop_code)] - weight_before[code.searchsorted(first_code)]
        return self._cut_at_largest(cell_weight * 2.0 ** (_COST_PER_BIT * bits), limit)

    def evenly_coarsened(self, limit: int) -> "Bins":
        """At most `limit` bins, without regard to density: much the quicker way."""
        return self._cut_at_largest(self.code[1:] ^ self.code[:-1], limit)

    def _cut_at_largest(self, separation: Floats | Integers, limit: int) -> "Bins":
        """Merge neighbours, but for the fewer than `limit` pairs with the largest positive (M − 1,) separation."""
        threshold = np.partition(separation, -limit)[-limit] if len(self) > limit else 0
        starts = np.flatnonzero(np.append(True, separation > threshold))
        log_sum = np.stack([np.add.reduceat(side, starts, dtype=np.float64) for side in self.log_sum])
        return Bins(self.code[starts], np.add.reduceat(self.weight, starts), log_sum)


def bin_shapes(shapes: Shapes, weight: Floats | None = None) -> Bins:
    """(2, N) positive shapes → bins; one for each distinct shape, unless there are too many."""
    if weight is not None:
        by_value = np.lexsort((weight, *shapes))  # sums of arbitrary weights depend on their order
        shapes, weight = shapes[:, by_value], weight[by_value]
    logs = np.log(shapes, dtype=np.float32, order="C")
    logs /= _LOG_STEP
    np.rint(logs, out=logs)
    logs *= _LOG_STEP
    low = logs.min()
    cell = max((logs.max() - low) / _LAST_CELL, _FINEST_CELL)
    column, row = (_spread_bits(((side - low) / cell + _CELL_OFFSET).astype(np.uint32)) for side in logs)
    code = column << 1 | row
    del column, row
    order = stable_order(code)
    for values in (code, *logs):  # in place, to save memory
        values[:] = values[order]
    each = Bins(code, np.broadcast_to(1.0, len(code)), logs)
    if weight is not None:
        each = Bins(code, weight[order], logs * weight[order])
    del order
    return each.evenly_coarsened(_QUICKLY_MERGED_BINS).coarsened(_MOST_BINS)


def _spread_bits(values: Integers) -> Integers:
    """Put a zero before each of 16 bits, in place: 0b111 → 0b010101."""
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        values |= values << shift
        values &= mask
    return values
