"""The command line's grammar and help. It imports nothing heavy, so --help is instant."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Callable
from functools import partial
from typing import Any

from anchorprep import __version__
from anchorprep.limits import ANCHORS
from anchorprep.names import canonical

PRESETS = "yolov2, yolov2-voc, yolov3, yolov3-tiny, yolov4, yolov5, tinyssd, ssd300, retinanet, atss"
_CONFIG_HELP = f"a YAML file, an encoded folder, or a preset: {PRESETS}"
_FORMATTER = partial(RawDescriptionHelpFormatter, width=100, max_help_position=30)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="anchorprep",
        description="Fit anchors to your boxes and precompute training targets for anchor-based detectors.",
        epilog=_examples("kmeans train.json -c yolov3 -o anchors.yaml", "encode train.json -c anchors.yaml -o shards")
        + "\n\nexit codes: 0 done; 1 a gate or a verification failed; 2 bad usage or input",
        formatter_class=_FORMATTER,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"anchorprep {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, add_options, *examples) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=_examples(*examples),
            formatter_class=_FORMATTER,
            allow_abbrev=False,
        )
        add_options(command)
        command.add_argument("--json", action="store_true", help="print one JSON summary on stdout, and nothing else")
    return parser


def _kmeans(parser: ArgumentParser) -> None:
    _sources(parser, default_config="yolov2")
    add, count = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    count("-k", type=_whole(1), help="the number of anchors (default: the config's)")
    count("--sweep", type=_span, metavar="1-12", help="compare each k in a range, and go on with the suggested one")
    add("-o", "--output", metavar="FILE", help="write the config with the new anchors, ready for encode -c")
    add("--plot", metavar="FILE", help="draw the box shapes and anchors, or the sweep (.png, .svg, .pdf)")
    add("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="(default: 0)")
    add("--objective", choices=["iou", "ratio"], help="maximise mean IoU, or YOLOv5's fitness (that preset's default)")
    add("--method", choices=["best", "iou-mean", "euclidean"], default="best", help="the last two: the YOLOv2 paper's")


def _encode(parser: ArgumentParser) -> None:
    _sources(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="a new or empty folder, or an s3:// prefix")
    add("--overwrite", action="store_true", help="replace the data set that is there")
    add("--shard-size", type=_whole(1), metavar="IMAGES", help="(default: 4096, or fewer for crowded images)")
    _assignment(parser)


def _check(parser: ArgumentParser) -> None:
    _sources(parser)
    parser.add_argument("--report", metavar="FILE.html", help="write a report, and FILE.boxes.csv beside it")
    parser.add_argument("--markdown", metavar="FILE", help="write a summary for a CI job's page")
    _assignment(parser)


def _verify(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--against", nargs="+", default=[], metavar="SOURCE", help="also check staleness, and give the AP ceiling"
    )
    parser.add_argument("--images", metavar="DIR", help="as it was given to encode")
    _workers(parser)


def _decode(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.json")
    parser.add_argument("--only-targets", action="store_true", help="leave out lost and ignored boxes")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that decode did not write")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("image_id", metavar="IMAGE_ID")
    parser.add_argument("--source", type=_whole(0), metavar="N", help="which source, from 0, if several have that id")
    parser.add_argument("--images", metavar="DIR", help="where the photo is")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.png")


def _export(parser: ArgumentParser) -> None:
    trainers = ["darknet", "yolov5", "mmdet", "mmyolo", "keras", "paddle", "torchvision"]
    parser.add_argument("config", metavar="CONFIG", help=_CONFIG_HELP)
    parser.add_argument("--to", required=True, choices=trainers)
    parser.add_argument("--round", action=BooleanOptionalAction, help="whole pixels (default: for paddle alone)")
    _pasted_anchors(parser.add_argument)


def _sources(parser: ArgumentParser, default_config: str | None = None) -> None:
    kinds = "a COCO JSON file, a VOC folder or split list, or a YOLO folder or data YAML; local or s3://"
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=kinds)
    add = parser.add_argument_group("detector").add_argument
    default = f" (default: {default_config})" if default_config else ""
    add("-c", "--config", default=default_config, required=not default_config, help=_CONFIG_HELP + default)
    add("--size", metavar="WxH", help="the network's input: 416, or 608x352 with the width first")
    add("--resize", choices=["stretch", "letterbox", "pad"], help="how images are fitted to the input")
    if not default_config:
        add("--keep-anchors", action="store_true", help="use fitted anchors at another size or resize mode")
    _pasted_anchors(add)

    add = parser.add_argument_group("reading").add_argument
    add("--classes", type=_names, metavar="A,B", help="keep these classes alone")
    add("--images", metavar="DIR", help="where the images are, for sizes that the annotations lack")
    add("--image-size", metavar="WxH", help="one size for all images whose size the annotations lack")
    add("--split", metavar="NAME", help="the split of a data YAML (default: train)")
    add("--voc-origin", type=int, choices=[0, 1], help="what VOC corners count from (default: told from the boxes)")
    add("--difficult", action="store_true", help="train on VOC's difficult boxes")
    add("--force", action="store_true", help="go on even if over half the boxes are skipped or clipped")
    _workers(parser)


def _pasted_anchors(add: Callable[..., Any]) -> None:
    add("--anchors", metavar='"10,13, 16,30, ..."', help="anchors pasted from a trainer, in place of the config's")
    add("--anchor-units", choices=["pixels", "cells"], help="of --anchors (default: pixels)")


def _workers(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("workers").add_argument
    add("-j", "--jobs", type=_whole(1, 1024), metavar="N", help="processes (default: all cores, none for small inputs)")
    add("--scheduler", metavar="tcp://HOST:PORT", help="use a Dask cluster instead")


def _assignment(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("rescue").add_argument
    add("--no-rescue", action="store_true", help="give the original trainer's targets alone")
    add("--rescue-iou", type=_fraction, default=0.2, metavar="X", help="the least IoU of a rescue (default: 0.2)")
    add = parser.add_argument_group("gates, which exit with 1").add_argument
    add("--min-iou", type=_fraction, metavar="X", help="the least mean IoU, 0 to 1")
    add("--min-recall", type=_fraction, metavar="X", help="the least recall, 0 to 1")
    add("--max-skipped", type=_whole(0), metavar="N", help="the most boxes that may be skipped")


def _whole(low: int, high: int = 2**62) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {low}" + f" to {high}" * (high < 2**62))
        return int(text)

    return whole_number


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.6")


def _span(text: str) -> range:
    low, _, high = text.partition("-")
    if not (low.isdecimal() and high.isdecimal() and 1 <= int(low) <= int(high) <= ANCHORS):
        raise ArgumentTypeError(f"{text!r} is not a range within 1-{ANCHORS}, such as 1-12")
    return range(int(low), int(high) + 1)


def _names(text: str) -> tuple[str, ...]:
    import csv

    names = [canonical(name) for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise ArgumentTypeError("give class names with commas between them")
    return tuple(dict.fromkeys(filter(None, names)))


def _examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  anchorprep {line}" for line in lines)


_COMMANDS: dict[str, tuple[Any, ...]] = {
    "kmeans": (
        "Fit anchors to the boxes' shapes.",
        _kmeans,
        "kmeans train.json -c yolov3 -o anchors.yaml",
        "kmeans VOC2012 --sweep 1-12 --plot sweep.png",
    ),
    "encode": (
        "Assign boxes to cells and anchors, and write the targets as Parquet shards.",
        _encode,
        "encode train.json -c anchors.yaml -o shards",
        "encode data.yaml --split val -c yolov5 --size 640x384 -o shards-val",
    ),
    "check": (
        "Score a config's anchors, and gate a CI job on them.",
        _check,
        "check train.json -c anchors.yaml --min-iou 0.6 --report report.html",
        'check train.json -c yolov3-tiny --anchors "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"',
    ),
    "verify": ("Check that an encoded folder is whole and sound.", _verify, "verify shards --against train.json"),
    "decode": ("Turn shards back into COCO JSON.", _decode, "decode shards -o decoded.json"),
    "show": ("Draw one image's boxes, cells and anchors.", _show, "show shards 139 --images val2017 -o picture.png"),
    "export": ("Print anchors in a trainer's own syntax.", _export, "export anchors.yaml --to darknet --round"),
}
