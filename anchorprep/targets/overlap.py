"""The SSD and RetinaNet matcher: slots above an IoU threshold, and each box's best slot whatever its IoU."""

from collections.abc import Iterator

import numpy as np

from anchorprep.arrays import Array, contains, offsets_of, owners, ranges, run_heads, spans, stable_order
from anchorprep.boxes import corner_iou
from anchorprep.config.model import Overlap
from anchorprep.targets.greedy import match_one_to_one
from anchorprep.targets.pairs import Boxes, Candidates, Match, Matcher, Pairs, best_per_slot, by_iou, winners
from anchorprep.targets.priors import Priors
from anchorprep.targets.windows import Windows

_ABOVE_ANY_IOU = 1 << 62  # as a rank
_ROWS_AT_ONCE = 1 << 18


class OverlapMatcher(Matcher):
    def __init__(self, rule: Overlap, priors: Priors) -> None:
        self.priors, self._rule, self._windows = priors, rule, Windows(priors)
        self._lowest = np.float32(rule.positive if rule.ignore is None else rule.ignore)

    def candidates(self, boxes: Boxes) -> Candidates:
        return self._windows.candidates(boxes.corners)

    def match(self, boxes: Boxes) -> Match:
        candidates = self.candidates(boxes)
        pairs = candidates.above(np.minimum(candidates.best, self._lowest))
        if self._rule.best_slot == "all_ties":
            # A box's best slots turn positive, but each for the box that overlaps it most.
            forced = _best_ties(pairs, boxes)
            won = self._with_rivals(best_per_slot(pairs, boxes), forced, boxes)
        else:
            if self._rule.best_slot == "one_to_one":
                forced = match_one_to_one(candidates, boxes.base, 0)
            else:
                forced = _best_ties(pairs, boxes)
                forced = forced.take(winners(forced.box, self.priors.slots - forced.slot))
            rank = np.append(by_iou(pairs), _ABOVE_ANY_IOU + forced.box)
            pairs = Pairs.join([pairs, forced])
            won = pairs.take(winners(pairs.keys(boxes), rank))

        keys = won.keys(boxes)
        positive = won.iou >= np.float32(self._rule.positive)
        positive[keys.searchsorted(forced.keys(boxes))] = True
        return Match(won.take(positive), keys[~positive & (won.iou >= self._lowest)])

    def _with_rivals(self, won: Pairs, forced: Pairs, boxes: Boxes) -> Pairs:
        """Correct the owners of forced slots under the thresholds, where the windows of other boxes do not reach."""
        keys = won.keys(boxes)
        rows = (won.iou < self._lowest).nonzero()[0]
        rows = rows[contains(np.sort(forced.keys(boxes)), keys[rows])]
        if not len(rows):
            return won
        weak = won.take(rows[stable_order(won.box[rows])])
        anchors = self.priors.corners.take(weak.slot, axis=0).T
        starts = run_heads(weak.box).nonzero()[0]
        counts = np.append(starts[1:], len(rows)) - starts
        # Only boxes that touch the hull of a box's slots can contest them.
        low, high = np.minimum.reduceat(anchors[:2], starts, axis=1), np.maximum.reduceat(anchors[2:], starts, axis=1)
        base = boxes.base[weak.box[starts]]
        first = boxes.base.searchsorted(base)
        contenders = [weak]
        for hull, rival in _expand(first, boxes.base.searchsorted(base, "right") - first):
            corners = boxes.corners.take(rival, axis=1)
            touches = ((corners[:2] < high.take(hull, axis=1)) & (corners[2:] > low.take(hull, axis=1))).all(axis=0)
            touches &= rival != weak.box[starts[hull]]
            hull, rival = hull[touches], rival[touches]
            for contest, row in _expand(starts[hull], counts[hull]):
                iou = corner_iou(boxes.corners.take(rival[contest], axis=1), anchors.take(row, axis=1))
                pairs = Pairs(rival[contest], weak.slot[row], iou).take(iou >= weak.iou[row])
                contenders.append(best_per_slot(pairs, boxes))
        best = best_per_slot(Pairs.join(contenders), boxes)
        won.box[rows], won.iou[rows] = best.box, best.iou
        return won


def _best_ties(pairs: Pairs, boxes: Boxes) -> Pairs:
    best = np.zeros(len(boxes.base), np.float32)
    np.maximum.at(best, pairs.box, pairs.iou)
    return pairs.take(pairs.iou == best[pairs.box])


def _expand(starts: Array, counts: Array) -> Iterator[tuple[Array, Array]]:
    """Each range's number beside each of its members, in batches of bounded size."""
    for part in spans(offsets_of(counts), _ROWS_AT_ONCE):
        yield owners(counts[part]) + part.start, ranges(starts[part], counts[part])
