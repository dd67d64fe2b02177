"""List the slots that a box overlaps well, without the anchors × boxes matrix.

IoU ≥ t needs an intersection of at least t / (1 + t) · (sum of areas). For one anchor shape, the overlap on
each axis is at most that at the cell nearest the box, which leaves a small *window* of cells on the other axis.
Windows are a little wide; the IoU within them is the trainer's own float32 value.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from anchorprep import limits
from anchorprep.arrays import Counts, Floats, Indices, members, offsets_of
from anchorprep.boxes import area, iou_of, overlap, sides_of
from anchorprep.errors import InputError
from anchorprep.targets.matchers.pairs import Boxes, Candidates, Pairs
from anchorprep.targets.priors import Priors, Strips

_FLOAT32_SLACK = 2e-6  # of the largest coordinate: more than rounding can move an edge
_BOUND_MARGIN = 0.9999  # keeps a bound on the safe side of rounding
_LEAST_IOU = np.finfo(np.float32).tiny


class _Windows(NamedTuple):
    """One row for each box and shape that may overlap enough."""

    box: Indices  # (W,)
    first: Strips  # (2, W) the top left slot
    extent: Counts  # (2, W) columns and rows


class _Runs(NamedTuple):
    """The strips of all windows along one axis, laid end to end."""

    window: Indices
    box: Indices
    strip: Indices
    shared: Floats  # the length that the strip shares with the window's box
    length: Floats  # its own


class Windows:
    def __init__(self, priors: Priors) -> None:
        self._priors = priors
        self._length = priors.high - priors.low
        self._slack = np.float32(_FLOAT32_SLACK) * max(-priors.low.min(), priors.high.max())
        self._least_area = np.maximum(priors.sides - self._slack, 0).prod(axis=0)  # (K,)
        self._origin, self._step = priors.origin.astype(np.float32), priors.step.astype(np.float32)
        self._last_cell = (priors.cells - 1).astype(np.float32)

    def candidates(self, boxes: Boxes) -> Candidates:
        return Candidates(self.best_iou(boxes), partial(self.pairs_above, boxes))

    def best_iou(self, boxes: Boxes) -> Floats:
        """(N,) each box's highest IoU, but for rounding: that of the best shape at its nearest cell."""
        plane = boxes.first_plane + np.arange(len(self._least_area))[:, None]  # (K, N)
        corners = boxes.corners[:, None]
        centre = (corners[:2] + corners[2:]) / 2
        position = (centre - self._origin.take(plane, axis=1)) / self._step.take(plane, axis=1)
        strips = self._priors.strips_at(plane, self._nearest_cell(position, plane).astype(np.intp))
        low, high = self._priors.low.take(strips), self._priors.high.take(strips)
        shared_width, shared_height = overlap(corners[:2], corners[2:], low, high)
        width, height = high - low
        best: Floats = iou_of(shared_width * shared_height, area(corners), width * height).max(axis=0)
        return best

    def pairs_above(self, boxes: Boxes, floor: Floats) -> Pairs:
        """By box, every pair with a positive IoU that reaches its box's (N,) floor."""
        windows = self._windows(boxes, floor)
        columns, rows = self._runs(boxes, windows, axis=0), self._runs(boxes, windows, axis=1)

        # One entry for each row of a window with each column of the same window
        width = windows.extent[0].take(rows.window)
        row, column = members(offsets_of(windows.extent[0]).take(rows.window), width)
        intersection = columns.shared.take(column) * rows.shared.take(row)
        anchor_area = columns.length.take(column) * rows.length.take(row)
        iou = iou_of(intersection, area(boxes.corners).take(rows.box).take(row), anchor_area)

        kept = (iou >= np.maximum(floor, _LEAST_IOU).take(rows.box).take(row)).nonzero()[0]
        row, column = row.take(kept), column.take(kept)
        strips = np.empty((2, len(kept)), np.intp)
        columns.strip.take(column, out=strips[0], mode="clip")  # without a check of bounds, `out` needs no copy
        rows.strip.take(row, out=strips[1], mode="clip")
        row_key = boxes.first_key.take(rows.box) + self._priors.slot_part.take(rows.strip)
        key = row_key.take(row) + self._priors.slot_part.take(strips[0])
        return Pairs(rows.box.take(row), strips, key, iou.take(kept))

    def _windows(self, boxes: Boxes, floor: Floats) -> _Windows:
        anchor_sides, box_sides = self._priors.sides, sides_of(boxes.corners)

        # 1. The shapes that would overlap a box enough if they were centred on it
        needed = (_BOUND_MARGIN * floor / (1 + floor)) * (area(boxes.corners) + self._least_area[:, None])  # (K, N)
        centred_width, centred_height = np.minimum(box_sides[:, None], (anchor_sides + self._slack)[:, :, None])
        box, shape = np.divmod(np.flatnonzero((centred_width * centred_height >= needed).T), len(needed))
        needed, plane = needed[shape, box], boxes.first_plane.take(box) + shape
        anchor_sides, box_sides = anchor_sides.take(shape, axis=1), box_sides.take(box, axis=1)

        # 2. The most that they share on each axis, which is at the nearest cell
        step = self._step.take(plane, axis=1)
        centre = ((boxes.corners[:2] + boxes.corners[2:]) / 2).take(box, axis=1)
        position = (centre - self._origin.take(plane, axis=1)) / step  # in cells
        touching = (box_sides + anchor_sides) / 2 + 2 * self._slack  # the distance at which they stop overlapping
        distance = np.abs(position - self._nearest_cell(position, plane)) * step
        most = np.minimum(np.minimum(box_sides, anchor_sides + self._slack), touching - distance)

        # 3. So the least that they must share on the other axis, and the cells where they do
        least = needed / np.maximum(most[::-1], self._slack)
        reach = (touching + self._slack - least) / step
        first = np.maximum(np.ceil(position - reach), 0)
        extent = np.minimum(np.floor(position + reach), self._last_cell.take(plane, axis=1)) - first + 1
        kept = ((extent[0] > 0) & (extent[1] > 0) & (most[0] * most[1] >= needed)).nonzero()[0]
        first, extent = first.take(kept, axis=1).astype(np.intp), extent.take(kept, axis=1).astype(np.intp)
        if extent[0] @ extent[1] > limits.CANDIDATE_PAIRS:
            raise InputError(
                f"the boxes overlap more than the limit of {limits.CANDIDATE_PAIRS:,} slots at once; raise the "
                "matcher's thresholds or --rescue-iou, or lower the size"
            )
        return _Windows(box.take(kept), self._priors.strips_at(plane.take(kept), first), extent)

    def _nearest_cell(self, position: Floats, plane: Indices) -> Floats:
        cell: Floats = np.minimum(np.maximum(np.rint(position), 0), self._last_cell.take(plane, axis=1))
        return cell

    def _runs(self, boxes: Boxes, windows: _Windows, axis: int) -> _Runs:
        window, strip = members(windows.first[axis], windows.extent[axis])
        box = windows.box.take(window)
        box_low, box_high = boxes.corners[axis].take(box), boxes.corners[axis + 2].take(box)
        shared = overlap(box_low, box_high, self._priors.low.take(strip), self._priors.high.take(strip))
        return _Runs(window, box, strip, shared, self._length.take(strip))
