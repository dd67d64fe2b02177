"""The matcher of Faster R-CNN, SSD and RetinaNet: slots above an IoU threshold, and each box's best slot anyway.

With `positive` 0.5 and `ignore` 0.4, take a box whose slots have the IoUs 0.6, 0.45 and 0.3. The first is positive,
the second ignored and the third background. Had they been 0.3, 0.2 and 0.1, the first would be *forced* positive.
Trainers differ in who gets a forced slot that another box wants too; `best_slot` names their rules.
"""

from collections.abc import Iterator

import numpy as np

from anchorprep.arrays import Counts, Floats, Indices, contains, members, offsets_of, runs_of, spans, stable_order
from anchorprep.boxes import corner_iou
from anchorprep.detector.config import Overlap
from anchorprep.targets.matchers.greedy import match_one_to_one
from anchorprep.targets.matchers.pairs import (
    Appraisal,
    Boxes,
    Candidates,
    Match,
    Matcher,
    Pairs,
    best_per_slot,
    best_ties,
    winners,
)
from anchorprep.targets.matchers.windows import Windows
from anchorprep.targets.priors import Priors
from anchorprep.targets.result import Reason

_ROWS_AT_ONCE = 1 << 18
_FEW_BOXES = 400  # for these, finding every box's best IoU costs less than a second pass for some


