"""The thresholds that fail a CI job."""

from msgspec import Struct

from anchorprep.annotations import NOT_SELECTED
from anchorprep.targets.outcome import Assignment


class Gates(Struct, frozen=True):
    min_iou: float | None = None
    min_recall: float | None = None
    max_skipped: int | None = None
    fail_on_refit: bool = False

    def failures(self, found: Assignment) -> list[str]:
        skipped = sum(count for reason, count in found.skipped.items() if reason != NOT_SELECTED)
        failed = []
        if self.min_iou is not None and found.mean_iou < self.min_iou:
            failed.append(f"--min-iou: mean IoU is {found.mean_iou:.6g}, below {self.min_iou:g}")
        if self.min_recall is not None and found.recall < self.min_recall:
            failed.append(f"--min-recall: recall is {found.recall:.6g}, below {self.min_recall:g}")
        if self.max_skipped is not None and skipped > self.max_skipped:
            failed.append(f"--max-skipped: the number of skipped boxes is {skipped:,}, over {self.max_skipped:,}")
        return failed
