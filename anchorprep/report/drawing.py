"""One image with its boxes and, level by level, the cells and anchors that they are assigned."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from anchorprep.arrays import Array, Floats
from anchorprep.names import printable
from anchorprep.report.plots import INK
from anchorprep.targets.assigner import Located
from anchorprep.targets.result import Status

BLANK = np.full((1, 1, 3), 255, np.uint8)  # stands in for a missing photo
LIGHT_GREY = 200
_MOST_LABELS = 40


def draw(title: str, pixels: Array, located: Located, classes: Sequence[str]) -> Figure:
    """The targets are those of one image, and `pixels` the network's input."""
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    targets, priors, anchors = located.targets, located.assigner.priors, located.anchors()
    levels, (height, width) = np.unique(targets.level).tolist(), pixels.shape[:2]
    columns = min(len(levels) + 1, 2 if len(levels) == 3 else 3)
    rows = -(-(len(levels) + 1) // columns)
    figure = Figure((5 * columns, rows * (5 * min(height / width, 2) + 0.3) + 0.4), layout="constrained")
    palette = colormaps["tab10"]([0, 1, 2, 4, 6, 8, 9, 5])
    colours = palette[np.arange(len(targets.box_code)) % len(palette)]
    colours[targets.box_code == Status.LOST] = (0.9, 0, 0, 1)
    colours[targets.box_code == Status.IGNORED] = (0.45, 0.45, 0.45, 1)

    axes = _panel(figure, (rows, columns, 1), pixels, printable(title)[-60:], 1)
    _rectangles(axes, targets.box_xyxy, edgecolors=colours, linewidths=1.8)
    for box in np.argsort(targets.box_code == Status.ASSIGNED, kind="stable")[:_MOST_LABELS]:
        status = "" if targets.box_code[box] == Status.ASSIGNED else f" ({targets.box_status[box]})"
        label = printable(classes[targets.box_class[box]])[:40] + status
        patch = {"facecolor": colours[box], "edgecolor": "none", "pad": 1}
        left, top = targets.box_xyxy[box, :2]
        axes.text(left, top, label, size=7, color="white", va="top", bbox=patch, parse_math=False, clip_on=True)

    for position, level in enumerate(levels, 2):
        here, (grid_rows, grid_columns, _) = targets.level == level, priors.grids[0, level]
        heading = f"Level {level}: {grid_columns} × {grid_rows} cells; targets: {here.sum()}"
        axes = _panel(figure, (rows, columns, position), pixels, heading, 0.55)
        shape = priors.first_shape[level]
        origin, step = priors.origin[:, shape] * priors.unit, priors.step[:, shape] * priors.unit
        axes.vlines(origin[0] + (np.arange(grid_columns + 1) - 0.5) * step[0], 0, height, color=INK, lw=0.3, alpha=0.35)
        axes.hlines(origin[1] + (np.arange(grid_rows + 1) - 0.5) * step[1], 0, width, color=INK, lw=0.3, alpha=0.35)
        box = targets.target_box[here]
        cells = np.unique(np.stack([targets.grid_x[here], targets.grid_y[here], box], axis=1), axis=0)
        centres = origin + cells[:, :2] * step
        _rectangles(
            axes, np.hstack([centres - step / 2, centres + step / 2]), facecolors=colours[cells[:, 2]], alpha=0.6
        )
        faintness = 1 if len(box) <= 3 * len(set(box)) else 0.45
        _rectangles(axes, anchors[here], edgecolors=colours[box], linewidths=0.9, linestyles="--", alpha=faintness)
        _rectangles(axes, targets.box_xyxy[np.unique(box)], edgecolors=colours[np.unique(box)], linewidths=1.8)

    keys = [
        Line2D([], [], color=INK, linewidth=1.8, label="Box"),
        Line2D([], [], color=INK, linewidth=0.9, linestyle="--", label="Assigned anchor"),
        Patch(color=INK, alpha=0.6, label="Assigned cell"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _panel(figure: Figure, place: tuple[int, int, int], pixels: Array, title: str, alpha: float) -> Axes:
    height, width = pixels.shape[:2]
    axes = figure.add_subplot(*place, xticks=[], yticks=[])
    axes.imshow(pixels, extent=(0, width, height, 0), alpha=alpha)
    axes.set_autoscale_on(False)
    axes.set_title(title, loc="left", size=10, parse_math=False)
    return axes


def _rectangles(axes: Axes, xyxy: Floats, **style: Any) -> None:
    outlines = list(xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    style = {"facecolors": "none", "edgecolors": "none"} | style
    axes.add_collection(PolyCollection(outlines, **style), autolim=False)
