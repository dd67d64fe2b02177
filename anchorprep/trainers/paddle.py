"""PaddleDetection's YOLO configs."""

from anchorprep.detector.config import Config
from anchorprep.detector.layouts import Yolo
from anchorprep.trainers import listed
from anchorprep.trainers.base import Paste, Trainer, require_resize
from anchorprep.trainers.syntax import commented, flattened, layout_for, lists, numbers_of, value_of


def export(config: Config) -> str:
    layout = layout_for(config, Yolo, "paddle", "yolov3")
    require_resize(config, "paddle", ("stretch",))
    keys = f"anchors: {lists(layout.listed, ',')}", f"anchor_masks: {lists(layout.masks[::-1], ',')}"
    width, height = config.resizing.size
    advice = (
        f"Set both keys in YOLOv3Head and in Gt2YoloTarget. They suit a target_size of [{height}, {width}], height "
        "first: centre the training sizes on it."
    )
    return commented(advice, *keys)


def read_paste(config: Config, paste: Paste) -> Config:
    masks = [[int(position) for position in flattened(mask)] for mask in value_of("anchor_masks", paste.text) or [[]]]
    return listed.with_masks(config, listed.pairs(numbers_of("anchors", paste.text)), masks)


TRAINER = Trainer("paddle", export, r"anchor_masks", read_paste, whole_pixels_only=True)
