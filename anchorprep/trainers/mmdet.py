"""mmdetection's anchor generators."""

from collections.abc import Sequence

from anchorprep.config.model import Config, Level
from anchorprep.trainers.syntax import numbers, require_equal_levels, yolo_anchors


def export(config: Config) -> str:
    yolo_anchors(config, "mmdet")
    return yolo_generator(config, "mmdet", config.levels[::-1], "YOLOAnchorGenerator")


def yolo_generator(config: Config, trainer: str, levels: Sequence[Level], name: str) -> str:
    require_equal_levels(config, trainer)
    rows = "".join(f"        [{', '.join(f'({numbers(pair)})' for pair in level.anchors)}],\n" for level in levels)
    strides = [level.stride for level in levels]
    return f"dict(\n    type='{name}',\n    base_sizes=[\n{rows}    ],\n    strides={strides},\n)"
