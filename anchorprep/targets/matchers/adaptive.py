"""Adaptive Training Sample Selection (ATSS; Zhang et al. 2020). For each box:

1. On every level, take the slots whose centres are nearest to the box's.
2. Make the mean plus the standard deviation of their IoUs the box's threshold.
3. Keep the slots that reach it, and whose centres lie inside the box.
4. Give a slot that several boxes keep to the one with the highest IoU.
"""

import numpy as np

from anchorprep.arrays import Floats, Indices, Mask
from anchorprep.boxes import corner_iou
from anchorprep.detector.config import Adaptive
from anchorprep.targets.matchers.pairs import Appraisal, Boxes, Candidates, Match, Matcher, Pairs, best_per_slot
from anchorprep.targets.matchers.windows import Windows
from anchorprep.targets.priors import Priors, Strips
from anchorprep.targets.result import Reason

_MARGIN = 0.01  # px by which a slot's centre must be inside the box


class AdaptiveMatcher(Matcher):
    no_claim = Reason.NO_ANCHOR_CENTRE_INSIDE

    def __init__(self, rule: Adaptive, priors: Priors) -> None:
        self._priors, self._nearest, self._windows = priors, rule.nearest, Windows(priors)
        # The cell in the i-th nearest column and j-th nearest row has i · j − 1 cells at least as near. So only
        # those with i · j ≤ `nearest` need comparing: these are their column and row ranks, (2, C), from 0.
        rank = np.arange(1, rule.nearest + 1)
        self._contenders = np.stack((rank[:, None] * rank <= rule.nearest).nonzero())

    def candidates(self, boxes: Boxes) -> Candidates:
        overlapping = self._windows.candidates(boxes)
        return overlapping._replace(above=lambda floor: self._centred_inside(overlapping.above(floor), boxes))

    def appraise(self, boxes: Boxes) -> Appraisal:
        is_selected = np.bincount(self._selected(boxes).box, minlength=boxes.total) > 0
        return Appraisal(self._windows.best_iou(boxes), is_selected, is_selected)

    def match(self, boxes: Boxes) -> Match:
        pairs = self._selected(boxes)
        return Match(pairs.take(best_per_slot(pairs)))

    def _selected(self, boxes: Boxes) -> Pairs:
        """Steps 1 to 3."""
        strips, exists = self._nearest_slots(boxes)
        iou = corner_iou(boxes.corners[:, :, None], self._priors.corners_at(strips))
        box, rank = (exists & (iou >= _mean_plus_deviation(iou, exists)[:, None])).nonzero()
        return self._centred_inside(Pairs.of(self._priors, boxes, box, strips[:, box, rank], iou[box, rank]), boxes)

    def _nearest_slots(self, boxes: Boxes) -> tuple[Strips, Mask]:
        """(2, N, L · nearest) slots, and which of them exist: a small grid has fewer cells than that to offer."""
        priors = self._priors
        plane = (boxes.first_plane[:, None] + np.arange(len(priors.level)))[..., None]  # (N, L, 1): one shape a level
        cells, step = priors.cells.take(plane, axis=1), priors.step.take(plane, axis=1)
        centre = (boxes.corners[:2] + boxes.corners[2:])[:, :, None, None] / 2
        position = (centre - priors.origin.take(plane, axis=1)) / step  # (2, N, L, 1) in cells

        cell = _cells_by_distance(position, cells, self._nearest)  # (2, N, L, nearest) columns and rows
        is_on_grid = np.arange(self._nearest) < cells
        across, down = np.where(is_on_grid, ((cell - position) * step) ** 2, np.inf)
        column_rank, row_rank = self._contenders
        squared_distance = across[..., column_rank] + down[..., row_rank]
        nearest = squared_distance.argsort(axis=2, kind="stable")[..., : self._nearest]

        chosen = np.take_along_axis(cell.astype(np.intp), self._contenders.take(nearest, axis=1), axis=3)
        strips = priors.strips_at(plane, np.minimum(np.maximum(chosen, 0), cells - 1))
        exists = np.arange(self._nearest) < cells[0] * cells[1]
        return strips.reshape(2, boxes.total, -1), exists.reshape(boxes.total, -1)

    def _centred_inside(self, pairs: Pairs, boxes: Boxes) -> Pairs:
        anchors, corners = self._priors.corners_at(pairs.strips), boxes.corners.take(pairs.box, axis=1)
        centre = (anchors[:2] + anchors[2:]) / 2
        margin = (_MARGIN / self._priors.unit[:, None]).astype(np.float32)
        inside_x, inside_y = np.minimum(centre - corners[:2], corners[2:] - centre) > margin
        return pairs.where(inside_x & inside_y)


def _cells_by_distance(position: Floats, cells: Indices, count: int) -> Floats:
    """Along one axis, the `count` cells nearest to each position. For 1.2 on a grid of 6: 1, 2, 0, 3, 4, 5."""
    turn = np.arange(count)
    nearest = np.minimum(np.maximum(np.rint(position), 0), cells - 1)
    zigzag = np.where(turn % 2, (turn + 1) // 2, -(turn // 2))  # 0, 1, −1, 2, −2, …
    on_both_sides = nearest + np.where(position < nearest, -1, 1) * zigzag

    # Once the walk has reached one end of the grid, it goes on towards the other.
    room_below, room_above = nearest, cells - 1 - nearest
    on_one_side = np.where(room_below < room_above, turn, cells - 1 - turn)
    return np.where(turn > 2 * np.minimum(room_below, room_above), on_one_side, on_both_sides)


def _mean_plus_deviation(iou: Floats, exists: Mask) -> Floats:
    """Of each row's existing values. It is the sample's standard deviation, with n − 1, as in mmdetection."""
    count = exists.sum(axis=1)
    mean = (iou * exists).sum(axis=1, dtype=np.float64) / count
    variance = ((iou - mean[:, None]) ** 2 * exists).sum(axis=1) / np.maximum(count - 1, 1)
    threshold: Floats = mean.astype(np.float32) + np.sqrt(variance).astype(np.float32)
    return threshold
