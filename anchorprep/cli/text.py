"""What the commands' texts share: results go to stdout, and warnings and failures to stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from typer import Exit

from anchorprep.annotations import Reading
from anchorprep.names import printable
from anchorprep.report import tables
from anchorprep.report.tables import Table
from anchorprep.runtime.storage import is_stdout, naming

if TYPE_CHECKING:
    from anchorprep.shards.changes import Changes

_CLASSES_NAMED = 8


def finish(
    result: Struct, as_json: bool, lines: Iterable[str], failed: Sequence[str] = (), files: Iterable[str | None] = ()
) -> None:
    """Print a command's result, and end with exit code 1 if anything failed. One of its `files` may have stdout."""
    if text := json.dumps(msgspec.to_builtins(result)) if as_json else "\n".join(lines):
        with naming("stdout"):
            print(text, file=sys.stderr if any(map(is_stdout, files)) else sys.stdout, flush=True)
    tell("failed", *failed)
    if failed:
        raise Exit(1)


def tell(kind: str, *messages: str) -> None:
    with suppress(OSError):  # a message that cannot be shown changes no result
        for message in messages:
            print(f"anchorprep: {kind}: {printable(message)}", file=sys.stderr)


def reading(result: Reading) -> Iterator[str]:
    boxes, classes = count(result.boxes, "box", "boxes"), count(len(result.classes), "class", "classes")
    images = count(result.images, "image")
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


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def wrote(files: Iterable[str | None]) -> list[str]:
    return [f"Wrote {file}" for file in files if file]


def table(content: Table) -> Iterator[str]:
    rows = [content.header, *content.rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    sides = ["<" if column < content.text_columns else ">" for column in range(len(widths))]
    yield f"\n{content.title}"
    for row in rows:
        yield "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, sides, widths)).rstrip()


def changes(found: "Changes") -> Iterator[str]:
    yield from table(tables.changes(found))
    yield from (f"  {sentence}" for sentence in tables.about_changes(found))
