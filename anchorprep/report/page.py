"""The HTML report."""

from base64 import b64encode

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from anchorprep.annotations import Annotations
from anchorprep.arrays import Array
from anchorprep.check.score import Review
from anchorprep.report import plots, tables
from anchorprep.report.advice import advice
from anchorprep.report.tables import Table

_ROWS_ON_PAGE = 1000  # of each status
_BOX_COLUMNS = {"file": "Image file", "class": "Class", "reason": "Reason", "input_w": "Width", "input_h": "Height"}
_BOX_COLUMNS |= {"image_id": "Image id", "box_id": "Box id"}
_BOX_COLUMNS |= {corner: corner for corner in ("x1", "y1", "x2", "y2")}
_SKIP_COLUMNS = {"file": "Annotation file", "reason": "Reason", "image_id": "Image id", "record": "Record"}


def report_page(annotations: Annotations, review: Review, listed: dict[str, Array], list_name: str | None) -> bytes:
    """One page that needs no network and runs no script."""
    summary = review.score
    refit = [] if summary.refit.kept else summary.refit.anchors
    environment = Environment(
        loader=PackageLoader("anchorprep.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    html = environment.get_template("page.html").render(
        summary=summary,
        sources=[source.path for source in annotations.sources],
        advice=advice(summary),
        tables=tables,
        shape_plot=b64encode(plots.render(plots.shape_plot(review.shapes, summary, refit))).decode(),
        iou_plot=b64encode(plots.render(plots.iou_plot(review.findings.outcome.shape_iou, summary))).decode(),
        lists=[
            _listing(listed, status)
            for status in ("lost", "rescued", "skipped")
            if status != "rescued" or summary.rescued
        ],
        list_name=list_name,
    )
    return html.encode(errors="backslashreplace")


def _listing(listed: dict[str, Array], status: str) -> tuple[Table, int]:
    rows, columns = np.flatnonzero(listed["status"] == status), _SKIP_COLUMNS if status == "skipped" else _BOX_COLUMNS
    shown = zip(*(listed[name][rows[:_ROWS_ON_PAGE]] for name in columns))
    cells = [[f"{value:.1f}" if isinstance(value, float) else str(value) for value in row] for row in shown]
    return Table(f"{status.title()} boxes", list(columns.values()), cells, 3), len(rows)
