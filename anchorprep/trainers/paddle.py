"""PaddleDetection's YOLO configs."""

from anchorprep.config.model import Config
from anchorprep.trainers.syntax import masks, numbers, yolo_anchors


def export(config: Config) -> str:
    pairs = yolo_anchors(config, "paddle")
    anchors = ", ".join(f"[{numbers(pair, ',')}]" for pair in pairs)
    rows = ",".join(f"[{numbers(mask, ',')}]" for mask in masks(config)[::-1])
    return f"# Set both keys in YOLOv3Head and in Gt2YoloTarget.\nanchors: [{anchors}]\nanchor_masks: [{rows}]"
