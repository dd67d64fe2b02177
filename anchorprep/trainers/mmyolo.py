"""mmyolo's anchor generator."""

from anchorprep.config.model import Config
from anchorprep.trainers.mmdet import yolo_generator
from anchorprep.trainers.syntax import yolo_anchors


def export(config: Config) -> str:
    yolo_anchors(config, "mmyolo")
    return yolo_generator(config, "mmyolo", config.levels, "mmdet.YOLOAnchorGenerator")
