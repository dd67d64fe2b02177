"""Summaries for a CI job's page, and patterns that tell an earlier one from other text."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from anchorprep.names import printable
from anchorprep.report import tables
from anchorprep.report.tables import Table

if TYPE_CHECKING:
    from anchorprep.check.score import Score
    from anchorprep.shards.encode import Encoded

_POINTS = rb"[^\n]*\n\n(?:- [^\n]*\n)*+"
_TABLE = rb"[^\n]*\n\n(?:\|[^\n]*\n)++"
CHECKED_PATTERN = rb"## anchorprep: %b(?:\n### (?!By class)%b)*+\n### By class%b" % (_POINTS, _TABLE, _TABLE)


def checked(score: "Score") -> str:
    headline, details = tables.advice(score, _escape)
    return _page(f"anchorprep: {headline}", details, tables.brief_tables(score))


def encoded(result: "Encoded", folder: str) -> str:
    points = [f"{result.images:,} images, {result.boxes:,} boxes and {result.targets:,} targets."]
    points += [f"Nothing was written, as a gate failed: {_escape(failure)}." for failure in result.failed]
    if result.reused_images:
        points.append(f"{result.reused_images:,} images were reused.")
    if result.changes:
        points += tables.about_changes(result.changes, _escape)
    else:
        points.append(
            "Nothing has changed." if result.up_to_date else "There are no whole earlier shards to compare with."
        )
    return _page(_heading(folder), points, [tables.changes(result.changes)] if result.changes else [])


def encoded_pattern(folder: str) -> bytes:
    """It matches no other folder's summary, so that the splits can share a file."""
    return rb"## %b(?=\n)%b(?:\n### Since%b)?" % (re.escape(_heading(folder).encode()), _POINTS, _TABLE)


def _heading(folder: str) -> str:
    return f"anchorprep encode: {_escape(printable(folder))}"


def _page(heading: str, points: Iterable[str], shown: Iterable[Table]) -> str:
    lines = [f"## {heading}", "", *(f"- {point}" for point in points)]
    for title, header, rows, text_columns in shown:
        rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
        escaped = [[*map(_escape, row[:text_columns]), *row[text_columns:]] for row in rows]
        lines += ["", f"### {title}", "", *(f"| {' | '.join(row)} |" for row in (header, rule, *escaped))]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Entities stay text in every Markdown dialect, and inside tables too."""
    return re.sub(r"[\\`*_\[\]<>|&~!$#@:]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
