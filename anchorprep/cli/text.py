"""Each command's result as lines for a terminal; warnings and failures for stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import astuple
from typer import Exit

from anchorprep.names import printable
from anchorprep.report import tables
from anchorprep.report.tables import Table
from anchorprep.runtime.storage import is_stdout, naming

if TYPE_CHECKING:
    from anchorprep.annotations import Reading
    from anchorprep.check.score import Score
    from anchorprep.cli.decode import Decoded
    from anchorprep.cli.encode import Encoded
    from anchorprep.cli.show import Shown
    from anchorprep.fitting.result import Fitted
    from anchorprep.shards.changes import Change, Changes
    from anchorprep.shards.verify import Unreadable, Verified

_CLASSES_NAMED, _CLASS_CHANGES_SHOWN = 8, 20


def finish(
    result: Struct, as_json: bool, lines: Iterable[str], failed: Sequence[str] = (), files: Iterable[str | None] = ()
) -> None:
    """Print a command's result, and end with exit code 1 if anything failed. One of its `files` may have stdout."""
    if text := json.dumps(msgspec.to_builtins(result)) if as_json else "\n".join(lines):
        with naming("stdout"):
            print(text, file=sys.stderr if any(map(is_stdout, files)) else sys.stdout, flush=True)
    for failure in failed:
        tell("failed", failure)
    if failed:
        raise Exit(1)


def tell(kind: str, message: str) -> None:
    with suppress(OSError):  # a message that cannot be shown changes no result
        print(f"anchorprep: {kind}: {printable(message)}", file=sys.stderr)


def kmeans(result: Fitted, had_anchors: bool, *files: str | None) -> Iterator[str]:
    yield from _reading(result)
    if result.sweep is not UNSET:
        rows = [
            [str(row.k), f"{row.mean_iou:.2%}", "-" if row.held_out_iou is None else f"{row.held_out_iou:.2%}"]
            for row in result.sweep
        ]
        yield from _table(Table("Mean IoU against k", ["k", "All boxes", "Held-out images"], rows, 0))
        yield f"\nSuggested k: {result.suggested_k}; within this range, more gain under 1 point each."
    yield from _table(tables.fitted_anchors(result))
    if any(result.spare):
        yield "  The boxes need no more working anchors: near-copies would split one kind of object between outputs."
        yield "  Spare anchors are ordinary shapes that fill up the head, so that checkpoints still load."
    yield ""
    yield from _fit_figures(result, had_anchors and not result.kept)
    if result.kept_reason:
        yield f"Kept the given anchors: {printable(result.kept_reason)}."
    if result.refit_reason:
        yield f"Changed the anchors: {printable(result.refit_reason)}."
    yield from _wrote(files)
    if result.next_steps:
        yield from ["\nTo train with it:", *(f"  {printable(line)}" for line in result.next_steps)]


def _fit_figures(result: Fitted, is_compared: bool) -> Iterator[str]:
    if result.placed_iou is not UNSET:
        yield f"Placed IoU {result.placed_iou:.2%}, with {result.matched:.2%} of the boxes matched"
    for name, now, before in (
        ("Mean IoU", result.mean_iou, result.previous_mean_iou),
        ("Fitness", result.fitness, result.previous_fitness),
        ("Best possible recall", result.best_possible_recall, result.previous_best_possible_recall),
    ):
        if now is not UNSET:
            yield f"{name} {now:.2%}" + (f" (previous anchors: {before:.2%})" if is_compared else "")


def encode(result: Encoded, folder: str) -> Iterator[str]:
    yield from _reading(result)
    yield f"Detector: {tables.detector_text(result, result.trainer)}"
    rescued = f"{result.rescued:,} rescued, " if result.rescued else ""
    counts = f"{result.assigned:,} assigned, {rescued}{result.lost:,} lost"
    yield f"Boxes: {counts}; recall {result.recall:.2%}, mean IoU {result.mean_iou:.2%}"
    if result.failed:
        yield "A gate failed, so nothing was written"
    elif result.up_to_date:
        yield f"{folder} already holds exactly this data set, so nothing was written"
    else:
        yield f"Wrote {_count(result.targets, 'target')} in {_count(result.shards, 'shard')} to {folder}"


