"""Each command's summary as lines for a terminal; warnings and errors for stderr."""

import sys
from argparse import Namespace
from itertools import islice

from anchorprep.annotations import Annotations, Summary
from anchorprep.report import tables
from anchorprep.report.tables import Table, printable

_SKIPS_NAMED = 5


def tell(kind: str, message: str) -> None:
    print(f"anchorprep: {kind}: {printable(message)}", file=sys.stderr)


def tell_findings(annotations: Annotations) -> None:
    for warning in annotations.warnings:
        tell("warning", warning)
    faults = list(islice(annotations.skipped.faults(), _SKIPS_NAMED + 1))
    for fault in faults[:_SKIPS_NAMED]:
        tell("skipped", fault)
    if len(faults) > _SKIPS_NAMED:
        tell("skipped", "and more; `anchorprep check --report` lists them all")


def kmeans(summary: Summary, options: Namespace) -> list[str]:
    lines = _reading(summary)
    if "sweep" in summary:
        rows = [
            [str(row["k"]), *(f"{row[key]:.2%}" if row[key] else "-" for key in ("mean_iou", "held_out_iou"))]
            for row in summary["sweep"]
        ]
        lines += _table(Table("Mean IoU against k", ["k", "All boxes", "Held-out images"], rows, 0))
        lines += ["", f"Suggested k: {summary['suggested_k']}; within this range, more gain under 1 point each."]
    rows = [[*row, f"{share:.1%}"] for row, share in zip(tables.anchor_rows(summary), summary["anchor_shares"])]
    title = f"Anchors in pixels, for {'x'.join(map(str, summary['size']))} ({summary['resize']})"
    lines += [*_table(Table(title, ["Level", "Stride", "Width", "Height", "Boxes"], rows, 0)), ""]
    for key, name in (
        ("mean_iou", "Mean IoU"),
        ("fitness", "Fitness"),
        ("best_possible_recall", "Best possible recall"),
    ):
        if key in summary:
            lines.append(f"{name} {summary[key]:.2%} (previous anchors: {summary[f'previous_{key}']:.2%})")
    return lines + _wrote(options.output, options.plot)


def encode(summary: Summary, options: Namespace) -> list[str]:
    counts = ", ".join(f"{summary[key]:,} {key}" for key in ("assigned", "rescued", "lost"))
    lines = [*_reading(summary), f"Boxes: {counts}; recall {summary['recall']:.2%}, mean IoU {summary['mean_iou']:.2%}"]
    if summary["failed"]:
        return [*lines, "A gate failed, so nothing was written"]
    return [
        *lines,
        f"Wrote {_count(summary['targets'], 'target')} in {_count(summary['shards'], 'shard')} to {options.output}",
    ]


def check(summary: Summary, options: Namespace) -> list[str]:
    _, headline, details = tables.verdict(summary)
    lines = [headline, *(f"  {detail}" for detail in details), "", *_reading(summary)]
    lines += [line for table in tables.brief_tables(summary) for line in _table(table)]
    return lines + _wrote(options.report, options.markdown)


def verify(summary: Summary, options: Namespace) -> list[str]:
    if summary["failed"]:
        return []
    lines = [f"{options.folder} is sound: {_count(summary['images'], 'image')}, {_count(summary['targets'], 'target')}"]
    if options.against:
        lines.append(
            f"It is up to date. Predicting it perfectly scores AP {summary['ap']:.4f}, AP50 {summary['ap50']:.4f}"
        )
    return lines


def decode(summary: Summary, options: Namespace) -> list[str]:
    return [
        f"Wrote {_count(summary['boxes'], 'box', 'es')} in {_count(summary['images'], 'image')} to {options.output}"
    ]


def show(summary: Summary, options: Namespace) -> list[str]:
    missing = f"Found no photo {printable(summary['file_name'])}; --images DIR says where it is"
    return [missing] * (summary["photo"] is None) + _wrote(options.output)


def export(summary: Summary, options: Namespace) -> list[str]:
    return [summary["text"]]


def _reading(summary: Summary) -> list[str]:
    lines = [
        f"Read {_count(summary['boxes'], 'box', 'es')} of {_count(len(summary['classes']), 'class', 'es')} in "
        f"{_count(summary['images'], 'image')}; {summary['ignored']:,} ignored as crowd or difficult"
    ]
    lines += [f"{key.title()}: {tables.reasons(summary[key])}" for key in ("skipped", "repaired") if summary[key]]
    return lines + [f"VOC corners are read as {summary['voc_origin']}-based"] * (summary["voc_origin"] is not None)


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"


def _wrote(*files: str | None) -> list[str]:
    return [f"Wrote {file}" for file in files if file]


def _table(table: Table) -> list[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    sides = ["<" if column < table.text_columns else ">" for column in range(len(widths))]
    return ["", table.title, *("".join(f"  {c:{s}{w}}" for c, s, w in zip(row, sides, widths)) for row in rows)]
