"""The ATSS matcher: each box's nearest slots, above the mean plus the deviation of their IoUs."""

import numpy as np

from anchorprep.arrays import Array
from anchorprep.boxes import corner_iou
from anchorprep.config.model import Adaptive
from anchorprep.targets.pairs import Boxes, Candidates, Match, Matcher, Pairs, best_per_slot
from anchorprep.targets.priors import Priors
from anchorprep.targets.windows import Windows

_MARGIN = 0.01  # px by which a slot's centre must be inside the box


class AdaptiveMatcher(Matcher):
    def __init__(self, rule: Adaptive, priors: Priors) -> None:
        self.priors, self._nearest, self._windows = priors, rule.nearest, Windows(priors)
        # The cell in the i-th nearest column and j-th nearest row has i · j − 1 cells at least as near.
        order = np.arange(1, rule.nearest + 1)
        self._column_rank, self._row_rank = (order[:, None] * order <= rule.nearest).nonzero()
        # (K · nearest,) a small grid has fewer cells than that to offer
        self._offered = np.flatnonzero(order <= priors.cells.prod(axis=0)[:, None])

    def candidates(self, boxes: Boxes) -> Candidates:
        overlapping = self._windows.candidates(boxes.corners)
        return overlapping._replace(above=lambda floor: self._centred(overlapping.above(floor), boxes))

    def match(self, boxes: Boxes) -> Match:
        shape, column, row = self._nearest_cells(boxes)
        iou = corner_iou(boxes.corners[:, :, None], self.priors.corners_at(shape, column, row))
        threshold = iou.mean(axis=1, dtype=np.float64).astype(np.float32)
        if len(shape) > 1:
            threshold += iou.std(axis=1, dtype=np.float64, ddof=1).astype(np.float32)
        box, rank = chosen = (iou >= threshold[:, None]).nonzero()
        pairs = Pairs(box, self.priors.slot_at(shape[rank], column[chosen], row[chosen]), iou[chosen])
        return Match(best_per_slot(self._centred(pairs, boxes), boxes))

    def _nearest_cells(self, boxes: Boxes) -> tuple[Array, Array, Array]:
        """Shapes (C,), and columns and rows (N, C), of the nearest cells of all levels."""
        priors, count = self.priors, self._nearest
        step, cells = priors.step[:, None, :, None], priors.cells[:, None, :, None]
        centre = (boxes.corners[:2] + boxes.corners[2:])[:, :, None, None] / 2
        position = (centre - priors.origin[:, None, :, None]) / step  # (2, N, K, 1) in cells

        # On each axis, walk outwards from the nearest cell: to both sides in turn, then along what is left.
        nearest = np.minimum(np.maximum(np.rint(position), 0), cells - 1)
        side, turn = np.where(position < nearest, -1, 1), np.arange(count)
        cell = nearest + side * np.where(turn % 2, (turn + 1) // 2, -(turn // 2))
        room_below, room_above = nearest, cells - 1 - nearest
        one_sided = turn > 2 * np.minimum(room_below, room_above)
        cell = np.where(one_sided, np.where(room_below < room_above, turn, cells - 1 - turn), cell)
        squared = np.where(turn < cells, ((cell - position) * step) ** 2, np.inf)

        distance = squared[0][..., self._column_rank] + squared[1][..., self._row_rank]
        chosen = distance.argsort(axis=2, kind="stable")[..., :count].reshape(len(distance), -1)[:, self._offered]
        shape = self._offered // count
        first = (np.arange(len(distance))[:, None] * len(priors.level) + shape) * count
        cell = cell.astype(np.int64)
        return shape, cell[0].take(first + self._column_rank[chosen]), cell[1].take(first + self._row_rank[chosen])

    def _centred(self, pairs: Pairs, boxes: Boxes) -> Pairs:
        anchors, corners = self.priors.corners.take(pairs.slot, axis=0).T, boxes.corners.take(pairs.box, axis=1)
        centre = (anchors[:2] + anchors[2:]) / 2
        margin = (_MARGIN / self.priors.unit[:, None]).astype(np.float32)
        return pairs.take((np.minimum(centre - corners[:2], corners[2:] - centre) > margin).all(axis=0))
