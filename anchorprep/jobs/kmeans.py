"""Fit anchors, for one k or for a range of them."""

from functools import partial

import numpy as np

from anchorprep.annotations import Annotations, Summary
from anchorprep.arrays import Array, owners
from anchorprep.clustering.bins import Bins, bin_shapes
from anchorprep.clustering.fit import require_shapes
from anchorprep.clustering.objectives import best_anchors
from anchorprep.config.load import dump_config
from anchorprep.config.model import Config, SideRatio
from anchorprep.errors import InputError, about
from anchorprep.files import storage
from anchorprep.jobs import fitting
from anchorprep.jobs.fitting import Recipe
from anchorprep.jobs.inputs import Job
from anchorprep.report.formats import picture_format
from anchorprep.targets.priors import Priors

_HELD_OUT_SHARE = 0.2
_HELD_OUT_FIT_BINS = 1000  # enough, as the choice of images moves that score far more
_WORTHWHILE_GAIN = 0.01  # in mean IoU, for each further anchor


def kmeans(job: Job, k: int | range | None, recipe: Recipe, output: str | None, plot: str | None) -> Summary:
    """With a range for k, this sweeps it and goes on with the k that it suggests."""
    k = job.config.anchor_count if k is None else k
    fitting.require_fittable(job.config, _usable(k, job.config)[-1] if isinstance(k, range) else k, recipe)
    plot_format = picture_format(plot) if plot else ""
    annotations, config = job.read([output, plot])
    shapes = annotations.shapes(config.size, config.resize)
    bins, summary = bin_shapes(shapes), annotations.summary()
    with about(", ".join(job.sources)):
        if isinstance(k, range):
            summary["sweep"], anchors = _sweep(job, annotations, shapes, bins, k, recipe)
            summary["suggested_k"] = _suggestion(summary["sweep"], _usable(k, config))
            fitted = fitting.with_fitted(config, anchors[summary["suggested_k"]])
        else:
            fitted = fitting.refit(config, bins, k, recipe)
    summary |= {"method": recipe.method, "objective": recipe.objective_for(config)}
    summary |= _scores(shapes, fitted, config, summary["objective"] == "ratio" or isinstance(config.matcher, SideRatio))

    if plot:
        from anchorprep.report import plots

        figure = plots.sweep_plot(summary) if "sweep" in summary else plots.shape_plot(shapes, summary)
        storage.write_atomic(plot, plots.render(figure, plot_format))
    if output:
        storage.write_atomic(output, dump_config(fitted).encode())
    return summary


def _scores(shapes: Array, fitted: Config, previous: Config, with_ratio: bool) -> Summary:
    anchors, before = Priors(fitted).shapes, Priors(previous).shapes
    owner, iou = best_anchors(shapes, anchors)
    scores = fitting.anchor_summary(fitted) | {
        "anchor_shares": (np.bincount(owner, minlength=anchors.shape[1]) / len(owner)).round(6).tolist(),
        "mean_iou": fitting.mean(iou),
        "previous_mean_iou": fitting.mean_iou(shapes, before),
    }
    if with_ratio:
        scores |= fitting.ratio_scores(shapes, anchors)
        scores |= {f"previous_{name}": value for name, value in fitting.ratio_scores(shapes, before).items()}
    return scores


def _usable(ks: range, config: Config) -> list[int]:
    """The values of k that the config's levels can share equally."""
    if config.priors == "retinanet":
        raise InputError("--sweep compares free anchors; for retinanet, compare -k 15, -k 30 and -k 45")
    if not (usable := [k for k in ks if k % len(config.levels) == 0]):
        raise InputError(f"--sweep: no k in that range divides among the config's {len(config.levels)} levels")
    return usable


def _sweep(
    job: Job, annotations: Annotations, shapes: Array, bins: Bins, ks: range, recipe: Recipe
) -> tuple[list[Summary], dict[int, Array]]:
    """Each k is fitted twice: on all boxes, and on most images, to be scored on the others."""
    require_shapes(bins, _usable(ks, job.config)[0])
    ks = ks[: len(bins) - ks.start + 1]
    image = owners(annotations.box_count)[~annotations.box_ignored]
    with_boxes = np.random.default_rng(recipe.seed).permutation(np.flatnonzero(np.bincount(image)))
    held = np.isin(image, with_boxes[: int(len(with_boxes) * _HELD_OUT_SHARE)], kind="table")
    most = bin_shapes(shapes.compress(~held, axis=1)).coarsened(_HELD_OUT_FIT_BINS)
    held_shapes = shapes.compress(held, axis=1)

    fit, tested = recipe.fitter(job.config), [k for k in ks if held.any() and k <= len(most)]
    tasks = [partial(fit, bins, k) for k in ks] + [partial(fit, most, k) for k in tested]
    fits = map(fitting.rounded, job.workers.run(tasks, len(tasks), "fitting"))
    anchors, rows = {}, {}
    for k, fitted_on_all in zip(ks, fits):
        anchors[k] = fitted_on_all
        rows[k] = {"k": k, "mean_iou": fitting.mean_iou(shapes, fitted_on_all), "held_out_iou": None}
    for k, fitted_on_most in zip(tested, fits):
        rows[k]["held_out_iou"] = fitting.mean_iou(held_shapes, fitted_on_most)
    return list(rows.values()), anchors


def _suggestion(rows: list[Summary], usable: list[int]) -> int:
    """The k after which further anchors no longer earn their keep, on held-out images where there are any."""
    rows = [row for row in rows if row["k"] in usable]
    measure = "mean_iou" if any(row["held_out_iou"] is None for row in rows) else "held_out_iou"
    return int(max(rows, key=lambda row: row[measure] - _WORTHWHILE_GAIN * row["k"])["k"])
