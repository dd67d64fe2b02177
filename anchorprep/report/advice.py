"""A check's verdict in words, for the terminal, Markdown and the HTML page alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from anchorprep.fitting.review import Score
from anchorprep.names import printable
from anchorprep.report.tables import detector_text, reasons
from anchorprep.scoring.verdict import loses_many, overlaps_poorly


class Advice(NamedTuple):
    headline: str
    details: list[str]


def advice(score: Score, escape: Callable[[str], str] = str) -> Advice:
    """`escape` is applied to the sentences that hold users' text."""
    differences = [escape(printable(f"The splits differ: {difference}.")) for difference in score.val_differences]
    failures = [f"Failed {failure}." for failure in score.failed]
    return Advice(_headline(score), [*failures, *differences, *_details(score)])


def _headline(score: Score) -> str:
    if score.verdict == "fail":
        return "A gate failed"
    if score.verdict == "refit":
        return "Refit these anchors, with anchorprep kmeans"
    if loses_many(score):
        return f"{score.lost / score.trained:.1%} of the boxes get no target"
    if overlaps_poorly(score):
        return "The boxes overlap their anchors poorly"
    if score.val_differences:
        return "The validation set differs from the training set"
    return "These anchors suit the data" if score.refit else "Nearly every box gets a target"


def _details(score: Score) -> Iterator[str]:
    yield f"Scored at {detector_text(score)}."
    if score.refit is None:
        yield f"No refit: {score.no_refit_reason}."
    elif score.refit.kept:
        yield f"anchorprep kmeans would keep these anchors: {score.refit.kept_reason}."
    else:
        yield f"A refit raises suitability from {100 * score.suitability:.1f} to {100 * score.refit.suitability:.1f}."

    rescued = f" Rescued: {score.rescued:,}." if score.rescued else ""
    lost = f" Left without a target: {reasons(score.lost_reasons)}." if score.lost else ""
    yield f"The trainer assigns {score.assigned:,} of {score.trained:,} boxes.{rescued}{lost}"
    for unused in score.unused_anchors:
        width, height = unused.anchor
        yield (
            f"Anchor {unused.index} ({width:g} × {height:g}) is in no mask, which costs the {unused.boxes:,} boxes "
            "that prefer it their targets."
        )
    if score.placed_iou is not None:
        yield (
            f"Where the anchors lie, a box's best IoU is {score.placed_iou:.1%} on average, and {score.matched:.1%} of "
            "the boxes meet the matcher's threshold."
        )
    if overlaps_poorly(score) and score.verdict != "refit":
        yield "A larger input, or a finer level, would bring anchors nearer to small boxes."
    if score.skipped:
        yield f"Left out while reading: {reasons(score.skipped)}."