def check(result: Score, *files: str | None) -> Iterator[str]:
    from anchorprep.report.advice import advice

    headline, details = advice(result)
    yield from [headline, *(f"  {detail}" for detail in details), "", *_reading(result)]
    for table in tables.brief_tables(result):
        yield from _table(table)
    yield from _wrote(files)


def verify(result: Verified | Unreadable, folder: str) -> Iterator[str]:
    from anchorprep.shards.verify import Verified

    if isinstance(result, Verified) and result.changes:
        yield from _changes(result.changes)
    if isinstance(result, Verified) and not result.failed:
        yield f"{folder} is sound: {_count(result.images, 'image')}, {_count(result.targets, 'target')}"
        if result.ap is not UNSET:
            yield f"It is up to date. Predicting it perfectly scores AP {result.ap:.4f}, AP50 {result.ap50:.4f}"


def _changes(changes: Changes) -> Iterator[str]:
    def row(name: str, change: Change) -> list[str]:
        return [name, f"{change.added:,}", f"{change.removed:,}", f"{change.changed:,}"]

    by_class = sorted(changes.by_class, key=lambda each: -(each.added + each.removed + each.changed))
    rows = [row("Images", changes.images), row("Boxes", changes.boxes)]
    rows += [row(f"  {printable(each.name)}", each) for each in by_class[:_CLASS_CHANGES_SHOWN]]
    yield from _table(Table("Since the shards were written", ["", "Added", "Removed", "Changed"], rows))
    if len(by_class) > _CLASS_CHANGES_SHOWN:
        yield f"  and {len(by_class) - _CLASS_CHANGES_SHOWN:,} more classes; --json lists them all"
    if not by_class and not any(astuple(changes.images)):
        yield "  Only ids, their order, photos, the list of classes or the number of skipped boxes differ"


def decode(result: Decoded, file: str) -> Iterator[str]:
    targets = "" if result.targets is UNSET else f"{_count(result.targets, 'target')} of "
    yield f"Wrote {targets}{_count(result.boxes, 'box', 'boxes')} in {_count(result.images, 'image')} to {file}"


def show(result: Shown, file: str) -> Iterator[str]:
    if result.photo is None:
        yield f"Found no photo {printable(result.file_name)}; --images DIR says where it is"
    yield from _wrote([file])


def _reading(result: Reading) -> Iterator[str]:
    boxes, classes = _count(result.boxes, "box", "boxes"), _count(len(result.classes), "class", "classes")
    images = _count(result.images, "image")
    yield f"Read {boxes} of {classes} in {images}; {result.ignored:,} ignored as crowd or difficult"
    named = [f"{index} {printable(name)}" for index, name in enumerate(result.classes[:_CLASSES_NAMED])]
    if len(result.classes) > _CLASSES_NAMED:
        named[-1] = f"… {len(result.classes) - 1} {printable(result.classes[-1])}"
    yield f"Classes: {', '.join(named)}"
    if result.skipped:
        yield f"Skipped: {tables.reasons(result.skipped)}"
    if result.repaired:
        yield f"Repaired: {tables.reasons(result.repaired)}"
    if result.voc_origin is not None:
        yield f"VOC corners are read as {result.voc_origin}-based"


def _count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _wrote(files: Iterable[str | None]) -> list[str]:
    return [f"Wrote {file}" for file in files if file]


def _table(table: Table) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    sides = ["<" if column < table.text_columns else ">" for column in range(len(widths))]
    yield f"\n{table.title}"
    for row in rows:
        yield "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, sides, widths)).rstrip()
