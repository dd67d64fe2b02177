"""The trainers whose syntax anchorprep prints and takes."""

import re
import shlex

from msgspec.structs import replace

from anchorprep.detector.config import Config, Pair, SideRatio
from anchorprep.detector.layouts import Atss, EfficientDet, Mmdet, RetinaNet, Ssd, layout_of
from anchorprep.errors import InputError, about
from anchorprep.trainers import darknet, detectron2, effdet, keras, listed, mmdet, mmyolo, paddle, torchvision, yolov5
from anchorprep.trainers.base import ModelFile, Paste, Trainer, yolov5_options
from anchorprep.trainers.syntax import without_comments

# A paste goes to the first whose sign it shows.
_MODULES = (darknet, paddle, detectron2, effdet, keras, torchvision, mmdet, yolov5, mmyolo)
TRAINERS = {module.TRAINER.name: module.TRAINER for module in _MODULES}


def export(config: Config, name: str, whole_pixels: bool | None = None, as_function: bool = False) -> str:
    trainer = TRAINERS[name]
    if whole_pixels is False and trainer.whole_pixels_only:
        raise InputError(f"{name} takes only whole pixels; leave out --no-round")
    trainer.export(config)  # its own refusals come first
    if whole_pixels or trainer.whole_pixels_only:
        config = _in_whole_pixels(config)
    text: str | None = trainer.builder and trainer.builder(config) if as_function else trainer.export(config)
    if text is None:
        raise InputError("--function is for effdet, and for the levels of torchvision's stock models; leave it out")
    return text


def with_pasted_anchors(config: Config, paste: Paste) -> Config:
    """The config with the anchors, and any masks and size, that the text states. It is not yet validated."""
    trainer = trainer_of(paste.text)
    with about("--anchors"):
        return replace(((trainer and trainer.read_paste) or listed.read_list)(config, paste), fitted=False)


def trainer_of(text: str) -> Trainer | None:
    """The one in whose syntax the text is."""
    code = without_comments(text)
    return next((each for each in TRAINERS.values() if each.sign and re.search(each.sign, code)), None)


def _in_whole_pixels(config: Config) -> Config:
    if not layout_of(config).allows_any_input:
        raise InputError(f"{config.priors} anchors are not given in pixels; leave out --round")

    def whole(pairs: tuple[Pair, ...]) -> tuple[Pair, ...]:
        return tuple((max(round(width), 1), max(round(height), 1)) for width, height in pairs)

    levels = [
        replace(level, anchors=whole(level.anchors), sizes=tuple(max(round(size), 1) for size in level.sizes))
        for level in config.levels
    ]
    return replace(config, anchors=whole(config.anchors), levels=tuple(levels))


def next_steps(
    config: Config, model: ModelFile | None, sources: list[str], output: str, options: list[str]
) -> list[str]:
    """Shell lines. `model` is the trainer's file of which the output is a copy, if it is one.

    `options` are those that `encode` needs to read the sources in the same way.
    """
    file = shlex.quote(output)
    if model:
        return [model.training_command(config, sources, file)]
    lines = [shlex.join(["anchorprep", "encode", *sources, "-c", output, "-o", "shards", *options])]
    if trainer := _usual_trainer(config):
        lines.append(f"anchorprep export {file} --to {trainer}")
    if trainer == "yolov5":
        lines.append(f"python train.py {yolov5_options(config, 'MODEL.yaml')}  # with the exported anchors in it")
    return lines


def _usual_trainer(config: Config) -> str | None:
    if config.matches_by_shape:
        return "yolov5" if isinstance(config.matcher, SideRatio) else "darknet"
    kinds = {Mmdet: "mmdet", RetinaNet: "torchvision", Ssd: "torchvision", EfficientDet: "effdet", Atss: "mmdet"}
    return next((trainer for kind, trainer in kinds.items() if isinstance(layout_of(config), kind)), None)
