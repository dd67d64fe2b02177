"""Print anchors in a trainer's own syntax."""

from msgspec import Struct

from anchorprep.detector.config import Config
from anchorprep.trainers import table


class Exported(Struct, frozen=True):
    trainer: str
    text: str


def export(config: Config, trainer: str, whole_pixels: bool | None) -> Exported:
    return Exported(trainer, table.export(config, trainer, whole_pixels))