class OverlapMatcher(Matcher):
    def __init__(self, rule: Overlap, priors: Priors) -> None:
        self._priors, self._rule, self._windows = priors, rule, Windows(priors)
        self.no_claim = Reason.BELOW_MIN_IOU if rule.min_iou else Reason.OVERLAPS_NO_ANCHOR
        self._positive, self._min_iou = np.float32(rule.positive), np.float32(rule.min_iou)
        self._lowest = np.float32(rule.positive if rule.ignore is None else rule.ignore)  # below this is background

    def candidates(self, boxes: Boxes) -> Candidates:
        return self._windows.candidates(boxes)

    def appraise(self, boxes: Boxes) -> Appraisal:
        best = self._windows.best_iou(boxes)
        return Appraisal(best, best >= self._positive, (best > 0) & (best >= min(self._min_iou, self._positive)))

    def match(self, boxes: Boxes) -> Match:
        if self._rule.best_slot == "one_to_one":
            pairs = self._above_background(boxes)
            return self._with_forced(pairs, match_one_to_one(self.candidates(boxes), boxes.first_key, 0))
        pairs = self._with_every_best(boxes)
        if self._rule.best_slot == "all_ties":
            return self._with_all_ties(pairs, boxes)
        ties = pairs.take(best_ties(pairs))
        if self._rule.best_slot == "own_ties":
            claims = ties.where(ties.iou >= self._min_iou)
        else:
            claims = ties.take(winners(ties.box, lambda rows: -ties.key[rows]))  # each box claims its first best slot
        precedence = -claims.box if self._rule.best_slot == "first_box" else claims.box
        return self._with_forced(pairs, claims.take(winners(claims.key, precedence.take)))

    def _above_background(self, boxes: Boxes) -> Pairs:
        return self._windows.pairs_above(boxes, np.full(boxes.total, self._lowest))

    def _with_every_best(self, boxes: Boxes) -> Pairs:
        """The pairs above background, and the best of each box that has none. Each box's pairs stay together."""
        if boxes.total < _FEW_BOXES:
            return self._windows.pairs_above(boxes, np.minimum(self._windows.best_iou(boxes), self._lowest))
        pairs = self._above_background(boxes)
        has_pair = np.zeros(boxes.total, bool)
        has_pair[pairs.box] = True
        if not len(rows := (~has_pair).nonzero()[0]):
            return pairs
        others = boxes.take(rows)
        best = self._windows.pairs_above(others, self._windows.best_iou(others))
        return Pairs.join([pairs, best._replace(box=rows.take(best.box))])

    def _with_forced(self, pairs: Pairs, forced: Pairs) -> Match:
        """`forced` has each slot at most once, and overrides the thresholds' choice."""
        won = best_per_slot(pairs)
        keys, iou = pairs.key.take(won), pairs.iou.take(won)
        is_positive, is_free = iou >= self._positive, ~contains(np.sort(forced.key), keys)
        positives = Pairs.join([pairs.take(won.compress(is_positive & is_free)), forced])
        is_ignored = ~is_positive & is_free & (iou >= self._lowest)
        return Match(positives.take(stable_order(positives.key)), keys.compress(is_ignored))

    def _with_all_ties(self, pairs: Pairs, boxes: Boxes) -> Match:
        """Every slot tied for a box's best turns positive, but for the box that overlaps that slot most."""
        won = best_per_slot(pairs)
        keys, iou = pairs.key.take(won), pairs.iou.take(won)
        is_positive = iou >= self._positive
        is_positive[keys.searchsorted(pairs.key.take(best_ties(pairs, self._positive)))] = True
        positives = self._with_rivals(pairs.take(won.compress(is_positive)), boxes)
        return Match(positives, keys.compress(~is_positive & (iou >= self._lowest)))

    def _with_rivals(self, positives: Pairs, boxes: Boxes) -> Pairs:
        """Correct the owners of forced slots under the thresholds, where the windows of other boxes do not reach."""
        rows = (positives.iou < self._lowest).nonzero()[0]
        if not len(rows):
            return positives
        weak = positives.take(rows[stable_order(positives.box[rows])])
        best = Pairs.join([weak, *self._challenges(weak, boxes)])
        best = best.take(best_per_slot(best))
        box, iou = positives.box.copy(), positives.iou.copy()
        box[rows], iou[rows] = best.box, best.iou
        return positives._replace(box=box, iou=iou)

    def _challenges(self, weak: Pairs, boxes: Boxes) -> Iterator[Pairs]:
        """Pairs in which another box overlaps one of these slots at least as well. `weak` is in order of box."""
        anchors = self._priors.corners_at(weak.strips)
        starts, slot_counts = runs_of(weak.box)
        holder = weak.box[starts]

        # Only boxes that touch the hull round a holder's slots can contest them.
        hull_low = np.minimum.reduceat(anchors[:2], starts, axis=1)
        hull_high = np.maximum.reduceat(anchors[2:], starts, axis=1)
        for hull, rival in _in_the_same_columns(boxes, boxes.first_key[holder], hull_low[0], hull_high[0]):
            corners = boxes.corners.take(rival, axis=1)
            touches = (corners[:2] < hull_high.take(hull, axis=1)) & (corners[2:] > hull_low.take(hull, axis=1))
            kept = (touches[0] & touches[1] & (rival != holder[hull])).nonzero()[0]
            hull, rival = hull[kept], rival[kept]
            for contest, row in _expand(starts[hull], slot_counts[hull]):
                box = rival[contest]
                iou = corner_iou(boxes.corners.take(box, axis=1), anchors.take(row, axis=1))
                kept = (iou >= weak.iou[row]).nonzero()[0]
                challenges = weak.take(row[kept])._replace(box=box[kept], iou=iou[kept])
                yield challenges.take(best_per_slot(challenges))


def _in_the_same_columns(
    boxes: Boxes, image: Indices, left: Floats, right: Floats
) -> Iterator[tuple[Indices, Indices]]:
    """Sweep and prune: each span's number beside each box of its image that starts near enough to reach into it."""
    starts = boxes.first_key + 1j * boxes.corners[0]  # complex numbers sort by image, then by left edge
    order = starts.argsort()
    reach = (boxes.corners[2] - boxes.corners[0]).max() + 1  # 1 px to spare, for rounding
    first, end = (starts.searchsorted(image + 1j * edge, sorter=order) for edge in (left - reach, right))
    for span, place in _expand(first, end - first):
        yield span, order.take(place)


def _expand(starts: Indices, counts: Counts) -> Iterator[tuple[Indices, Indices]]:
    """Each range's number beside each of its members, in batches of bounded size."""
    for part in spans(offsets_of(counts), _ROWS_AT_ONCE):
        owner, rows = members(starts[part], counts[part])
        yield owner + part.start, rows
