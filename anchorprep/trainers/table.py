"""The trainers whose syntax anchorprep prints."""

from importlib import import_module

from msgspec.structs import replace

from anchorprep.config.model import Config, Level
from anchorprep.errors import InputError

TRAINERS = ("darknet", "yolov5", "mmdet", "mmyolo", "keras", "paddle", "torchvision")
_WHOLE_PIXELS_ONLY = {"paddle"}


def export(config: Config, trainer: str, whole_pixels: bool | None = None) -> str:
    if whole_pixels is False and trainer in _WHOLE_PIXELS_ONLY:
        raise InputError(f"{trainer} takes only whole pixels; leave out --no-round")
    if whole_pixels or trainer in _WHOLE_PIXELS_ONLY:
        config = replace(config, levels=tuple(map(_rounded, config.levels)))
    return str(import_module(f"{__package__}.{trainer}").export(config))


def _rounded(level: Level) -> Level:
    anchors = tuple((max(round(width), 1), max(round(height), 1)) for width, height in level.anchors)
    return replace(level, anchors=anchors, sizes=tuple(max(round(size), 1) for size in level.sizes))
