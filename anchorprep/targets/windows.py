"""List the slots that a box overlaps well, without the anchors × boxes matrix.

IoU ≥ t needs an intersection of at least t / (1 + t) · (sum of areas). For one anchor shape, the overlap on
each axis is at most that at the cell nearest the box, which leaves a small window of cells on the other axis.
Windows are a little wide; the IoU within them is the trainer's own float32 value.
"""

from functools import partial

import numpy as np

from anchorprep import limits
from anchorprep.arrays import Array, owners, ranges
from anchorprep.boxes import area, iou_of, overlap
from anchorprep.errors import InputError
from anchorprep.targets.pairs import Candidates, Pairs
from anchorprep.targets.priors import Priors


class Windows:
    def __init__(self, priors: Priors) -> None:
        self._priors = priors
        self._length = priors.high - priors.low
        self._slack = np.float32(2e-6) * np.abs([priors.low, priors.high]).max()  # covers float32 rounding
        self._sides = (priors.shapes / priors.unit[:, None]).astype(np.float32)
        self._least_area = np.maximum(self._sides - self._slack, 0).prod(axis=0)

    def candidates(self, corners: Array) -> Candidates:
        """For (4, N) corners. Pairs come in order of box."""
        priors = self._priors
        centre = (corners[:2] + corners[2:])[:, :, None] / 2
        cell = np.rint((centre - priors.origin[:, None]) / priors.step[:, None]).astype(np.int64)  # (2, N, K)
        nearest = np.minimum(np.maximum(cell, 0), priors.cells[:, None] - 1) + priors.run[:, None]
        low, high = priors.low[nearest], priors.high[nearest]
        shared = overlap(corners[:2, :, None], corners[2:, :, None], low, high)
        high -= low
        best = iou_of(shared[0] * shared[1], area(corners)[:, None], high[0] * high[1]).max(axis=1)
        most = np.minimum(shared + self._slack, (corners[2:] - corners[:2])[:, :, None])
        return Candidates(best, partial(self._above, corners, most))

    def _above(self, corners: Array, most: Array, floor: Array) -> Pairs:
        """`most` is (2, N, K): the most that a box and a shape can overlap on each axis."""
        priors, box_area = self._priors, area(corners)
        needed = (0.9999 * floor / (1 + floor))[:, None] * (box_area[:, None] + self._least_area)
        pair = (most[0] * most[1] >= needed).ravel().nonzero()[0]
        box, shape = np.divmod(pair, most.shape[2])

        edges = corners.take(box, axis=1)
        least = needed.ravel()[pair] / most.reshape(2, -1).take(pair, axis=1)[::-1]
        reach = self._sides.take(shape, axis=1) / 2 - least + 2 * self._slack
        origin, step = priors.origin.take(shape, axis=1), priors.step.take(shape, axis=1)
        first = np.maximum(np.ceil((edges[:2] - reach - origin) / step), 0).astype(np.int64)
        stop = np.minimum(np.floor((edges[2:] + reach - origin) / step) + 1, priors.cells.take(shape, axis=1))
        columns, rows = np.maximum(stop.astype(np.int64) - first, 0)
        if columns @ rows > limits.CANDIDATE_PAIRS:
            raise InputError(
                f"the boxes overlap more than the limit of {limits.CANDIDATE_PAIRS:,} slots at once; raise the "
                "matcher's thresholds or --rescue-iou, or lower the size"
            )

        # One line for each row of each window, then one entry for each of its columns.
        line, row = owners(rows), ranges(first[1], rows)
        line_shape, line_box, width = shape[line], box[line], columns[line]
        y = priors.run[1][line_shape] + row
        shared_y = overlap(edges[1][line], edges[3][line], priors.low[y], priors.high[y])
        x = ranges(priors.run[0][line_shape] + first[0][line], width)
        entry_line = owners(width)
        entry_box = line_box[entry_line]
        intersection = overlap(corners[0][entry_box], corners[2][entry_box], priors.low[x], priors.high[x])
        intersection *= shared_y[entry_line]
        iou = iou_of(intersection, box_area[entry_box], self._length[x] * self._length[y][entry_line])

        kept = (iou >= np.maximum(floor, np.finfo(np.float32).tiny)[entry_box]).nonzero()[0]
        kept_line = entry_line[kept]
        slot_at_x0 = priors.slot_at(line_shape, -priors.run[0][line_shape], row)
        slot = slot_at_x0[kept_line] + x[kept] * priors.slot_step[0][line_shape][kept_line]
        return Pairs(entry_box[kept], slot, iou[kept])
