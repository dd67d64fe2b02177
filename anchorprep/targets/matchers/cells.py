"""The YOLO matchers: a box's centre picks the cell, and its shape picks the anchors."""

import numpy as np

from anchorprep.arrays import Floats, Indices, Mask
from anchorprep.boxes import shape_iou, sides_of
from anchorprep.detector.config import BestShape, SideRatio
from anchorprep.detector.layouts import Yolo
from anchorprep.targets.matchers.pairs import Appraisal, Boxes, Candidates, Match, Matcher, Pairs, winners
from anchorprep.targets.priors import Priors
from anchorprep.targets.result import Reason


class _CellMatcher(Matcher):
    def __init__(self, priors: Priors) -> None:
        self._priors = priors
        self._stride = np.array(priors.layout.config.strides, np.float64)[priors.level]  # (K,)

    def candidates(self, boxes: Boxes) -> Candidates:
        iou = self._shape_iou(boxes)

        def above(floor: Floats) -> Pairs:
            return self._in_own_cell(boxes, iou, *((iou >= floor[:, None]) & (iou > 0)).nonzero())

        return Candidates(iou.max(axis=1), above, are_few=True)

    def _shape_iou(self, boxes: Boxes) -> Floats:
        """(N, K), stored anchor by anchor, which makes NumPy's inner loops long."""
        return shape_iou(sides_of(boxes.corners)[:, None], self._priors.sides[:, :, None]).T

    def _centres_in_cells(self, boxes: Boxes, box: Indices, shape: Indices) -> Floats:
        """(2, P) on the level of each pair's shape."""
        centres = np.add(boxes.corners[:2], boxes.corners[2:], dtype=np.float64) / 2
        in_cells: Floats = centres.take(box, axis=1) / self._stride[shape]
        return in_cells

    def _in_own_cell(self, boxes: Boxes, iou: Floats, box: Indices, shape: Indices) -> Pairs:
        plane = boxes.first_plane[box] + shape
        last_cell = self._priors.cells.take(plane, axis=1) - 1  # for a centre on the far edge
        cell = np.minimum(self._centres_in_cells(boxes, box, shape).astype(np.int64), last_cell)
        return Pairs.of(self._priors, boxes, box, self._priors.strips_at(plane, cell), iou[box, shape])


class BestShapeMatcher(_CellMatcher):
    """YOLOv2 to v4: the anchor with the best shape IoU."""

    no_claim = Reason.ANCHOR_IN_NO_MASK
    boxes_at_once = 8192  # a box makes few pairs

    def __init__(self, rule: BestShape, priors: Priors) -> None:
        super().__init__(priors)
        self._also_above = rule.also_above
        layout = Yolo(priors.layout.config)
        # With masks, a box chooses among all the listed anchors, and each is the shape of any number of levels.
        self._has_masks = bool(layout.config.anchors)
        self._listed = np.array(layout.listed, np.float32).T  # (2, P)
        self._listed_as = np.concatenate(layout.masks)  # (K,) each shape's position in that list

    def appraise(self, boxes: Boxes) -> Appraisal:
        is_matched = np.ones(boxes.total, bool)
        if self._has_masks:
            is_matched = np.bincount(self._chosen(boxes, self._shape_iou(boxes))[0], minlength=boxes.total) > 0
        return Appraisal(0, is_matched, is_matched)

    def match(self, boxes: Boxes) -> Match:
        iou = self._shape_iou(boxes)
        pairs = self._in_own_cell(boxes, iou, *self._chosen(boxes, iou))
        if self._also_above is not None:
            return Match(pairs)  # boxes share slots
        return Match(pairs.take(winners(pairs.key, pairs.box.take)))  # the last box keeps a contested slot

    def _chosen(self, boxes: Boxes, iou: Floats) -> tuple[Indices, Indices]:
        """Each box beside each shape that it picks. `iou` is that with the levels' shapes."""
        if not self._has_masks and self._also_above is None:
            return np.arange(boxes.total), iou.argmax(axis=1)
        listed_iou = shape_iou(sides_of(boxes.corners)[:, None], self._listed[:, :, None]).T if self._has_masks else iou
        is_chosen = listed_iou.argmax(axis=1)[:, None] == self._listed_as
        if self._also_above is not None:
            is_chosen |= iou > self._also_above
        box, shape = is_chosen.nonzero()
        return box, shape


class SideRatioMatcher(_CellMatcher):
    """YOLOv5: every anchor whose sides are within a factor of the box's, in its own cell and two neighbours."""

    no_claim = Reason.NO_ANCHOR_WITHIN_LIMIT

    def __init__(self, rule: SideRatio, priors: Priors) -> None:
        super().__init__(priors)
        self._limit = rule.limit

    def appraise(self, boxes: Boxes) -> Appraisal:
        is_matched = np.asarray(self._within_limit(boxes).any(axis=0))
        return Appraisal(0, is_matched, is_matched)

    def match(self, boxes: Boxes) -> Match:
        box, shape = self._within_limit(boxes).T.nonzero()
        own = self._in_own_cell(boxes, self._shape_iou(boxes), box, shape)

        # On each axis, the neighbour on the centre's side of the cell, unless that is off the grid
        centre = self._centres_in_cells(boxes, box, shape)
        within_cell = centre - self._priors.strip_cell.take(own.strips)
        cells = self._priors.cells.take(boxes.first_plane[box] + shape, axis=1)
        goes_forward, goes_back = (within_cell > 0.5) & (cells - centre > 1), (within_cell < 0.5) & (centre > 1)
        parts = [own]
        for axis, step in enumerate(goes_forward.astype(np.int64) - goes_back):
            rows = step.nonzero()[0]
            strips = own.strips.take(rows, axis=1)
            strips[axis] += step[rows]
            parts.append(Pairs.of(self._priors, boxes, box[rows], strips, own.iou[rows]))
        return Match(Pairs.join(parts))

    def _within_limit(self, boxes: Boxes) -> Mask:
        """(K, N)"""
        ratio = sides_of(boxes.corners)[:, None] / self._priors.sides[:, :, None]
        is_within: Mask = np.maximum(ratio, 1 / ratio).max(axis=0) < self._limit
        return is_within
