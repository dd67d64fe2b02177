"""The HTML report, and the complete list of boxes that goes with it."""

import csv
import io
from base64 import b64encode

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from anchorprep.annotations import Summary
from anchorprep.arrays import Array
from anchorprep.report import plots, tables
from anchorprep.report.tables import Table

_ROWS_ON_PAGE = 1000  # of each status
_BOX_COLUMNS = {"file": "Image file", "class": "Class", "image_id": "Image id", "box_id": "Box id"}
_BOX_COLUMNS |= {corner: corner for corner in ("x1", "y1", "x2", "y2")}
_SKIP_COLUMNS = {"file": "Annotation file", "reason": "Reason", "image_id": "Image id", "record": "Record"}


def report_page(
    summary: Summary, sources: list[str], shapes: Array, iou: Array, listed: dict[str, Array], list_name: str
) -> bytes:
    """One page that needs no network and runs no script."""
    environment = Environment(
        loader=PackageLoader("anchorprep.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    html = environment.get_template("page.html").render(
        summary=summary,
        sources=sources,
        tables=tables,
        shape_plot=b64encode(plots.render(plots.shape_plot(shapes, summary))).decode(),
        iou_plot=b64encode(plots.render(plots.iou_plot(iou, summary))).decode(),
        lists=[_listing(listed, status) for status in ("lost", "rescued", "skipped")],
        list_name=list_name,
    )
    return html.encode(errors="backslashreplace")


def _listing(listed: dict[str, Array], status: str) -> tuple[Table, int]:
    rows, columns = np.flatnonzero(listed["status"] == status), _SKIP_COLUMNS if status == "skipped" else _BOX_COLUMNS
    shown = zip(*(listed[name][rows[:_ROWS_ON_PAGE]] for name in columns))
    cells = [[f"{value:.1f}" if isinstance(value, float) else str(value) for value in row] for row in shown]
    return Table(f"{status.title()} boxes", list(columns.values()), cells, 3), len(rows)


def box_list(listed: dict[str, Array]) -> bytes:
    """CSV. A spreadsheet would run a name that starts like a formula, so those get a leading apostrophe."""
    columns = {name: values.tolist() for name, values in listed.items()}
    for name in ("file", "image_id", "class"):
        columns[name] = [f"'{text}" if text.startswith(tuple("=+-@\t\r'")) else text for text in columns[name]]
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values())])
    return text.getvalue().encode("utf-8-sig")
