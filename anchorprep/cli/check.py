"""Score a config on a data set, without writing shards."""

import os

from msgspec.structs import replace

from anchorprep import limits
from anchorprep.check.score import Score, review
from anchorprep.check.verdict import Gates
from anchorprep.cli import outputs
from anchorprep.cli.inputs import Job
from anchorprep.cli.outputs import Output
from anchorprep.report import markdown
from anchorprep.runtime import storage


def check(
    job: Job,
    val_sources: list[str],
    rescue_iou: float | None,
    gates: Gates,
    report: str | None,
    markdown_file: str | None,
    overwrite: bool,
) -> Score:
    list_file = f"{os.path.splitext(report)[0]}.boxes.csv" if report and not storage.is_stream(report) else None
    files = [Output(report, outputs.REPORT), Output(list_file, outputs.BOX_LIST), Output(markdown_file, outputs.NOTES)]
    outputs.require_no_input(files, job.detector.files)
    outputs.require_own_kind(files, overwrite)

    annotations, config = job.read(files, allow_new_classes=True)
    job.warn_about_model(annotations)
    val = job.read_val(val_sources, config, files) if val_sources else None
    found = review(annotations, job.detector.config, val, rescue_iou, gates, job.workers)
    found = found._replace(score=replace(found.score, trainer=job.detector.trainer))

    if report:
        from anchorprep.report import page

        listed = page.listed_boxes(annotations, found)
        html = page.report_page(annotations, found, listed, list_file and os.path.basename(list_file))
        if list_file:
            storage.write_atomic(list_file, page.as_csv(listed))
        storage.write_atomic(report, html)
    if markdown_file:
        _write_summary(markdown_file, markdown.summary(found.score).encode(), overwrite)
    return found.score


def _write_summary(path: str, summary: bytes, overwrite: bool) -> None:
    """An earlier summary of ours is replaced, and any other text is added to. A CI step's own page only grows."""
    if (
        overwrite
        or storage.is_stream(path)
        or not storage.is_file(path)
        or not storage.size(path)
        or (
            path != os.environ.get("GITHUB_STEP_SUMMARY")
            and markdown.is_summary(storage.read_bytes(path, limits.LIST_FILE_BYTES))
        )
    ):
        storage.write_atomic(path, summary)
    else:
        storage.append(path, b"\n\n" + summary)
