"""Fit anchors, for one k or for a range of them."""

import os
from typing import cast

from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.cli import outputs
from anchorprep.cli.inputs import Job
from anchorprep.cli.outputs import Kind, Output, picture_format
from anchorprep.config_files import Detector
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.detector.yaml_form import dump_config
from anchorprep.errors import InputError, about
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import FitOptions, fit_config
from anchorprep.fitting.result import Fitted, compare
from anchorprep.fitting.sweep import sweep, usable_ks
from anchorprep.runtime import storage
from anchorprep.trainers.base import ModelFile, Needs
from anchorprep.trainers.registry import next_steps


def kmeans(
    job: Job,
    k: int | range | None,
    options: FitOptions,
    output: str | None,
    output_format: str | None,
    plot: str | None,
    overwrite: bool,
) -> Fitted:
    """With a range for k, this sweeps it and goes on with the k that it suggests."""
    detector = job.detector
    options.require_usable(detector.config, usable_ks(k, detector.config)[-1] if isinstance(k, range) else k)
    plot_format, model = picture_format(plot) if plot else "", _model_to_write(detector, output, output_format)
    files = [Output(output, _earlier_output(detector, model)), Output(plot, outputs.PLOT)]
    outputs.require_own_kind(files, overwrite)
    outputs.require_no_input(files[1:], detector.files)  # the config itself may be written again

    annotations, config = job.read(files)
    needs = _needs(annotations, config)
    job.warn_about_model(annotations, needs if model else None)
    boxes = BoxesToFit(Placed.of(annotations, config.resizing), annotations.classes, job.workers)
    with about(", ".join(job.sources)):
        swept = sweep(config, boxes, options, k) if isinstance(k, range) else None
        fit = fit_config(
            config, boxes, options, swept.suggested_k if swept else cast(int | None, k), detector.has_anchors
        )
    result = replace(compare(annotations, boxes, config, options, fit), trainer=detector.trainer)

    if output:
        data, changes = model.rewritten(fit.config, needs) if model else (dump_config(fit.config).encode(), [])
        storage.write_atomic(output, data)
        for change in changes:
            job.tell("note", f"{output}: changed {change}")
    if output and not storage.is_stream(output):
        result = replace(result, next_steps=next_steps(fit.config, model, job.sources, output))
    if plot:
        from anchorprep.report import plots

        figure = plots.sweep_plot(swept) if swept else plots.shape_plot(boxes.shapes, result)
        storage.write_atomic(plot, plots.render(figure, plot_format))
    return replace(result, sweep=swept.rows, suggested_k=swept.suggested_k) if swept else result


def _earlier_output(detector: Detector, model: ModelFile | None) -> Kind:
    """The files that may be replaced: those that differ from the new one in no more than this command writes."""
    if model:
        return Kind(f"a copy of {model.path} with other anchors", model.has_copy_at)
    return Kind("an anchorprep config of this detector and input", detector.has_config_at)


def _needs(annotations: Annotations, config: Config) -> Needs:
    """With a subset, the label files that the trainer reads may still hold the other classes."""
    are_declared = not config.subset and all(source.declares_classes for source in annotations.sources)
    return Needs(len(annotations.classes) if are_declared else None, int(annotations.box_count.max()))


def _model_to_write(detector: Detector, output: str | None, output_format: str | None) -> ModelFile | None:
    """The trainer's file, if the output is that file with new anchors."""
    suffix, model = os.path.splitext(output or "")[1].lower(), detector.model
    if output_format == "anchorprep" or not output:
        return None
    if model and (suffix in model.suffixes or output_format == "trainer"):
        model.require_input(detector.config.resizing)
        return model
    if suffix == ".cfg" or output_format == "trainer":
        raise InputError(f"{output}: a trainer's file is written only from its own original; give that to -c")
    return None
