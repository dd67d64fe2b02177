"""The commands. Each loads its job only when it is the one asked for."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option, Typer

from anchorprep import __version__
from anchorprep.cli.grammar import with_option_groups
from anchorprep.cli.options import (
    CONFIG_HELP,
    AsJson,
    ConfigName,
    DetectorOptions,
    Folder,
    GateOptions,
    KeepAnchors,
    Overwrite,
    ReadingOptions,
    RescueOptions,
    Sources,
    StorageOptions,
    WorkerOptions,
    span,
)


def _examples(*lines: str) -> str:
    return "\b\nexamples:\n" + "\n".join(f"  anchorprep {line}" for line in lines)  # \b keeps the line breaks


app = Typer(
    help="Fit anchors to your boxes and precompute training targets for anchor-based detectors.",
    epilog=_examples("kmeans train.json -c yolov3 -o anchors.yaml", "encode train.json -c anchors.yaml -o shards")
    + "\n\nexit codes: 0 done; 1 a gate or a verification failed; 2 bad usage or input",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _command(*examples: str) -> Callable[[Callable[..., None]], Any]:
    return lambda function: app.command(epilog=_examples(*examples))(with_option_groups(function))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"anchorprep {__version__}", flush=True)
        raise Exit


@app.callback()
def _program(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    pass


@_command(
    "kmeans train.json -o anchors.yaml",
    "kmeans train.json -c yolov3 -o anchors.yaml",
    "kmeans obj.data -c yolov4-tiny.cfg -o mine.cfg",
    "kmeans VOC2012 --sweep 1-12 --plot sweep.png",
)
def kmeans(
    *,
    sources: Sources,
    config: Annotated[
        str | None,
        Option("-c", "--config", metavar="CONFIG", help=f"{CONFIG_HELP} Without it: plain k-means, for 416x416."),
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write the config, or the model file, with the anchors."),
    ] = None,
    output_format: Annotated[
        Literal["anchorprep", "trainer"] | None,
        Option("--format", help="Of -o; by default the trainer's if it has the suffix of the model file."),
    ] = None,
    overwrite: Overwrite = False,
    k: Annotated[
        int | None,
        Option("-k", min=1, metavar="K", help="This many anchors, whatever the gain; 5 without -c."),
    ] = None,
    sweep: Annotated[
        range | None,
        Option(parser=span, metavar="1-12", help="Compare each k in a range, and go on with the suggested one."),
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the box shapes and anchors, or the sweep (.png, .svg, .pdf).")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Of any fit but the default one for -c.")] = 0,
    objective: Annotated[
        Literal["training", "iou", "ratio"],
        Option(help="What suits the detector; or the pure optimum of mean IoU, or of YOLOv5's fitness."),
    ] = "training",
    method: Annotated[
        Literal["best", "iou-mean", "euclidean"], Option(help="The last two are the YOLOv2 paper's.")
    ] = "best",
    detector: DetectorOptions,
    reading: ReadingOptions,
    working: WorkerOptions,
    as_json: AsJson = False,
) -> None:
    """Fit anchors to the boxes."""
    from anchorprep.cli import inputs, text
    from anchorprep.cli.kmeans import kmeans
    from anchorprep.fitting.fit import FitOptions

    if k and sweep:
        raise BadParameter("give -k or --sweep, not both")
    model, is_given = inputs.detector(config or "yolov2", detector, is_for_fitting=True), config or detector.anchors
    if not is_given:  # the preset lends only its input and its count
        model = model._replace(has_anchors=False)
    with inputs.job(sources, model, reading, working) as job:
        result = kmeans(job, sweep or k, FitOptions(method, objective, seed), output, output_format, plot, overwrite)
    text.finish(result, as_json, text.kmeans(result, bool(is_given), output, plot), files=(output, plot))


@_command(
    "encode train.json -c anchors.yaml -o shards --with-images --images photos",
    "encode data.yaml --split val -c yolov5 --size 640x384 -o shards-val",
)
def encode(
    *,
    sources: Sources,
    config: ConfigName,
    output: Annotated[str, Option("-o", "--output", metavar="DIR", help="A new or empty folder, or an s3:// prefix.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a different data set that is there.")] = False,
    storing: StorageOptions,
    detector: DetectorOptions,
    keep_anchors: KeepAnchors = False,
    reading: ReadingOptions,
    rescuing: RescueOptions,
    gating: GateOptions,
    working: WorkerOptions,
    as_json: AsJson = False,
) -> None:
    """Assign boxes to cells and anchors, and write the targets as Parquet shards."""
    from anchorprep.cli import inputs, text
    from anchorprep.cli.encode import encode

    with inputs.job(sources, inputs.detector(config, detector, keep_anchors=keep_anchors), reading, working) as job:
        result = encode(job, output, inputs.settings(job, rescuing, storing), inputs.gates(gating), overwrite)
    text.finish(result, as_json, text.encode(result, output), result.failed)


@_command(
    "check train.json -c anchors.yaml --min-iou 0.6 --report report.html",
    'check train.json -c yolov3-tiny --anchors "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"',
)
def check(
    *,
    sources: Sources,
    config: ConfigName,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a report, and FILE.boxes.csv beside it.")
    ] = None,
    markdown: Annotated[
        str | None, Option(metavar="FILE", help="Write a summary, or add it to a CI job's page.")
    ] = None,
    overwrite: Overwrite = False,
    val: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Score this split beside the first; repeat it for more sources."),
    ] = None,
    fail_on_refit: Annotated[bool, Option("--fail-on-refit", help="Exit with 1 if the verdict is refit.")] = False,
    detector: DetectorOptions,
    keep_anchors: KeepAnchors = False,
    reading: ReadingOptions,
    rescuing: RescueOptions,
    gating: GateOptions,
    working: WorkerOptions,
    as_json: AsJson = False,
) -> None:
    """Score a config's anchors, and gate a CI job on them."""
    from anchorprep.cli import inputs, text
    from anchorprep.cli.check import check

    with inputs.job(sources, inputs.detector(config, detector, keep_anchors=keep_anchors), reading, working) as job:
        rescue_iou, gates = inputs.rescue_iou(rescuing), inputs.gates(gating, fail_on_refit)
        result = check(job, val or [], rescue_iou, gates, report, markdown, overwrite)
    text.finish(result, as_json, text.check(result, report, markdown), result.failed, (report, markdown))


