"""keras-yolo3's anchors file: one line, with no room for a comment. Its masks are fixed in its code."""

from anchorprep.detector.config import Config
from anchorprep.detector.layouts.yolo import Yolo
from anchorprep.errors import InputError
from anchorprep.trainers.base import KEEPING_PROPORTIONS, Trainer, require_resize
from anchorprep.trainers.syntax import flat, layout_for

_FULL = [8, 16, 32], [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
_TINY = [16, 32], [[1, 2, 3], [3, 4, 5]]
_MENDED_TINY = [16, 32], [[0, 1, 2], [3, 4, 5]]


def export(config: Config) -> str:
    layout = layout_for(config, Yolo, "keras", "yolov3")
    if (config.strides, layout.masks) == _MENDED_TINY:
        raise InputError(
            "keras-yolo3's tiny model has the masks 1,2,3 and 3,4,5, so the boxes that prefer anchor 0 would get no "
            "target; set its `anchor_mask` to [[3,4,5], [0,1,2]], and copy the list that `--to darknet` prints"
        )
    if (config.strides, layout.masks) not in (_FULL, _TINY):
        raise InputError(
            "keras takes three anchors for each of the strides 8, 16 and 32; fit -c yolov3 --resize letterbox"
        )
    require_resize(config, "keras", KEEPING_PROPORTIONS)
    return flat(layout.listed)


TRAINER = Trainer("keras", export)
