"""One-to-one matching: take the highest IoU left, retire its box and its slot, and repeat."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anchorprep.arrays import Array, contains, offsets_of, run_heads, stable_order
from anchorprep.boxes import box_iou
from anchorprep.targets.pairs import NO_PAIRS, Candidates, Pairs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Fractions of a box's best IoU down to which its slots are listed, each tried only where the last fell short.
_DEPTHS = (0.9, 0.6, 0.3, 0.0)


def greedy(box: Array, key: Array, iou: Array) -> Array:
    """The rows that the matching takes, of pairs in order of box. Ties go to the lowest key, then the lowest box.

    Every box without a slot asks for its next choice at once, and each slot keeps its best offer. As boxes and
    slots rank pairs alike, this settles on the greedy result, and no pair is looked at twice.
    """
    by_key = stable_order(key)
    order = np.argsort(-iou[by_key], kind="stable")
    by_rank = by_key[order]
    box = box[by_rank]  # from here on, a pair is known by its rank
    slot = (run_heads(key[by_key]).cumsum() - 1)[order]  # keys, numbered from 0
    choices, bounds = stable_order(box), offsets_of(np.bincount(box))
    cursor, vacant = bounds[:-1].copy(), len(box)
    held = np.full(len(box), vacant)
    asking = np.arange(len(cursor))
    while len(asking := asking[cursor[asking] < bounds[asking + 1]]):
        offer = choices[cursor[asking]]
        cursor[asking] += 1
        wanted = slot[offer]
        before = held[wanted]
        np.minimum.at(held, wanted, offer)
        turned_away = np.where(held[wanted] == offer, before, offer)
        asking = box[turned_away[turned_away != vacant]]
    taken: Array = by_rank[held[held != vacant]]
    return taken


def match_one_to_one(candidates: Candidates, base: Array, floor: float) -> Pairs:
    """The greedy matching over all pairs whose IoU reaches the floor, listing as few of them as it can.

    A box that wins a listed slot would never have come to its unlisted, worse ones. So an image is settled once
    each of its boxes has a slot or has had all its pairs listed.
    """
    depth = np.full(len(base), len(_DEPTHS) - 1 if candidates.are_few else 0)
    unsettled = np.ones(len(base), bool)
    settled = [NO_PAIRS]
    while unsettled.any():
        floors = np.maximum(np.take(_DEPTHS, depth) * candidates.best, floor).astype(np.float32)
        pairs = candidates.above(np.where(unsettled, floors, np.float32(2)))
        taken = pairs.take(greedy(pairs.box, base[pairs.box] + pairs.slot, pairs.iou))
        wanting = unsettled & (floors > np.float32(floor))
        wanting[taken.box] = False
        depth += wanting
        unsettled = contains(base[wanting], base)
        settled.append(taken.take(~unsettled[taken.box]))
    return Pairs.join(settled)


def match_anchors(anchors: ArrayLike, boxes: ArrayLike, threshold: float = 0.5) -> Array:
    """(A, 4) anchors and (N, 4) boxes as xyxy → (A,) each anchor's box, or −1.

    Each anchor takes its best box if that IoU reaches the threshold; then the greedy one-to-one matching
    gives every box an anchor. It takes any anchors, so it builds their whole IoU matrix.
    """
    iou = box_iou(anchors, boxes)
    if not iou.size:
        return np.full(len(iou), -1)
    matched = np.where(iou.max(axis=1) >= threshold, iou.argmax(axis=1), -1)
    choices = min(iou.shape)  # the other boxes can take at most N − 1 of a box's anchors
    box, anchor = (iou >= np.partition(iou, -choices, axis=0)[-choices]).T.nonzero()
    taken = greedy(box, anchor, iou[anchor, box])
    matched[anchor[taken]] = box[taken]
    return matched
