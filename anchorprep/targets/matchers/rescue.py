"""The pass that all detectors share: give boxes left without a target a free slot."""

import numpy as np

from anchorprep.arguments import fraction
from anchorprep.arrays import Floats, contains
from anchorprep.targets.coders import Coder
from anchorprep.targets.matchers.greedy import match_one_to_one
from anchorprep.targets.matchers.pairs import NO_PAIRS, Boxes, Match, Matcher, Pairs

RESCUE_IOU = 0.2  # about where YOLOv4 stops training an anchor
_ROUNDING_MARGIN = 0.999  # a candidate's `best` may fall short of its true best by rounding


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
