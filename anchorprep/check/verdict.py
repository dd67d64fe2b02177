"""`check`'s answer, as one word and its reason; and the gates that fail a CI job."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from anchorprep.annotations import NOT_SELECTED
from anchorprep.check.figures import Figures
from anchorprep.targets.outcome import Assignment

Verdict = Literal["good", "refit", "warn", "fail"]

_FEW_LOST = 0.01  # a smaller share of boxes without a target is not worth acting on
_LEAST_CLASS_RECALL = 0.5  # under this, a class is hardly learnt, however few of all the boxes it has
_LEAST_PLACED_IOU = 0.4  # under this, the usual box is one that RetinaNet would call background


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


def loses_many(found: Figures) -> bool:
    return found.lost > _FEW_LOST * found.trained


def overlaps_poorly(found: Figures) -> bool:
    """Forced matches give such boxes a target, so recall does not show it."""
    return found.placed_iou is not None and found.placed_iou < _LEAST_PLACED_IOU


def warnings_about(found: Figures, gates: Gates) -> Iterator[str]:
    """A gate says how much loss the user accepts, so what passes it is no warning."""
    worst = min(found.by_class, key=lambda group: group.recall)
    if loses_many(found) and gates.min_recall is None:
        yield f"{found.lost / found.trained:.1%} of the boxes get no target"
    if (dropped := sum(found.would_drop.values())) > _FEW_LOST * found.trained and gates.min_recall is None:
        yield f"the trainer's own loader would drop {dropped / found.trained:.1%} of the boxes"
    if worst.recall < _LEAST_CLASS_RECALL:
        yield f"only {worst.recall:.1%} of the boxes of {worst.name!r} get a target"
    if overlaps_poorly(found):
        yield f"the boxes overlap their anchors poorly, with a placed IoU of {found.placed_iou:.1%}"


def verdict(failures: list[str], refit: str | None, warnings: list[str], otherwise: str) -> tuple[Verdict, str]:
    """The first that applies."""
    if failures:
        return "fail", failures[0]
    if refit:
        return "refit", refit
    return ("warn", warnings[0]) if warnings else ("good", otherwise)
