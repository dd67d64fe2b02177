"""The HTML report, and the complete list of lost, rescued and skipped boxes that goes with it."""

import csv
import io
from base64 import b64encode

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from anchorprep.annotations import Annotations
from anchorprep.arrays import Array, owners
from anchorprep.check.figures import Findings
from anchorprep.check.score import Score
from anchorprep.names import spreadsheet_text
from anchorprep.report import plots, tables
from anchorprep.report.tables import Table, advice
from anchorprep.targets.result import REASON_NAMES, STATUS_NAMES, Status

_ROWS_ON_PAGE = 1000  # of each status
_BOX_COLUMNS = {"file": "Image file", "class": "Class", "reason": "Reason", "input_w": "Width", "input_h": "Height"}
_SKIP_COLUMNS = {"file": "Annotation file", "reason": "Reason", "image_id": "Image id", "record": "Record"}

COLUMNS = (
    "status",
    "reason",
    "source",
    "file",
    "record",
    "image_id",
    "box_id",
    "class",
    "x1",
    "y1",
    "x2",
    "y2",
    "input_w",
    "input_h",
)
_USERS_TEXT = ("file", "image_id", "class")


_BOX_COLUMNS |= {"image_id": "Image id", "box_id": "Box id"}
_BOX_COLUMNS |= {corner: corner for corner in ("x1", "y1", "x2", "y2")}


def report_page(
    annotations: Annotations, summary: Score, findings: Findings, listed: dict[str, Array], list_name: str | None
) -> bytes:
    """One page that needs no network and runs no script."""
    refit = [] if summary.refit.kept else summary.refit.anchors
    environment = Environment(
        loader=PackageLoader("anchorprep.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    html = environment.get_template("page.html").render(
        summary=summary,
        sources=[source.path for source in annotations.sources],
        advice=advice(summary),
        tables=tables,
        shape_plot=b64encode(plots.render(plots.shape_plot(findings.shapes, summary, refit))).decode(),
        iou_plot=b64encode(plots.render(plots.iou_plot(findings.outcome.shape_iou, summary))).decode(),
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


def listed_boxes(annotations: Annotations, findings: Findings) -> dict[str, Array]:
    """Columns of objects. A cell that does not apply to its box is empty text."""
    kinds = _without_a_target_of_their_own(annotations, findings), _skipped(annotations)
    return {
        name: np.concatenate([kind.get(name, np.full(len(kind["status"]), "")).astype(object) for kind in kinds])
        for name in COLUMNS
    }


def _without_a_target_of_their_own(annotations: Annotations, findings: Findings) -> dict[str, Array]:
    status = findings.outcome.status
    rows = np.flatnonzero((status == Status.LOST) | (status == Status.RESCUED))
    image, (x1, y1, x2, y2) = owners(annotations.box_count)[rows], annotations.corners[:, rows].round(2)
    among_trained = (~annotations.box_ignored).cumsum()[rows] - 1
    width, height = findings.shapes[:, among_trained].astype(np.float64).round(2)
    return {
        "status": STATUS_NAMES[status[rows]],
        "reason": REASON_NAMES[findings.outcome.reason[rows]],
        "input_w": width,
        "input_h": height,
        "source": annotations.source[image],
        "file": annotations.file_name[image],
        "image_id": annotations.image_id[image],
        "box_id": annotations.box_id[rows],
        "class": np.array(annotations.classes, object)[annotations.box_class[rows]],
        "x1": x1,
        "y1": y1,
        "x2": x2,
        "y2": y2,
    }


def _skipped(annotations: Annotations) -> dict[str, Array]:
    skipped = annotations.skipped
    return {
        "status": np.full(len(skipped), "skipped"),
        "reason": skipped.reason,
        "source": skipped.source,
        "file": skipped.file,
        "record": skipped.record,
        "image_id": skipped.image_id,
    }


def as_csv(listed: dict[str, Array]) -> bytes:
    columns = {name: values.tolist() for name, values in listed.items()}
    for name in _USERS_TEXT:
        columns[name] = list(map(spreadsheet_text, columns[name]))
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values())])
    return text.getvalue().encode("utf-8-sig")
