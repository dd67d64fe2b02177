"""A check's verdict in words, for the terminal, Markdown and the HTML page alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from anchorprep.check.score import Score
from anchorprep.check.verdict import overlaps_poorly
from anchorprep.names import printable
from anchorprep.report.tables import detector_text, reasons


class Advice(NamedTuple):
    headline: str
    details: list[str]


def advice(score: Score, escape: Callable[[str], str] = str) -> Advice:
    """`escape` is applied to what may hold users' text."""
    remarks = [*score.failed, *(f"the splits differ: {difference}" for difference in score.val_differences)]
    if score.verdict in ("fail", "warn"):
        remarks.append(f"kmeans would {'keep' if score.refit.kept else 'change'} the anchors: {score.refit.reason}")
    sentences = [escape(printable(f"{each[0].upper()}{each[1:]}.")) for each in remarks if each != score.reason]
    return Advice(f"{score.verdict.title()}: {escape(printable(score.reason))}.", [*sentences, *_details(score)])


def _details(score: Score) -> Iterator[str]:
    yield f"Scored at {detector_text(score, score.trainer)}."
    rescued = f" Rescued: {score.rescued:,}." if score.rescued else ""
    lost = f" Left without a target: {reasons(score.lost_reasons)}." if score.lost else ""
    yield f"The trainer assigns {score.assigned:,} of {score.trained:,} boxes.{rescued}{lost}"
    if score.would_drop:
        yield f"Some of those it would drop when loading, though shards keep them: {reasons(score.would_drop)}."
    if "over_box_limit" in score.lost_reasons | score.would_drop:
        yield "Raise `max` in every head of the .cfg file, as anchorprep kmeans -o does."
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
    if score.verdict == "refit":
        yield "Run anchorprep kmeans with the same source and -c, and -o for the new file."
    if score.skipped:
        yield f"Left out while reading: {reasons(score.skipped)}."
