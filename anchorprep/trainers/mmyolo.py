"""mmyolo, which borrows mmdetection's generator and lists the levels the other way round."""

from anchorprep.detector.config import Config
from anchorprep.trainers.base import Trainer
from anchorprep.trainers.mmdet import yolo_generator
from anchorprep.trainers.syntax import commented


def export(config: Config) -> str:
    advice = (
        f"Use this as model.bbox_head.prior_generator, with img_scale={config.resizing.size}, and turn off "
        "YOLOAutoAnchorHook if the config has it."
    )
    return commented(advice, yolo_generator(config, "mmyolo", "mmdet.YOLOAnchorGenerator", coarse_first=False))


TRAINER = Trainer("mmyolo", export)
