"""What to run after `kmeans` has written a file."""

import shlex

from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts import Atss, EfficientDet, RetinaNet, Ssd, layout_of
from anchorprep.trainers.base import ModelFile, yolov5_options


def next_steps(config: Config, model: ModelFile | None, sources: list[str], output: str) -> list[str]:
    """Shell lines. `model` is the trainer's file of which the output is a copy, if it is one."""
    file = shlex.quote(output)
    if model:
        return [model.training_command(config, sources, file)]
    lines = [f"anchorprep encode {shlex.join(sources)} -c {file} -o shards"]
    if trainer := _usual_trainer(config):
        lines.append(f"anchorprep export {file} --to {trainer}")
    if trainer == "yolov5":
        lines.append(f"python train.py {yolov5_options(config, 'MODEL.yaml')}  # with the exported anchors in it")
    return lines


def _usual_trainer(config: Config) -> str | None:
    if config.matches_by_shape:
        return "yolov5" if isinstance(config.matcher, SideRatio) else "darknet"
    kinds = {RetinaNet: "torchvision", Ssd: "torchvision", EfficientDet: "effdet", Atss: "mmdet"}
    return next((trainer for kind, trainer in kinds.items() if isinstance(layout_of(config), kind)), None)
