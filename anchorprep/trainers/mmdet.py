"""mmdetection: its YOLOAnchorGenerator, and its AnchorGenerator of scales × ratios."""

import numpy as np
from msgspec.structs import replace

from anchorprep.detector.config import Config
from anchorprep.detector.layouts.atss import Atss
from anchorprep.detector.layouts.listed import at_ratios
from anchorprep.detector.layouts.retinanet import RetinaNet
from anchorprep.detector.layouts.table import layout_of
from anchorprep.detector.layouts.yolo import Yolo
from anchorprep.errors import InputError
from anchorprep.trainers import listed
from anchorprep.trainers.base import KEEPING_PROPORTIONS, Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    commented,
    flattened,
    layout_for,
    numbers,
    numbers_of,
    require_equal_levels,
    require_strides,
    value_of,
    yolo_rows,
)

_IN_PROPORTION = 0.02  # torchvision's stock sizes are cut to whole pixels, and so differ this much between levels


def export(config: Config) -> str:
    if isinstance(layout_of(config), Yolo):
        advice = "Use this as model.bbox_head.anchor_generator."
        return commented(advice, yolo_generator(config, "mmdet", "YOLOAnchorGenerator", coarse_first=True))
    scales, ratios = _scales_and_ratios(config)
    require_resize(config, "mmdet", ("shortest",))
    advice = (
        "Use this as model.bbox_head.anchor_generator, or model.rpn_head's for a two-stage detector. In a config that "
        "inherits one, add _delete_=True: `scales` is refused beside an inherited `octave_base_scale`. "
        f"Resize to scale={config.resizing.size} with keep_ratio=True."
    )
    settings = f"    strides={config.strides},", f"    scales=[{numbers(scales)}],", f"    ratios=[{numbers(ratios)}],"
    return commented(advice, "dict(", "    type='AnchorGenerator',", *settings, ")")


def yolo_generator(config: Config, trainer: str, name: str, coarse_first: bool) -> str:
    order = slice(None, None, -1 if coarse_first else 1)
    rows = "".join(
        f"        [{', '.join(f'({numbers(pair)})' for pair in row)}],\n" for row in yolo_rows(config, trainer)[order]
    )
    require_resize(config, trainer, (*KEEPING_PROPORTIONS, "shortest"))
    return f"dict(\n    type='{name}',\n    base_sizes=[\n{rows}    ],\n    strides={config.strides[order]},\n)"


def _scales_and_ratios(config: Config) -> tuple[list[float], list[float]]:
    """One list of each serves all levels. The coarsest gives them, as rounding has moved its values least."""
    if isinstance(layout := layout_of(config), Atss):
        require_equal_levels(layout, "mmdet")
        width, height = np.array([level.anchors for level in config.levels]).transpose(2, 0, 1)
        sizes, ratios = np.sqrt(width * height), height / width
    else:
        require_equal_levels(layout_for(config, RetinaNet, "mmdet", "retinanet"), "mmdet")
        if len({len(level.sizes) for level in config.levels}) > 1:
            raise InputError("mmdet needs the same number of sizes on every level; refit with `anchorprep kmeans`")
        sizes, ratios = (
            np.array([level.sizes for level in config.levels]),
            np.array([level.ratios for level in config.levels]),
        )
    scales = sizes / np.array(config.strides)[:, None]
    coarsest = scales[-1, :1] if isinstance(layout, Atss) else scales[-1]
    if not (np.allclose(scales, coarsest, _IN_PROPORTION) and np.allclose(ratios, ratios[-1], _IN_PROPORTION)):
        raise InputError("mmdet gives all levels the same ratios, and sizes in proportion to their strides; refit them")
    return coarsest.round(6).tolist(), ratios[-1].round(6).tolist()


def read_paste(config: Config, paste: Paste) -> Config:
    text = paste.text
    strides = flattened(value_of("strides", text) or [])
    if value_of("ratios", text) is None:
        return listed.with_items(config, value_of("base_sizes", text) or [], paste.units or "pixels", strides)
    if strides:
        require_strides(config, strides)
    if value_of("octave_base_scale", text) is None:
        scales = np.array(numbers_of("scales", text))
    else:
        count = min(int(numbers_of("scales_per_octave", text)[0]), 16)
        scales = numbers_of("octave_base_scale", text)[0] * 2 ** (np.arange(count) / count)
    ratios = numbers_of("ratios", text)
    bases = flattened(value_of("base_sizes", text) or []) or [stride or 1 for stride in config.strides]
    if len(bases) != len(config.levels) or min(ratios) <= 0:
        raise InputError("`base_sizes` must have a number for each level, and `ratios` must be positive")
    if isinstance(layout := layout_of(config), Atss):
        return layout.with_groups(
            [[pair for scale in scales for pair in at_ratios(base * scale, np.array(ratios))] for base in bases]
        )
    levels = [
        replace(level, sizes=tuple((base * scales).round(2).tolist()), ratios=tuple(ratios))
        for level, base in zip(config.levels, bases)
    ]
    return layout_for(config, RetinaNet, "mmdet", "retinanet").with_levels(levels)


TRAINER = Trainer("mmdet", export, r"\b(base_sizes|ratios)['\"]?\s*[=:]", read_paste)
