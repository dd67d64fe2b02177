"""detectron2's MODEL.ANCHOR_GENERATOR."""

from anchorprep.detector.config import Config
from anchorprep.detector.layouts import RetinaNet
from anchorprep.trainers.base import Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    commented,
    layout_for,
    lists,
    require_equal_levels,
    rows_of,
    with_sizes_and_ratios,
)


def export(config: Config) -> str:
    layout = layout_for(config, RetinaNet, "detectron2", "retinanet or faster-rcnn")
    require_equal_levels(layout, "detectron2")
    require_resize(config, "detectron2", ("shortest",))
    short, long = sorted(config.resizing.size)
    features = ", ".join(f"p{(stride or 1).bit_length() - 1}" for stride in config.strides)
    advice = (
        f"Put this in your config, below its _BASE_, or merge it in after the base. The head's IN_FEATURES must be "
        f"{features}, and INPUT must resize to about {short}, and at most {long}. A checkpoint's last layers load "
        f"only if it too has {layout.counts[0]} anchors per cell."
    )
    return commented(
        advice,
        "MODEL:",
        "  ANCHOR_GENERATOR:",
        f"    SIZES: {lists(level.sizes for level in config.levels)}",
        f"    ASPECT_RATIOS: {lists(level.ratios for level in config.levels)}",
    )


def read_paste(config: Config, paste: Paste) -> Config:
    sizes, ratios = (rows_of(key, paste.text, len(config.levels)) for key in ("SIZES", "ASPECT_RATIOS"))
    return with_sizes_and_ratios(config, "detectron2", sizes, ratios)


TRAINER = Trainer("detectron2", export, r"\b(SIZES|ASPECT_RATIOS|_BASE_|META_ARCHITECTURE)\b", read_paste)
