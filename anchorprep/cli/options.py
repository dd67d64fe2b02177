"""The options that several commands share. Nothing heavy is imported here, so --help is quick."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from anchorprep.limits import ANCHORS
from anchorprep.names import canonical

PRESETS = (
    "yolov2, yolov2-voc, yolov3, yolov3-tiny, yolov4, yolov4-tiny, yolov5, yolov5-p6, yolov7, yolov7-tiny, "
    "tinyssd, ssd300, ssdlite, retinanet, faster-rcnn, efficientdet, atss"
)
CONFIG_HELP = (
    f"A darknet .cfg, a YOLOv5 or v7 model YAML, an anchorprep config, an encoded folder, or a preset: {PRESETS}."
)


def span(text: str) -> range:
    low, _, high = text.partition("-")
    if not (low.isdecimal() and high.isdecimal() and 1 <= int(low) <= int(high) <= ANCHORS):
        raise BadParameter(f"{text!r} is not a range within 1-{ANCHORS}, such as 1-12")
    return range(int(low), int(high) + 1)


def stride_list(text: str) -> list[int]:
    if not re.fullmatch(r"[\s,]*(\d{1,7}([\s,]+|$))+", text):
        raise BadParameter(f"{text!r} is not whole numbers such as 8,16,32", param_hint="--strides")
    return list(map(int, re.findall(r"\d+", text)))


def class_names(text: str) -> tuple[str, ...]:
    import csv

    names = [canonical(name) for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise BadParameter("give class names with commas between them", param_hint="--classes")
    return tuple(dict.fromkeys(filter(None, names)))


Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="A COCO file, a VOC folder or split list, or a YOLO folder, data YAML or .data file; local or s3://.",
    ),
]
Folder = Annotated[str, Argument(metavar="DIR", help="An encoded folder.")]
ConfigName = Annotated[str, Option("-c", "--config", metavar="CONFIG", help=CONFIG_HELP)]
KeepAnchors = Annotated[bool, Option("--keep-anchors", help="Use fitted anchors at another size or resize mode.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that is of another kind than the output.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON summary on stdout, and nothing else.")]


@dataclass(frozen=True)
class DetectorOptions:
    size: Annotated[
        str | None, Option(metavar="WxH", help="The network's input: 416, or 608x352 with the width first.")
    ] = None
    resize: Annotated[
        Literal["stretch", "letterbox", "pad", "shortest"] | None, Option(help="How images are fitted to the input.")
    ] = None
    anchors: Annotated[
        str | None, Option(metavar="TEXT", help="Anchors pasted from a trainer, in place of the config's.")
    ] = None
    anchor_units: Annotated[Literal["pixels", "cells"] | None, Option(help="Of --anchors; pixels by default.")] = None
    strides: Annotated[
        str | None, Option(metavar="8,16,32", help="Of a model file's heads, in its order, if its layers hide them.")
    ] = None
    darknet: Annotated[
        Literal["alexeyab", "pjreddie"] | None, Option(help="The fork that a .cfg is for; AlexeyAB's by default.")
    ] = None


@dataclass(frozen=True)
class ReadingOptions:
    classes: Annotated[str | None, Option(metavar="A,B", help="Keep these classes alone.")] = None
    images: Annotated[
        str | None, Option(metavar="DIR", help="Where the photos are, for --with-images and for missing sizes.")
    ] = None
    image_size: Annotated[
        str | None, Option(metavar="WxH", help="One size for all images whose size the annotations lack.")
    ] = None
    split: Annotated[
        str | None, Option(metavar="NAME", help="The split of a data YAML or .data file; train by default.")
    ] = None
    voc_origin: Annotated[
        int | None,
        Option(min=0, max=1, metavar="0|1", help="What VOC corners count from; told from the boxes by default."),
    ] = None
    difficult: Annotated[bool, Option("--difficult", help="Train on VOC's difficult boxes.")] = False
    force: Annotated[bool, Option("--force", help="Go on even if over half the boxes are skipped or clipped.")] = False


@dataclass(frozen=True)
class StorageOptions:
    with_images: Annotated[bool, Option("--with-images", help="Store each image, as the network sees it.")] = False
    image_format: Annotated[
        Literal["jpeg", "png"] | None, Option(help="For all images; by default JPEG for a JPEG, and else PNG.")
    ] = None
    skip_bad_images: Annotated[
        bool, Option("--skip-bad-images", help="Leave out photos that are missing, damaged or of the wrong size.")
    ] = False
    shard_size: Annotated[
        int | None, Option(min=1, metavar="IMAGES", help="At most; 4096 by default, or fewer if crowded.")
    ] = None


@dataclass(frozen=True)
class WorkerOptions:
    jobs: Annotated[
        int | None,
        Option(
            "-j",
            "--jobs",
            min=1,
            max=1024,
            metavar="N",
            help="Processes; by default all cores, and none for small inputs.",
        ),
    ] = None
    scheduler: Annotated[str | None, Option(metavar="tcp://HOST:PORT", help="Use a Dask cluster instead.")] = None


@dataclass(frozen=True)
class RescueOptions:
    rescue: Annotated[
        bool | None,
        Option("--rescue/--no-rescue", help="Give a free slot to boxes that the trainer would lose; off by default."),
    ] = None
    rescue_iou: Annotated[
        float | None,
        Option(min=0, max=1, metavar="X", help="The least IoU of a rescue, 0.2 by default; implies it."),
    ] = None


@dataclass(frozen=True)
class GateOptions:
    min_iou: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit with 1 below this mean IoU, 0 to 1.")
    ] = None
    min_recall: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit with 1 below this recall, 0 to 1.")
    ] = None
    max_skipped: Annotated[
        int | None, Option(min=0, metavar="N", help="Exit with 1 if more boxes than this are skipped.")
    ] = None
