"""keras-yolo3's anchors file."""

from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.trainers.syntax import flat, yolo_anchors


def export(config: Config) -> str:
    pairs = yolo_anchors(config, "keras")
    if [(level.stride, len(level.anchors)) for level in config.levels[::-1]] not in (
        [(32, 3), (16, 3)],
        [(32, 3), (16, 3), (8, 3)],
    ):
        raise InputError("keras takes three anchors for each of the strides 32, 16 and, optionally, 8; fit -c yolov3")
    return flat(pairs)
