"""Score a config on a data set, without writing shards."""

import os

from anchorprep.fitting.review import Score, review
from anchorprep.jobs.inputs import Job
from anchorprep.report.tables import markdown
from anchorprep.runtime import storage
from anchorprep.scoring.gates import Gates


def check(job: Job, rescue_iou: float | None, gates: Gates, report: str | None, markdown_file: str | None) -> Score:
    list_file = report and f"{os.path.splitext(report)[0]}.boxes.csv"
    annotations, config = job.read([report, list_file, markdown_file])
    found = review(annotations, config, rescue_iou, gates, job.workers)

    if report and list_file:
        from anchorprep.report import box_list, page

        listed = box_list.listed_boxes(annotations, found)
        html = page.report_page(annotations, found, listed, os.path.basename(list_file))
        storage.write_atomic(list_file, box_list.as_csv(listed))
        storage.write_atomic(report, html)
    if markdown_file:
        storage.write_atomic(markdown_file, markdown(found.score).encode())
    return found.score
