"""Fit anchors, for one k or for a range of them."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

from msgspec import UNSET
from msgspec.structs import replace
from typer import BadParameter, Option

from anchorprep import limits
from anchorprep.annotations import Annotations
from anchorprep.cli import outputs, text
from anchorprep.cli.options import (
    CONFIG_HELP,
    AsJson,
    DetectorOptions,
    Overwrite,
    ReadingOptions,
    Sources,
    WorkerOptions,
    detector_option,
    output_option,
)
from anchorprep.cli.outputs import Kind, Output
from anchorprep.config_files import Detector
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.detector.yaml_form import dump_config
from anchorprep.errors import InputError, about
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import FitOptions, class_loss, fit_config
from anchorprep.fitting.result import Fitted, compare
from anchorprep.fitting.sweep import sweep, usable_ks
from anchorprep.names import printable
from anchorprep.report import tables
from anchorprep.report.tables import Table
from anchorprep.runtime import storage
from anchorprep.trainers.base import ModelFile, Needs
from anchorprep.trainers.registry import next_steps

EXAMPLES = [
    "kmeans train.json -o anchors.yaml",
    "kmeans train.json -c yolov3 -o anchors.yaml",
    "kmeans obj.data -c yolov4-tiny.cfg -o mine.cfg",
    "kmeans VOC2012 --sweep 1-12 --plot sweep.png",
]

fit_option = partial(Option, rich_help_panel="The fit")


def _range_of_k(text: str) -> range:
    low, _, high = text.partition("-")
    if not (low.isdecimal() and high.isdecimal() and 1 <= int(low) <= int(high) <= limits.ANCHORS):
        raise BadParameter(f"{text!r} is not a range within 1-{limits.ANCHORS}, such as 1-12")
    return range(int(low), int(high) + 1)


def run(
    *,
    sources: Sources,
    config_name: Annotated[
        str | None,
        detector_option("-c", "--config", metavar="CONFIG", help=f"{CONFIG_HELP} Without it: five for 416x416."),
    ] = None,
    detector_options: DetectorOptions,
    k: Annotated[
        int | None,
        fit_option("-k", min=1, metavar="K", help="This many k-means centres, whatever the gain; 5 without -c."),
    ] = None,
    ks: Annotated[
        range | None,
        fit_option("--sweep", parser=_range_of_k, metavar="1-12", help="Compare each k in a range, and take the best."),
    ] = None,
    seed: Annotated[
        int, fit_option(min=0, max=2**32 - 1, metavar="N", help="For k-means. The default fit for -c takes none.")
    ] = 0,
    objective: Annotated[
        Literal["training", "iou", "ratio"],
        fit_option(help="What suits the detector; or the pure optimum of mean IoU, or of YOLOv5's fitness."),
    ] = "training",
    method: Annotated[
        Literal["best", "iou-mean", "euclidean"], fit_option(help="The last two are the YOLOv2 paper's.")
    ] = "best",
    output: Annotated[
        str | None,
        output_option("-o", "--output", metavar="FILE", help="Write the config, or the model file, with the anchors."),
    ] = None,
    output_format: Annotated[
        Literal["anchorprep", "trainer"] | None,
        output_option("--format", help="The form of -o; by default the trainer's, if it has the model file's suffix."),
    ] = None,
    plot: Annotated[
        str | None,
        output_option(metavar="FILE", help="Draw the box shapes and anchors, or the sweep (.png, .svg, .pdf)."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: ReadingOptions,
    working: WorkerOptions,
) -> None:
    if k and ks:
        raise BadParameter("give -k or --sweep, not both")
    detector = detector_options.load(config_name or "yolov2", is_for_fitting=True)
    if not (config_name or detector_options.anchors):  # the preset lends only its input and its count
        detector = detector._replace(has_anchors=False)
    options = FitOptions(method, objective, seed)
    options.require_usable(detector.config, usable_ks(ks, detector.config)[-1] if ks else k)
    plot_format, model = outputs.plot_format(plot) if plot else "", _model_to_write(detector, output, output_format)
    files = [Output(output, _earlier_output(detector, model)), Output(plot, outputs.PLOT)]
    outputs.require_own_kind(files, overwrite)
    outputs.require_no_input(files[1:], detector.files)  # the config itself may be written again

    with working.workers() as workers:
        annotations = reading.read(sources, detector.config, workers)
        outputs.require_no_input(files, annotations.files())
        config = reading.complete(detector.config, annotations)
        needs = _needs(annotations, config)
        text.tell("warning", *detector.warnings(annotations, needs if model else None))
        boxes = BoxesToFit(Placed.of(annotations, config.resizing), annotations.classes, workers)
        with about(", ".join(sources)):
            swept = sweep(config, boxes, options, ks) if ks else None
            fit = fit_config(config, boxes, options, swept.suggested_k if swept else k, detector.has_anchors)
        if (k or ks) and detector.has_anchors and (loss := class_loss(config, fit.config, boxes)):
            text.tell("warning", f"these anchors take {loss}")
        result = replace(compare(annotations, boxes, config, options, fit), trainer=detector.trainer)
    if swept:
        result = replace(result, sweep=swept.rows, suggested_k=swept.suggested_k)

    if output:
        data, changes = model.rewritten(fit.config, needs) if model else (dump_config(fit.config).encode(), [])
        storage.write_atomic(output, data)
        text.tell("note", *(f"{output}: changed {change}" for change in changes))
    if output and not storage.is_stream(output):
        has_images = not model and config.channels <= 3 and all(source.has_photos() for source in annotations.sources)
        encode_options = [*reading.words(), *["--with-images"] * has_images]
        result = replace(result, next_steps=next_steps(fit.config, model, sources, output, encode_options))
    if plot:
        from anchorprep.report import plots

        figure = plots.sweep_plot(swept) if swept else plots.shape_plot(boxes.shapes, result)
        storage.write_atomic(plot, plots.render(figure, plot_format))
    text.finish(
        result, as_json, _lines(result, detector.has_anchors, bool(k or ks), output, plot), files=(output, plot)
    )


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
        model.require_rewritable()
        return model
    if suffix == ".cfg" or output_format == "trainer":
        raise InputError(f"{output}: a trainer's file is written only from its own original; give that to -c")
    return None


def _lines(result: Fitted, had_anchors: bool, was_counted: bool, *files: str | None) -> Iterator[str]:
    yield from text.reading(result)
    if result.sweep is not UNSET:
        rows = [
            [str(row.k), f"{row.mean_iou:.2%}", "-" if row.held_out_iou is None else f"{row.held_out_iou:.2%}"]
            for row in result.sweep
        ]
        yield from text.table(Table("Mean IoU against k", ["k", "All boxes", "Held-out images"], rows, 0))
        yield f"\nSuggested k: {result.suggested_k}; within this range, more gain under 1 point each."
    yield from text.table(tables.fitted_anchors(result))
    if any(result.spare):
        yield "  The boxes need no more working anchors: near-copies would split one kind of object between outputs."
        yield "  Spare anchors are ordinary shapes that fill up the head, so that checkpoints still load."
    yield ""
    yield from _fit_figures(result, had_anchors and not result.kept)
    if result.kept_reason:
        yield f"Kept the given anchors: {printable(result.kept_reason)}."
        yield f"To fit new ones anyway, pass -k {len(result.anchors)}."
    if had_anchors and was_counted:
        yield "A pretrained detector is safer without -k or --sweep: the default fit moves only what gains."
    if result.refit_reason:
        yield f"Changed the anchors: {printable(result.refit_reason)}."
    yield from text.wrote(files)
    if result.next_steps:
        yield from ["\nTo train with it:", *(f"  {printable(line)}" for line in result.next_steps)]


def _fit_figures(result: Fitted, is_compared: bool) -> Iterator[str]:
    if result.placed_iou is not UNSET:
        yield f"Placed IoU {result.placed_iou:.2%}, with {result.matched:.2%} of the boxes matched"
    for name, now, before in (
        ("Mean IoU", result.mean_iou, result.previous_mean_iou),
        ("Fitness", result.fitness, result.previous_fitness),
        ("Best possible recall", result.best_possible_recall, result.previous_best_possible_recall),
    ):
        if now is not UNSET:
            yield f"{name} {now:.2%}" + (f" (previous anchors: {before:.2%})" if is_compared else "")