@_command("verify shards --against train.json")
def verify(
    *,
    folder: Folder,
    against: Annotated[
        list[str] | None, Option(metavar="SOURCE...", help="Also tell what has changed, or else the AP ceiling.")
    ] = None,
    images: Annotated[str | None, Option(metavar="DIR", help="As it was given to encode.")] = None,
    working: WorkerOptions,
    as_json: AsJson = False,
) -> None:
    """Check that an encoded folder is whole and sound."""
    from anchorprep.cli import inputs, text
    from anchorprep.shards.verify import verify

    with inputs.workers(working) as workers:
        result = verify(folder, against or [], images, workers)
    text.finish(result, as_json, text.verify(result, folder), result.failed)


@_command("decode shards -o decoded.json", "decode shards -o targets.parquet")
def decode(
    *,
    folder: Folder,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="A .json, .parquet or .csv file.")],
    only_targets: Annotated[bool, Option("--only-targets", help="Leave out lost and ignored boxes.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Turn shards back into COCO JSON, or into a table with a row for each target."""
    from anchorprep.cli import text
    from anchorprep.cli.decode import decode

    result = decode(folder, output, only_targets, overwrite)
    text.finish(result, as_json, text.decode(result, output), files=[output])


@_command("show shards 139 --images val2017 -o picture.png")
def show(
    *,
    folder: Folder,
    image_id: Annotated[str, Argument(metavar="IMAGE_ID", help="As the shards have it.")],
    output: Annotated[str, Option("-o", "--output", metavar="FILE.png", help="Where to draw.")],
    source: Annotated[
        int | None, Option(min=0, metavar="N", help="Which source, from 0, if several have that id.")
    ] = None,
    images: Annotated[str | None, Option(metavar="DIR", help="Where the photo is, if not in the shards.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Draw one image's boxes, cells and anchors."""
    from anchorprep.cli import text
    from anchorprep.cli.show import show

    result = show(folder, image_id, source, images, output, overwrite)
    text.finish(result, as_json, text.show(result, output), files=[output])


@_command("export anchors.yaml --to darknet --round")
def export(
    *,
    config: Annotated[str, Argument(metavar="CONFIG", help=CONFIG_HELP)],
    to: Annotated[
        Literal["darknet", "yolov5", "mmdet", "mmyolo", "keras", "paddle", "torchvision", "detectron2", "effdet"],
        Option(help="The trainer."),
    ],
    whole_pixels: Annotated[
        bool | None, Option("--round/--no-round", help="Whole pixels; by default for paddle alone.")
    ] = None,
    as_function: Annotated[
        bool, Option("--function", help="For torchvision and effdet: print a function that builds the model.")
    ] = False,
    detector: DetectorOptions,
    as_json: AsJson = False,
) -> None:
    """Print anchors in a trainer's own syntax."""
    from anchorprep.cli import inputs, text
    from anchorprep.cli.export import export

    result = export(inputs.detector(config, detector).config, to, whole_pixels, as_function)
    if to == "keras":  # its file has no room for a comment
        text.tell("note", "these anchors are for an input of {}x{}".format(*result.size))
    text.finish(result, as_json, [result.text])
