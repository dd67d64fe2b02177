"""Print anchors in a trainer's own syntax."""

from msgspec import Struct

from anchorprep.detector.config import Config
from anchorprep.detector.placement import Resize, Size
from anchorprep.trainers import registry


class Exported(Struct, frozen=True):
    trainer: str
    text: str
    size: Size
    resize: Resize


def export(config: Config, trainer: str, whole_pixels: bool | None, as_function: bool) -> Exported:
    return Exported(trainer, registry.export(config, trainer, whole_pixels, as_function), config.size, config.resize)
