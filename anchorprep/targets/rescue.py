"""The pass that all detectors share: give boxes left without a target a free slot."""

import numpy as np

from anchorprep.arrays import Array, contains
from anchorprep.targets.coders import Coder
from anchorprep.targets.greedy import match_one_to_one
from anchorprep.targets.pairs import NO_PAIRS, Boxes, Match, Matcher, Pairs


def rescue(boxes: Boxes, match: Match, matcher: Matcher, coder: Coder, floor: float) -> Pairs:
    """One slot each for as many as can have one: neither positive nor ignored, and within the coder's range."""
    without_target = np.bincount(match.positives.box, minlength=len(boxes.base)) == 0
    if not without_target.any():
        return NO_PAIRS
    rows = without_target.nonzero()[0]
    lost = boxes.take(rows)
    candidates = matcher.candidates(lost)
    if candidates.best.max() < 0.999 * floor:
        return NO_PAIRS
    occupied = np.sort(np.append(match.positives.keys(boxes), match.ignored))

    def free(floors: Array) -> Pairs:
        pairs = candidates.above(floors)
        return pairs.take(~contains(occupied, pairs.keys(lost)) & coder.can_express(lost.corners, pairs))

    rescued = match_one_to_one(candidates._replace(above=free), lost.base, floor)
    return rescued._replace(box=rows[rescued.box])
