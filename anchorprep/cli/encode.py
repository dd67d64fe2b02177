"""Write a data set's targets as shards, unless they are there already."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec.structs import replace

from anchorprep.cli import outputs, text
from anchorprep.cli.options import (
    AsJson,
    ConfigName,
    DetectorOptions,
    GateOptions,
    KeepAnchors,
    Markdown,
    ReadingOptions,
    RescueOptions,
    Sources,
    WorkerOptions,
    output_option,
    photo_option,
)
from anchorprep.cli.outputs import Output
from anchorprep.names import printable
from anchorprep.report import markdown, tables
from anchorprep.shards.destination import claim
from anchorprep.shards.encode import Encoded, encode
from anchorprep.shards.manifest import Settings

EXAMPLES = [
    "encode train.json -c anchors.yaml -o shards --with-images --images photos",
    "encode data.yaml --split val -c yolov5 --size 640x384 -o shards-val",
]


def run(
    *,
    sources: Sources,
    config_name: ConfigName,
    detector_options: DetectorOptions,
    keep_anchors: KeepAnchors = False,
    rescuing: RescueOptions,
    folder: Annotated[
        str, output_option("-o", "--output", metavar="DIR", help="A new or empty folder, or an s3:// prefix.")
    ],
    overwrite: Annotated[
        bool, output_option("--overwrite", help="Replace a different data set that is there.")
    ] = False,
    reuse: Annotated[
        str | None,
        output_option(metavar="FOLDER", help="Earlier shards to take unchanged images from, and to compare with."),
    ] = None,
    shard_size: Annotated[
        int | None,
        output_option(min=1, metavar="IMAGES", help="The most in a shard; 4096, or fewer if they are crowded."),
    ] = None,
    markdown_file: Markdown = None,
    as_json: AsJson = False,
    with_images: Annotated[
        bool, photo_option("--with-images", help="Store each photo, as the network sees it.")
    ] = False,
    image_format: Annotated[
        Literal["jpeg", "png"] | None, photo_option(help="For all images; by default JPEG for a JPEG, and else PNG.")
    ] = None,
    skip_bad_images: Annotated[
        bool, photo_option("--skip-bad-images", help="Leave out photos that are missing, damaged or of the wrong size.")
    ] = False,
    reading: ReadingOptions,
    gating: GateOptions,
    working: WorkerOptions,
) -> None:
    detector = detector_options.load(config_name, keep_anchors=keep_anchors)
    settings, gates = (
        Settings.of(rescuing.floor(), shard_size, with_images, image_format, skip_bad_images),
        gating.gates(),
    )
    files = [Output(markdown_file, outputs.NOTES)]
    outputs.require_no_input(files, detector.files)
    outputs.require_own_kind(files, overwrite=False)
    with claim(folder, overwrite) as destination, working.workers() as workers:  # workers stop before the tidying
        annotations = reading.read(sources, detector.config, workers)
        outputs.require_no_input(files, annotations.files())
        text.tell("warning", *detector.warnings(annotations))
        config = reading.complete(detector.config, annotations)
        result = encode(annotations, config, settings, gates, destination, reuse, workers, text.tell)
    result = replace(result, trainer=detector.trainer)
    if markdown_file:
        outputs.write_summary(markdown_file, markdown.encoded(result, folder), markdown.encoded_pattern(folder))
    text.finish(result, as_json, _lines(result, folder), result.failed, [markdown_file])


def _lines(result: Encoded, folder: str) -> Iterator[str]:
    yield from text.reading(result)
    yield f"Detector: {tables.detector_text(result, result.trainer)}"
    if result.photo_folder:
        yield f"Photos: in {printable(result.photo_folder)}"
    rescued = f"{result.rescued:,} rescued, " if result.rescued else ""
    counts = f"{result.assigned:,} assigned, {rescued}{result.lost:,} lost"
    yield f"Boxes: {counts}; recall {result.recall:.2%}, mean IoU {result.mean_iou:.2%}"
    if result.reused_images:
        yield f"Reused {result.reused_images:,} of {text.count(result.images, 'image')}"
    if result.changes:
        yield from [*text.changes(result.changes), ""]
    if result.failed:
        yield "A gate failed, so nothing was written"
    elif result.up_to_date:
        yield f"{folder} already holds exactly this data set, so nothing was written"
    else:
        yield f"Wrote {text.count(result.targets, 'target')} in {text.count(result.shards, 'shard')} to {folder}"
