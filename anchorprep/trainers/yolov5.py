"""The model files of YOLOv5 and YOLOv7."""

from anchorprep.config.model import Config
from anchorprep.trainers.syntax import flat, require_equal_levels, yolo_anchors


def export(config: Config) -> str:
    yolo_anchors(config, "yolov5")
    require_equal_levels(config, "yolov5")
    rows = [f"  - [{flat(level.anchors, ', ')}]  # stride {level.stride}" for level in config.levels]
    return "\n".join(["# Train with --noautoanchor, or the trainer may refit these.", "anchors:", *rows])
