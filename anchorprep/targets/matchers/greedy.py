"""One-to-one matching: take the highest IoU left, retire its box and its slot, and repeat.

TinySSD matches in this way, and so does the rescue that gives lost boxes a free slot.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep.arguments import fraction
from anchorprep.arrays import Floats, Indices, contains, offsets_of, run_heads, stable_order
from anchorprep.boxes import box_iou
from anchorprep.targets.coders import Coder
from anchorprep.targets.matchers.pairs import NO_PAIRS, Boxes, Candidates, Match, Matcher, Pairs, best_ties

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


# Fractions of a box's best IoU down to which its slots are listed, each tried only where the last fell short.
_DEPTHS = (0.9, 0.6, 0.3, 0.0)
_ABOVE_ANY_IOU = np.float32(2)
_MANY_PAIRS = 100  # for each box
_SORTED_AT_ONCE = 1 << 18  # pairs

RESCUE_IOU = 0.2  # about where YOLOv4 stops training an anchor
_ROUNDING_MARGIN = 0.999  # a candidate's `best` may fall short of its true best by rounding


def greedy(box: Indices, key: Indices, iou: Floats) -> Indices:
    """The rows that the matching takes, of pairs in order of box. Ties go to the lowest key, then the lowest box.

    This is Gale and Shapley's deferred acceptance: every box without a slot asks for its next choice at once, and
    each slot keeps its best offer. As boxes and slots rank pairs alike, it settles on the greedy result.
    """
    by_key = stable_order(key)
    bits = iou[by_key].view(f"i{iou.itemsize}")  # read as integers, positive floats keep their order
    by_iou = stable_order(bits.max(initial=0) - bits)
    row_of_rank = by_key[by_iou]
    # From here on, a pair is known by its rank, 0 being the best.
    box_of, slot_of = box[row_of_rank], (run_heads(key[by_key]).cumsum() - 1)[by_iou]
    choices, first_choice = stable_order(box_of), offsets_of(np.bincount(box_of))
    next_choice, end_of_choices = first_choice[:-1].copy(), first_choice[1:]

    vacant = len(box_of)  # ranks below every offer
    held = np.full(len(box_of), vacant)  # each slot's best offer so far
    asking = np.arange(len(next_choice))
    while len(asking := asking[next_choice[asking] < end_of_choices[asking]]):
        offer = choices[next_choice[asking]]
        next_choice[asking] += 1
        slot = slot_of[offer]
        held_before = held[slot]
        np.minimum.at(held, slot, offer)
        turned_away = np.where(held[slot] == offer, held_before, offer)
        asking = box_of[turned_away[turned_away != vacant]]
    taken: Indices = row_of_rank[held[held != vacant]]
    return taken


def match_one_to_one(candidates: Candidates, image: Indices, floor: float) -> Pairs:
    """The greedy matching over all pairs whose IoU reaches the floor, listing as few of them as it can.

    A box that wins a listed slot would never have come to its unlisted, worse ones. So an image is settled once
    each of its boxes has a slot or has had all its pairs listed. `image` is (N,) any ascending label of each box's.
    """
    depth = np.full(len(image), len(_DEPTHS) - 1 if candidates.are_few else 0)
    is_unsettled = np.ones(len(image), bool)
    settled = [NO_PAIRS]
    while is_unsettled.any():
        floors = np.maximum(np.take(_DEPTHS, depth) * candidates.best, floor).astype(np.float32)
        pairs = candidates.above(np.where(is_unsettled, floors, _ABOVE_ANY_IOU))
        taken = _greedy_among(pairs, len(image))
        wants_more = is_unsettled & (floors > np.float32(floor))
        wants_more[taken.box] = False
        depth += wants_more
        is_unsettled = contains(image[wants_more], image)
        settled.append(taken.where(~is_unsettled[taken.box]))
    return Pairs.join(settled)


def _greedy_among(pairs: Pairs, boxes: int) -> Pairs:
    """The greedy matching, sorting as few pairs as it can.

    A small box within large anchors has thousands of near-equal pairs. It is offered its very best first, and the
    others only if it wins none of those.
    """
    if len(pairs.box) <= _MANY_PAIRS * boxes:
        return _best_first(pairs)
    is_offered = np.zeros(len(pairs.box), bool)
    is_offered[best_ties(pairs)] = True
    while True:
        taken = _best_first(pairs.where(is_offered))
        is_wanted = np.bincount(taken.box, minlength=boxes).take(pairs.box) == 0
        if not (is_wanted & ~is_offered).any():
            return taken
        is_offered |= is_wanted


def _best_first(pairs: Pairs) -> Pairs:
    """The greedy matching, in rounds. What the best pairs take rules out many of the rest before they are sorted."""
    rounds = []
    while len(pairs.box) > _SORTED_AT_ONCE:
        count = max(_SORTED_AT_ONCE, len(pairs.box) // 8)
        best = pairs.where(pairs.iou >= np.partition(pairs.iou, -count)[-count])
        rounds.append(taken := best.take(greedy(best.box, best.key, best.iou)))
        pairs = pairs.where(~np.isin(pairs.box, taken.box) & ~np.isin(pairs.key, taken.key))
    return Pairs.join([*rounds, pairs.take(greedy(pairs.box, pairs.key, pairs.iou))])


def match_anchors(anchors: ArrayLike, boxes: ArrayLike, threshold: float = 0.5) -> Indices:
    """(A, 4) anchors and (N, 4) boxes as xyxy → (A,) each anchor's box, or −1.

    Each anchor takes its best box if that IoU reaches the threshold; then the greedy one-to-one matching
    gives every box an anchor. It takes any anchors, so it builds their whole IoU matrix.
    """
    iou, threshold = box_iou(anchors, boxes), fraction(threshold, "threshold")
    if not iou.size:
        return np.full(len(iou), -1)
    matched = np.where(iou.max(axis=1) >= threshold, iou.argmax(axis=1), -1)
    choices = min(iou.shape)  # the other boxes can take at most N − 1 of a box's anchors
    box, anchor = (iou >= np.partition(iou, -choices, axis=0)[-choices]).T.nonzero()
    taken = greedy(box, anchor, iou[anchor, box])
    matched[anchor[taken]] = box[taken]
    return matched


def rescue(boxes: Boxes, match: Match, matcher: Matcher, coder: Coder, floor: float) -> Pairs:
    """One slot each for as many as can have one: neither positive nor ignored, and within the coder's range."""
    rows = (np.bincount(match.positives.box, minlength=boxes.total) == 0).nonzero()[0]
    if not len(rows):
        return NO_PAIRS
    lost = boxes.take(rows)
    candidates = matcher.candidates(lost)
    if candidates.best.max() < _ROUNDING_MARGIN * floor:
        return NO_PAIRS
    occupied = np.sort(np.append(match.positives.key, match.ignored))

    def free_pairs(floors: Floats) -> Pairs:
        pairs = candidates.above(floors)
        is_reachable = coder.can_express(lost.corners.take(pairs.box, axis=1), pairs.strips)
        return pairs.where(is_reachable & ~contains(occupied, pairs.key))

    rescued = match_one_to_one(candidates._replace(above=free_pairs), lost.first_key, floor)
    return rescued._replace(box=rows[rescued.box])


def rescue_floor(rescue: bool | None, rescue_iou: float | None) -> float | None:
    """The least IoU of a rescue, or None for no rescue. Giving a floor asks for it, unless `rescue` is False."""
    floor = RESCUE_IOU if rescue_iou is None else fraction(rescue_iou, "rescue_iou")
    is_wanted = rescue_iou is not None if rescue is None else rescue
    return floor if is_wanted else None
