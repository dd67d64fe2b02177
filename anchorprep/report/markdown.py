"""A check's summary for a CI job's page."""

import re

from anchorprep.check.score import Score
from anchorprep.report import tables
from anchorprep.report.tables import advice

_TABLE = rb"[^\n]*\n\n(?:\|[^\n]*\n)++"
_SUMMARY = re.compile(
    rb"## anchorprep: [^\n]*\n\n(?:- [^\n]*\n)*+(?:\n### (?!By class)%b)*+\n### By class%b" % (_TABLE, _TABLE)
)


def summary(score: Score) -> str:
    headline, details = advice(score, _escape)
    lines = [f"## anchorprep: {headline}", "", *(f"- {detail}" for detail in details)]
    for title, header, rows, text_columns in tables.brief_tables(score):
        rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
        escaped = [[*map(_escape, row[:text_columns]), *row[text_columns:]] for row in rows]
        lines += ["", f"### {title}", "", *(f"| {' | '.join(row)} |" for row in (header, rule, *escaped))]
    return "\n".join(lines) + "\n"


def is_summary(text: bytes) -> bool:
    """Whether this is one summary, and nothing else."""
    return _SUMMARY.fullmatch(text) is not None


def _escape(text: str) -> str:
    """Entities stay text in every Markdown dialect, and inside tables too."""
    return re.sub(r"[\\`*_\[\]<>|&~!$#@:]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
