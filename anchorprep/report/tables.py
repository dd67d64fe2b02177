"""A check's summary as a verdict and tables, for the terminal, Markdown and the HTML page alike."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from anchorprep.names import printable

if TYPE_CHECKING:
    from anchorprep.fitting.result import Fitted
    from anchorprep.fitting.review import Score
    from anchorprep.scoring.figures import Group

_WORTH_REFITTING = 0.02
_MANY_LOST = 0.01
_CLASSES_SHOWN = 10
_SIZE_NAMES = {"small": "small (under 32²)", "medium": "medium (32² to 96²)", "large": "large (96² and over)"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the others hold numbers


class Verdict(NamedTuple):
    grade: str  # fail, warn or good
    headline: str
    details: list[str]


def verdict(summary: Score) -> Verdict:
    refit, trained = summary.refit, summary.trained
    details = [f"Failed {failure}." for failure in summary.failed]
    if refit is None:
        details.append(f"Mean IoU is {summary.mean_iou:.1%}. No refit: {summary.no_refit_reason}.")
    else:
        name, key = ("Fitness", "fitness") if refit.objective == "ratio" else ("Mean IoU", "mean_iou")
        details.append(
            f"{name} is {getattr(summary, key):.1%}; refitting with anchorprep kmeans gives {getattr(refit, key):.1%}."
        )
    details.append(
        f"The trainer's own rule assigns {summary.assigned:,} of {trained:,} boxes. "
        f"Rescued: {summary.rescued:,}. Left without a target: {summary.lost:,}."
    )
    if summary.skipped:
        details.append(f"Left out while reading: {reasons(summary.skipped)}.")
    if summary.failed:
        return Verdict("fail", "A gate failed", details)
    if refit and refit.gain >= _WORTH_REFITTING:
        return Verdict("warn", f"Refit these anchors, to gain {100 * refit.gain:.1f} points", details)
    if summary.lost > _MANY_LOST * trained:
        details.append("A larger input, or a detector with finer or more levels, has more slots for them.")
        return Verdict("warn", f"{summary.lost / trained:.1%} of the boxes get no target", details)
    return Verdict("good", "These anchors suit the data" if refit else "Nearly every box gets a target", details)


def reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def figures(summary: Score) -> Table:
    rows = [
        ("Mean IoU", "Each box's shape against its best anchor", f"{summary.mean_iou:.2%}"),
        ("Recall", "Boxes that the trainer's own rule assigns", f"{summary.recall:.2%}"),
        (
            "Best possible recall",
            "YOLOv5's test: within 4× of an anchor",
            f"{summary.best_possible_recall:.2%}",
        ),
        ("Targets per box", "Slots that learn from a box, on average", f"{summary.targets_per_box:.2f}"),
    ]
    return Table("Figures", ["Figure", "Meaning", "Value"], list(map(list, rows)), 2)


def account(summary: Score) -> Table:
    rows = [
        ("Assigned", "By the trainer's own rule", summary.assigned),
        ("Rescued", "Given a free slot; the trainer would lose them", summary.rescued),
        ("Lost", "No free slot fits", summary.lost),
        ("Ignored", "Crowd or difficult", summary.ignored),
        ("Skipped", "Left out while reading", sum(summary.skipped.values())),
        ("All", f"In {summary.images:,} images", summary.boxes),
    ]
    return Table("Boxes", ["Status", "Meaning", "Boxes"], [[name, why, f"{count:,}"] for name, why, count in rows], 2)


def anchor_rows(summary: Score | Fitted) -> list[list[str]]:
    """Level, stride, width and height."""
    return [
        [str(level), str(summary.strides[level] or "whole"), f"{width:.2f}", f"{height:.2f}"]
        for level, (width, height) in zip(summary.anchor_levels, summary.anchors)
    ]


def anchor_load(summary: Score) -> Table:
    rows = [[*row, *_load(load, summary)] for row, load in zip(anchor_rows(summary), summary.anchor_load)]
    return Table("Load per anchor", ["Level", "Stride", "Width", "Height", "Targets", "Share"], rows, 0)


def level_load(summary: Score) -> Table:
    levels = enumerate(zip(summary.strides, summary.level_load))
    rows = [[str(level), str(stride or "whole"), *_load(load, summary)] for level, (stride, load) in levels]
    return Table("Load per level", ["Level", "Stride", "Targets", "Share"], rows, 0)


def _load(targets: int, summary: Score) -> list[str]:
    return [f"{targets:,}", f"{targets / max(summary.targets, 1):.1%}"]


def by_size(summary: Score) -> Table:
    groups = [replace(group, name=_SIZE_NAMES[group.name]) for group in summary.by_size]
    return _breakdown("By object size", "Area in input pixels", groups)


def by_class(summary: Score, limit: int | None = None) -> Table:
    groups = sorted(summary.by_class, key=lambda group: group.mean_iou)
    shown = f"the {limit} worst of {len(groups):,}" if limit and len(groups) > limit else "worst mean IoU first"
    return _breakdown(f"By class, {shown}", "Class", groups[:limit])


def _breakdown(title: str, kind: str, groups: list[Group]) -> Table:
    rows = [
        [
            printable(group.name),
            f"{group.boxes:,}",
            f"{group.mean_iou:.1%}",
            f"{group.recall:.1%}",
            f"{group.rescued:,}",
            f"{group.lost:,}",
            f"{group.targets_per_box:.2f}",
        ]
        for group in groups
    ]
    return Table(title, [kind, "Boxes", "Mean IoU", "Recall", "Rescued", "Lost", "Targets per box"], rows)


def brief_tables(summary: Score) -> list[Table]:
    tables = [table(summary) for table in (figures, account, level_load, anchor_load, by_size)]
    return [*tables, by_class(summary, _CLASSES_SHOWN)]


def markdown(summary: Score) -> str:
    _, headline, details = verdict(summary)
    lines = [f"## anchorprep: {headline}", "", *(f"- {detail}" for detail in details)]
    for title, header, rows, text_columns in brief_tables(summary):
        rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
        escaped = [[*map(_escape, row[:text_columns]), *row[text_columns:]] for row in rows]
        lines += ["", f"### {title}", "", *(f"| {' | '.join(row)} |" for row in (header, rule, *escaped))]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Entities stay text in every Markdown dialect, and inside tables too."""
    return re.sub(r"[\\`*_\[\]<>|&~!$#@:]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
