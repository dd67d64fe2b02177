"""keras-yolo3's anchors file, whose masks are fixed in its code; and keras-retinanet's ratios and scales."""

from anchorprep.detector.config import Config
from anchorprep.detector.layouts import Yolo
from anchorprep.errors import InputError
from anchorprep.trainers.base import KEEPING_PROPORTIONS, Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    flat,
    flattened,
    layout_for,
    numbers_of,
    require_strides,
    rows_of,
    value_of,
    with_sizes_and_ratios,
)

_FULL = [8, 16, 32], [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
_TINY = [16, 32], [[1, 2, 3], [3, 4, 5]]
_MENDED_TINY = [16, 32], [[0, 1, 2], [3, 4, 5]]
_BASE_STRIDES = 4  # keras-retinanet's scales multiply sizes of 32 to 512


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


def read_paste(config: Config, paste: Paste) -> Config:
    """keras-retinanet's `[anchor_parameters]`, or a log with `Ratios:` and `Scales:`, of which the last ones count."""
    text = paste.text[max(paste.text.rfind("Ratios:"), 0) :].lower()
    if strides := flattened(value_of("strides", text) or []):
        require_strides(config, strides)
    bases = flattened(value_of("sizes", text) or []) or [_BASE_STRIDES * (stride or 1) for stride in config.strides]
    sizes = [tuple(round(base * scale, 2) for scale in numbers_of("scales", text)) for base in bases]
    return with_sizes_and_ratios(config, "keras-retinanet", sizes, rows_of("ratios", text, len(config.levels)))


TRAINER = Trainer("keras", export, r"\b(Ratios|Scales):|\[anchor_parameters\]", read_paste)
