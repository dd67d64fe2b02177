"""Why a box gets no target, and which boxes a trainer drops before it matches any."""

from enum import IntEnum

import numpy as np

from anchorprep.arrays import Corners, Counts, Integers, Mask, owners, positions
from anchorprep.boxes import sides_of
from anchorprep.detector.config import Drop


class Reason(IntEnum):
    NONE = 0
    SLOT_TAKEN = 1
    ANCHOR_IN_NO_MASK = 2
    NO_ANCHOR_WITHIN_LIMIT = 3
    OVERLAPS_NO_ANCHOR = 4
    NO_ANCHOR_CENTRE_INSIDE = 5
    TOO_THIN = 6
    OVER_BOX_LIMIT = 7
    TOO_SMALL = 8
    TOO_OBLONG = 9
    BELOW_MIN_IOU = 10


REASON_NAMES = np.array([reason.name.lower() if reason else None for reason in Reason], object)


def reason_counts(reasons: Integers) -> dict[str, int]:
    counts = np.bincount(reasons, minlength=len(Reason)).tolist()
    return dict(sorted((name, count) for name, count in zip(REASON_NAMES, counts) if name and count))


def drop_reasons(rule: Drop, corners: Corners, counts: Counts, ignored: Mask) -> Integers:
    """(N,) a Reason for each box that the rule drops. Darknet drops random ones past its limit; here, the last go."""
    reasons = np.zeros(len(ignored), np.uint8)
    width, height = sides_of(corners.astype(np.float32))  # as shards store them
    short = np.minimum(width, height)
    if rule.max_ratio:
        reasons[np.maximum(width, height) >= rule.max_ratio * short] = Reason.TOO_OBLONG
    reasons[short < rule.min_side] = Reason.TOO_SMALL
    if rule.max_boxes and counts.max(initial=0) > rule.max_boxes:
        rows = np.flatnonzero(~ignored)
        reasons[rows[positions(np.bincount(owners(counts)[rows])) >= rule.max_boxes]] = Reason.OVER_BOX_LIMIT
    reasons[ignored] = Reason.NONE
    return reasons
