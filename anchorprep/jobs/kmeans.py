"""Fit anchors, for one k or for a range of them."""

from msgspec.structs import replace

from anchorprep.clustering.bins import bin_shapes
from anchorprep.config.yaml_form import dump_config
from anchorprep.errors import about
from anchorprep.fitting.recipe import Recipe
from anchorprep.fitting.refit import refit, with_fitted
from anchorprep.fitting.result import Fitted, compare
from anchorprep.fitting.sweep import sweep, usable_ks
from anchorprep.jobs.inputs import Job
from anchorprep.report.formats import picture_format
from anchorprep.runtime import storage
from anchorprep.targets.layouts.table import layout_of


def kmeans(job: Job, k: int | range | None, recipe: Recipe, output: str | None, plot: str | None) -> Fitted:
    """With a range for k, this sweeps it and goes on with the k that it suggests."""
    k = sum(layout_of(job.config).counts) if k is None else k
    recipe.require_usable(job.config, usable_ks(k, job.config)[-1] if isinstance(k, range) else k)
    plot_format = picture_format(plot) if plot else ""
    annotations, config = job.read([output, plot])
    shapes = annotations.placed(config.resizing).shapes()
    bins, swept = bin_shapes(shapes), None
    with about(", ".join(job.sources)):
        if isinstance(k, range):
            swept = sweep(annotations, shapes, bins, config, k, recipe, job.workers)
            fitted = with_fitted(config, swept.anchors)
        else:
            fitted = refit(config, bins, k, recipe)
    result = compare(annotations, shapes, config, fitted, recipe)

    if plot:
        from anchorprep.report import plots

        figure = plots.sweep_plot(swept) if swept else plots.shape_plot(shapes, result)
        storage.write_atomic(plot, plots.render(figure, plot_format))
    if output:
        storage.write_atomic(output, dump_config(fitted).encode())
    return replace(result, sweep=swept.rows, suggested_k=swept.suggested_k) if swept else result
