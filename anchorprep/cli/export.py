"""Print anchors in a trainer's own syntax."""

from typing import Annotated, Literal

from msgspec import Struct
from typer import Argument

from anchorprep.cli import text
from anchorprep.cli.options import CONFIG_HELP, AsJson, DetectorOptions, output_option
from anchorprep.detector.placement import Resize, Size, size_text
from anchorprep.trainers import registry

EXAMPLES = ["export anchors.yaml --to darknet --round"]


class Exported(Struct, frozen=True):
    trainer: str
    text: str
    size: Size
    resize: Resize


def run(
    *,
    config_name: Annotated[str, Argument(metavar="CONFIG", help=CONFIG_HELP)],
    to: Annotated[
        Literal["darknet", "yolov5", "mmdet", "mmyolo", "keras", "paddle", "torchvision", "detectron2", "effdet"],
        output_option(help="The trainer."),
    ],
    whole_pixels: Annotated[
        bool | None, output_option("--round/--no-round", help="Whole pixels; by default for paddle alone.")
    ] = None,
    as_function: Annotated[
        bool, output_option("--function", help="For torchvision and effdet: print a function that builds the model.")
    ] = False,
    as_json: AsJson = False,
    detector_options: DetectorOptions,
) -> None:
    config = detector_options.load(config_name).config
    exported = registry.export(config, to, whole_pixels, as_function)
    if to == "keras":  # its file has no room for a comment
        text.tell("note", f"these anchors are for an input of {size_text(config.size)}")
    text.finish(Exported(to, exported, config.size, config.resize), as_json, [exported])
