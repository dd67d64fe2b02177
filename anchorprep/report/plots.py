"""Plots of box shapes, IoUs and sweeps. Figures are built without pyplot, so no window or global state is involved."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from anchorprep.arrays import Floats, Shapes
from anchorprep.check.score import Score
from anchorprep.fitting.result import Fitted
from anchorprep.fitting.sweep import Sweep

BLUE, ORANGE, INK = "#2f6fb3", "#d9480f", "#1f2933"
LEVEL_COLOURS = ("#ffd43b", "#ff8c1a", "#e03131", "#cc5de8", "#2fb344", "#ffffff")
_DENSITY = LinearSegmentedColormap.from_list("density", ["#dbe9f6", "#6aa5d8", "#123a6b"])


def render(figure: Figure, file_format: str = "png") -> bytes:
    """The same figure gives the same bytes: no dates or random ids."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    # Every format names its maker but JPEG. `cli.outputs` tells a plot from a photo by that.
    signed: dict[str, Any] = {"pil_kwargs": {"comment": "Matplotlib"}} if file_format.startswith("jp") else {}
    with matplotlib.rc_context({"svg.hashsalt": "anchorprep"}), BytesIO() as file:
        figure.savefig(file, format=file_format, dpi=130, metadata=undated, **signed)
        return file.getvalue()


def shape_plot(shapes: Shapes, summary: Score | Fitted, refit: Sequence[Sequence[float]] = ()) -> Figure:
    """The density of (2, N) box shapes on log axes, under the summary's anchors and any refitted ones."""
    figure, axes = _figure(6.4, 5.6, "Width in input pixels", "Height in input pixels")
    anchors, levels = np.array(summary.anchors), np.array(summary.anchor_levels)
    refitted = np.array(refit).reshape(-1, 2)
    marked = np.vstack([anchors, refitted])
    smallest = np.quantile(shapes, 0.002)  # a few specks must not squeeze the rest; they count in the edge cells
    low = np.log2(min(max(float(smallest), 0.5), marked.min())) - 0.5
    high = np.log2(max(float(shapes.max()), marked.max())) + 0.3
    cells = int(np.clip(np.sqrt(shapes.shape[1]), 32, 80))
    column, row = ((np.log2(shapes) - low) * (cells / (high - low))).clip(0, cells - 1).astype(np.intp)
    counts = np.bincount(row * cells + column, minlength=cells**2).reshape(cells, cells)
    edges = np.logspace(low, high, cells + 1, base=2)
    norm = LogNorm(1, max(int(counts.max()), 10))
    mesh = axes.pcolormesh(edges, edges, np.where(counts, counts, np.nan), cmap=_DENSITY, norm=norm, rasterized=True)
    figure.colorbar(mesh, label="Boxes", shrink=0.75, format="%d").minorticks_off()

    area = 70 if len(anchors) <= 16 else 34
    for level, stride in enumerate(summary.strides):
        colour, label = LEVEL_COLOURS[level % len(LEVEL_COLOURS)], f"Stride {stride}" if stride else "Whole input"
        widths, heights = anchors[levels == level].T
        axes.scatter(widths, heights, s=area, color=colour, edgecolor=INK, label=label, zorder=3)
    if len(refitted):  # open and larger, so that an anchor in the same place shows through
        widths, heights = refitted.T
        axes.scatter(
            widths, heights, s=3 * area, marker="s", color="none", edgecolor=INK, label="After a refit", zorder=2
        )
    ticks = 2.0 ** np.arange(np.ceil(low), high)
    axes.set(xscale="log", yscale="log", xlim=edges[[0, -1]], ylim=edges[[0, -1]], aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_minor_locator(NullLocator())
    axes.set_title(f"{shapes.shape[1]:,} boxes, {len(anchors)} anchors: mean IoU {summary.mean_iou:.1%}", loc="left")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, handletextpad=0.1, columnspacing=1)
    return figure


def iou_plot(iou: Floats, summary: Score) -> Figure:
    figure, axes = _figure(6.4, 5.6, "IoU of a box's shape with its best anchor", "Boxes")
    counts, edges = np.histogram(iou.clip(0, 1), 40, (0, 1))
    axes.stairs(counts, edges, fill=True, color=BLUE)
    axes.axvline(summary.mean_iou, color=ORANGE, label=f"Mean, {summary.mean_iou:.1%}")
    axes.set_title(f"Below IoU 50%: {np.count_nonzero(iou < 0.5):,} of {len(iou):,} boxes", loc="left")
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", frameon=False)
    return figure


def sweep_plot(sweep: Sweep) -> Figure:
    figure, axes = _figure(6.4, 4.2, "Anchors (k)", "Mean IoU")
    ks, on_all, held_out = np.array([(row.k, row.mean_iou, row.held_out_iou) for row in sweep.rows], float).T
    axes.plot(ks, on_all, "o-", color=BLUE, label="All boxes", ms=4)
    axes.plot(ks, held_out, "s--", color=ORANGE, label="Held out", ms=4)
    axes.axvline(sweep.suggested_k, color=INK, linestyle=":", label=f"Suggested: k = {sweep.suggested_k}")
    axes.xaxis.set_major_locator(MaxNLocator(nbins=16, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def _figure(width: float, height: float, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
