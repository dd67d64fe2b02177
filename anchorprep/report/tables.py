"""Results as tables and sentences, for the terminal, Markdown and the HTML page alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from anchorprep.check.score import Score
from anchorprep.check.verdict import overlaps_poorly
from anchorprep.detector.placement import size_text
from anchorprep.names import printable

if TYPE_CHECKING:
    from anchorprep.check.figures import Figures, Group
    from anchorprep.check.score import Score
    from anchorprep.fitting.result import Fitted
    from anchorprep.shards.changes import Change, Changes
    from anchorprep.targets.outcome import Assignment


_CLASSES_SHOWN, _CLASS_CHANGES_SHOWN = 10, 20
_SIZE_NAMES = {"small": "small (under 32²)", "medium": "medium (32² to 96²)", "large": "large (96² and over)"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the others hold numbers


def reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def detector_text(result: Assignment, trainer: str | None) -> str:
    """Such as "416x416 (stretch), with 3 + 3 anchors on the strides 16, 32"."""
    counts = " + ".join(str(result.anchor_levels.count(level)) for level in range(len(result.strides)))
    strides = ", ".join(str(stride or "whole") for stride in result.strides)
    levels = f"the strides {strides}" if len(result.strides) > 1 else f"stride {strides}"
    return f"{size_text(result.size)} ({result.resize}), with {counts} anchors on {levels}{_by(trainer)}"


def _by(trainer: str | None) -> str:
    return f", by the rules of {trainer}" if trainer else ""


def figures(summary: Score) -> Table:
    def values(split: Figures) -> dict[tuple[str, str], str]:
        placed = "" if split.placed_iou is None else f"{split.placed_iou:.2%}"
        return {
            ("Recall", "Boxes to which the trainer gives a target"): f"{split.recall:.2%}",
            ("Matched", "Boxes that meet the matcher's threshold, unforced"): f"{split.matched:.2%}",
            ("Placed IoU", "Each box against its best anchor where that lies"): placed,
            ("Mean IoU", "Each box's shape against its best anchor"): f"{split.mean_iou:.2%}",
            ("Best possible recall", "YOLOv5's test of the sides' ratios"): f"{split.best_possible_recall:.2%}",
            ("Targets per box", "Slots that learn from a box, on average"): f"{split.targets_per_box:.2f}",
        }

    return _side_by_side("Figures", "Figure", "Value", summary, values)


def account(summary: Score) -> Table:
    has_rescues = summary.rescued or (summary.val and summary.val.rescued)

    def values(split: Figures) -> dict[tuple[str, str], str]:
        return {
            ("Assigned", "By the trainer's own rule"): f"{split.assigned:,}",
            ("Rescued", "Given a free slot, on request"): f"{split.rescued:,}" if has_rescues else "",
            ("Lost", "Left without a target"): f"{split.lost:,}",
            ("Ignored", "Crowd or difficult"): f"{split.ignored:,}",
            ("Skipped", "Left out while reading"): f"{sum(split.skipped.values()):,}",
            ("All", "Boxes read"): f"{split.boxes:,}",
        }

    return _side_by_side("Boxes", "Status", "Boxes", summary, values)


def _side_by_side(
    title: str, kind: str, column: str, summary: Score, values: Callable[[Figures], dict[tuple[str, str], str]]
) -> Table:
    """A column for each split. A row whose value is empty does not apply."""
    first = values(summary)
    splits = {column: first} if summary.val is None else {"Train": first, "Val": values(summary.val)}
    rows = [[*label, *(split[label] for split in splits.values())] for label, value in first.items() if value]
    return Table(title, [kind, "Meaning", *splits], rows, 2)


def options(summary: Score) -> Table:
    rows = [["As it is", f"{summary.lost:,}", f"{summary.recall:.2%}", f"{summary.slots_per_image:,}"]]
    for option in summary.options:
        lost = f"about {option.lost:,}" if option.estimated else f"{option.lost:,}"
        rows.append([option.description, lost, f"{option.recall:.2%}", f"{option.slots_per_image:,}"])
    return Table("Changes that would lose fewer boxes", ["Change", "Lost", "Recall", "Slots per image"], rows)


def anchor_rows(summary: Score | Fitted) -> list[list[str]]:
    """Level, stride, width and height."""
    return [
        [str(level), str(summary.strides[level] or "whole"), f"{width:.2f}", f"{height:.2f}"]
        for level, (width, height) in zip(summary.anchor_levels, summary.anchors)
    ]


def fitted_anchors(result: Fitted) -> Table:
    title = f"for {size_text(result.size)} ({result.resize}){_by(result.trainer)}"
    if result.sizes is not UNSET and result.ratios is not UNSET:
        levels = enumerate(zip(result.strides, result.sizes, result.ratios))
        rows = [[str(level), str(stride or "whole"), *map(_listed, both)] for level, (stride, *both) in levels]
        return Table(f"Sizes and ratios, {title}", ["Level", "Stride", "Sizes", "Ratios"], rows, 0)
    rows = []
    for row, anchor, level, share, is_spare in zip(
        anchor_rows(result), result.anchors, result.anchor_levels, result.anchor_shares, result.spare
    ):
        in_cells = " × ".join(f"{side / (result.strides[level] or 1):.2f}" for side in anchor)
        rows.append([*row, in_cells, f"{share:.1%}", "spare" * is_spare])
    return Table(
        f"Anchors in pixels, {title}", ["Level", "Stride", "Width", "Height", "In cells", "Boxes", ""], rows, 0
    )


def _listed(values: list[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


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
    if summary.by_small_size:
        groups[:1] = [replace(group, name=f"small ({group.name})") for group in summary.by_small_size]
    return _breakdown("By object size", "Area in input pixels", groups)


def by_class(summary: Score, limit: int | None = None) -> Table:
    groups = sorted(summary.by_class, key=lambda group: group.mean_iou)
    shown = f"the {limit} worst of {len(groups):,}" if limit and len(groups) > limit else "worst mean IoU first"
    return _breakdown(f"By class, {shown}", "Class", groups[:limit])


def _breakdown(title: str, kind: str, groups: list[Group]) -> Table:
    columns = {
        kind: [printable(group.name) for group in groups],
        "Boxes": [f"{group.boxes:,}" for group in groups],
        "Mean IoU": [f"{group.mean_iou:.1%}" for group in groups],
        "Recall": [f"{group.recall:.1%}" for group in groups],
        "Rescued": [f"{group.rescued:,}" for group in groups],
        "Lost": [f"{group.lost:,}" for group in groups],
        "Targets per box": [f"{group.targets_per_box:.2f}" for group in groups],
    }
    if not any(group.rescued for group in groups):
        del columns["Rescued"]
    return Table(title, list(columns), [list(row) for row in zip(*columns.values())])


def brief_tables(summary: Score) -> list[Table]:
    tables = [table(summary) for table in (figures, account, level_load, anchor_load, by_size)]
    if summary.options:
        tables.insert(0, options(summary))
    return [*tables, by_class(summary, _CLASSES_SHOWN)]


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
        yield "With AlexeyAB's darknet, raise `max` in every head, as anchorprep kmeans -o does. pjreddie's cannot."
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


def changes(found: Changes) -> Table:
    def row(name: str, change: Change) -> list[str]:
        return [name, f"{change.added:,}", f"{change.removed:,}", f"{change.changed:,}"]

    by_class = sorted(found.by_class, key=lambda each: -(each.added + each.removed + each.changed))
    rows = [row("Images", found.images), *([row("Photos", found.photos)] if found.photos else [])]
    rows += [
        row("Boxes", found.boxes),
        *(row(f"  {printable(each.name)}", each) for each in by_class[:_CLASS_CHANGES_SHOWN]),
    ]
    return Table("Since the earlier shards", ["", "Added", "Removed", "Changed"], rows)


def about_changes(found: Changes, escape: Callable[[str], str] = str) -> Iterator[str]:
    """The sentences that go with that table. `escape` is applied to file names."""
    if len(found.by_class) > _CLASS_CHANGES_SHOWN:
        yield f"{len(found.by_class) - _CLASS_CHANGES_SHOWN:,} more classes have changed; --json lists them all."
    yield f"Recall was {found.recall_before:.2%}, and is {found.recall_after:.2%}."
    for kind, files in found.first_files.items():
        yield f"{kind.replace('_', ' ').capitalize()}, first files: {escape(printable(', '.join(files)))}"
    if not found.first_files:
        yield "No image or box differs. Ids, their order, options, classes, skipped boxes or older shards' photos may."
