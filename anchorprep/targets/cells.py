"""The YOLO matchers: a box's centre picks the cell, and its shape picks the anchors."""

import numpy as np

from anchorprep.arrays import Array
from anchorprep.boxes import shape_iou
from anchorprep.config.model import BestShape, Config, SideRatio
from anchorprep.targets.pairs import Boxes, Candidates, Match, Matcher, Pairs, winners
from anchorprep.targets.priors import Priors


class _CellMatcher(Matcher):
    def __init__(self, config: Config, priors: Priors) -> None:
        self.priors = priors
        self._shapes = priors.shapes.astype(np.float32)
        self._stride = np.array([level.stride for level in config.levels], np.float64)[priors.level]

    def candidates(self, boxes: Boxes) -> Candidates:
        iou = self._shape_iou(boxes)

        def above(floor: Array) -> Pairs:
            return self._in_own_cell(boxes, iou, *((iou >= floor[:, None]) & (iou > 0)).nonzero())

        return Candidates(iou.max(axis=1), above, are_few=True)

    def _shape_iou(self, boxes: Boxes) -> Array:
        """(N, K), stored anchor by anchor, which makes NumPy's inner loops long."""
        return shape_iou((boxes.corners[2:] - boxes.corners[:2])[:, None], self._shapes[:, :, None]).T

    def _locate(self, boxes: Boxes, box: Array, shape: Array) -> tuple[Array, Array]:
        """(2, P) centres in cells of each shape's level, and the cells that hold them."""
        centre = np.add(boxes.corners[:2], boxes.corners[2:], dtype=np.float64) / 2
        centre = centre.take(box, axis=1) / self._stride[shape]
        return centre, np.minimum(centre.astype(np.int64), self.priors.cells.take(shape, axis=1) - 1)

    def _in_own_cell(self, boxes: Boxes, iou: Array, box: Array, shape: Array) -> Pairs:
        _, cell = self._locate(boxes, box, shape)
        return Pairs(box, self.priors.slot_at(shape, *cell), iou[box, shape])


class BestShapeMatcher(_CellMatcher):
    def __init__(self, rule: BestShape, config: Config, priors: Priors) -> None:
        super().__init__(config, priors)
        self._also_above = rule.also_above

    def match(self, boxes: Boxes) -> Match:
        iou = self._shape_iou(boxes)
        box, best = np.arange(len(iou)), iou.argmax(axis=1)
        if self._also_above is None:
            pairs = self._in_own_cell(boxes, iou, box, best)
            return Match(pairs.take(winners(pairs.keys(boxes), box)))  # the last box keeps a contested slot
        matched = iou > self._also_above
        matched[box, best] = True
        return Match(self._in_own_cell(boxes, iou, *matched.nonzero()))


class SideRatioMatcher(_CellMatcher):
    def __init__(self, rule: SideRatio, config: Config, priors: Priors) -> None:
        super().__init__(config, priors)
        self._limit = rule.limit

    def match(self, boxes: Boxes) -> Match:
        ratio = (boxes.corners[2:] - boxes.corners[:2])[:, None] / self._shapes[:, :, None]
        box, shape = (np.maximum(ratio, 1 / ratio).max(axis=0) < self._limit).T.nonzero()
        centre, cell = self._locate(boxes, box, shape)
        own = Pairs(box, self.priors.slot_at(shape, *cell), self._shape_iou(boxes)[box, shape])

        # On each axis, the neighbour on the centre's side of the cell, unless that is off the grid.
        offset = centre - cell
        forward = (offset > 0.5) & (self.priors.cells.take(shape, axis=1) - centre > 1)
        jump = (forward.astype(np.int64) - ((offset < 0.5) & (centre > 1))) * self.priors.slot_step.take(shape, axis=1)
        neighbours = [own._replace(slot=own.slot + along).take(along != 0) for along in jump]
        return Match(Pairs.join([own, *neighbours]))
