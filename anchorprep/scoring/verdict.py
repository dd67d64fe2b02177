"""`check`'s answer in one word."""

from typing import Literal

from anchorprep.scoring.figures import Figures

Verdict = Literal["good", "refit", "warn", "fail"]

FEW_LOST = 0.01  # a smaller share of boxes without a target is not worth acting on
OWED_IOU = 0.4  # boxes whose mean IoU is under this are not served by the anchors


def loses_many(found: Figures) -> bool:
    return found.lost > FEW_LOST * found.trained


def overlaps_poorly(found: Figures) -> bool:
    """Forced matches give such boxes a target, so recall does not show it."""
    return found.placed_iou is not None and found.placed_iou < OWED_IOU


def verdict(found: Figures, *, gate_failed: bool, refit_helps: bool, splits_differ: bool) -> Verdict:
    if gate_failed:
        return "fail"
    if refit_helps:
        return "refit"
    return "warn" if splits_differ or loses_many(found) or overlaps_poorly(found) else "good"
