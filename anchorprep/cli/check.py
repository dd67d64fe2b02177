"""Score a config on a data set, without writing shards."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Annotated

from msgspec.structs import replace

from anchorprep.check.score import Score, review
from anchorprep.cli import outputs, text
from anchorprep.cli.options import (
    AsJson,
    ConfigName,
    DetectorOptions,
    GateOptions,
    KeepAnchors,
    Markdown,
    Overwrite,
    ReadingOptions,
    RescueOptions,
    Sources,
    WorkerOptions,
    gate_option,
    output_option,
    reading_option,
)
from anchorprep.cli.outputs import Output
from anchorprep.config_files import with_sources
from anchorprep.readers.sources import has_splits
from anchorprep.report import markdown, tables
from anchorprep.report.tables import advice
from anchorprep.runtime import storage

EXAMPLES = [
    "check train.json -c anchors.yaml --min-iou 0.6 --report report.html",
    'check train.json -c yolov3-tiny --anchors "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"',
]


def run(
    *,
    sources: Sources,
    config_name: ConfigName,
    detector_options: DetectorOptions,
    keep_anchors: KeepAnchors = False,
    rescuing: RescueOptions,
    fail_on_refit: Annotated[bool, gate_option("--fail-on-refit", help="Exit with 1 if the verdict is refit.")] = False,
    gating: GateOptions,
    report: Annotated[
        str | None, output_option(metavar="FILE.html", help="Write a report, and FILE.boxes.csv beside it.")
    ] = None,
    markdown_file: Markdown = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    val_sources: Annotated[
        list[str] | None,
        reading_option("--val", metavar="SOURCE", help="Score this split too; repeat the option for more sources."),
    ] = None,
    reading: ReadingOptions,
    working: WorkerOptions,
) -> None:
    detector = detector_options.load(config_name, keep_anchors=keep_anchors)
    rescue_iou, gates = rescuing.floor(), gating.gates(fail_on_refit)
    list_file = f"{os.path.splitext(report)[0]}.boxes.csv" if report and not storage.is_stream(report) else None
    files = [Output(report, outputs.REPORT), Output(list_file, outputs.BOX_LIST), Output(markdown_file, outputs.NOTES)]
    outputs.require_no_input(files, detector.files)
    outputs.require_own_kind(files, overwrite)

    with working.workers() as workers:
        annotations, val = reading.read(sources, detector.config, workers, allow_new_classes=True), None
        outputs.require_no_input(files, annotations.files())
        text.tell("warning", *detector.warnings(annotations))
        if val_sources:  # with the first split's class indices. Of a data file with splits, it is the one named val
            val_reading = dataclasses.replace(reading, split="val" if all(map(has_splits, val_sources)) else None)
            val = val_reading.read(
                val_sources, with_sources(detector.config, annotations), workers, allow_new_classes=True
            )
            outputs.require_no_input(files, val.files())
        score, findings = review(annotations, detector.config, val, rescue_iou, gates, workers)
    score = replace(score, trainer=detector.trainer)

    if report:
        from anchorprep.report import page

        listed = page.listed_boxes(annotations, findings)
        html = page.report_page(annotations, score, findings, listed, list_file and os.path.basename(list_file))
        if list_file:
            storage.write_atomic(list_file, page.as_csv(listed))
        storage.write_atomic(report, html)
    if markdown_file:
        outputs.write_summary(markdown_file, markdown.checked(score), markdown.CHECKED_PATTERN, overwrite)
    text.finish(score, as_json, _lines(score, report, markdown_file), score.failed, (report, markdown_file))


def _lines(result: Score, *files: str | None) -> Iterator[str]:
    headline, details = advice(result)
    yield from [headline, *(f"  {detail}" for detail in details), "", *text.reading(result)]
    for table in tables.brief_tables(result):
        yield from text.table(table)
    yield from text.wrote(files)
