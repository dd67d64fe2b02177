"""mmdetection: its YOLOAnchorGenerator, and its AnchorGenerator of scales × ratios."""

import re

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats
from anchorprep.detector.config import Config, Overlap
from anchorprep.detector.layouts import Atss, Mmdet, RetinaNet, Yolo, at_ratios, layout_of
from anchorprep.errors import InputError
from anchorprep.trainers import listed
from anchorprep.trainers.base import KEEPING_PROPORTIONS, Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    commented,
    first_number,
    flattened,
    layout_for,
    numbers,
    numbers_of,
    require_equal_levels,
    require_strides,
    value_of,
    with_sizes_and_ratios,
    yolo_rows,
)
from anchorprep.trainers.torchvision import is_rpn

_IN_PROPORTION = 0.02  # torchvision's stock sizes are cut to whole pixels, and so differ this much between levels
_RPN_MIN_IOU = 0.3


def export(config: Config) -> str:
    if isinstance(layout_of(config), Yolo):
        advice = f"Use this as model.bbox_head.anchor_generator, and resize to scale={config.resizing.size}."
        return commented(advice, yolo_generator(config, "mmdet", "YOLOAnchorGenerator", coarse_first=True))
    scales, ratios = _scales_and_ratios(config)
    require_resize(config, "mmdet", ("shortest",))
    advice = (
        "Use this as model.bbox_head.anchor_generator, or model.rpn_head's for a two-stage detector. In a config that "
        "inherits one, add _delete_=True: `scales` is refused beside an inherited `octave_base_scale`. "
        f"Resize to scale={config.resizing.size} with keep_ratio=True."
    )
    if isinstance(config.matcher, Overlap):
        advice += (
            f" In its assigner, set min_pos_iou={config.matcher.min_iou:g}: boxes whose best IoU is under a higher "
            "value get no target."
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
    """A config may override part of its base's generator. The rest stays as -c has it."""
    text = paste.text
    strides = flattened(value_of("strides", text) or [])
    if config.matches_by_shape and value_of("base_sizes", text):
        return listed.with_items(config, value_of("base_sizes", text) or [], paste.units or "pixels", strides)
    if not isinstance(layout := layout_of(config), Atss):
        layout = layout_for(config, RetinaNet, "mmdet", "retinanet")
    if first_number("center_offset", text, 0) or value_of("centers", text) or re.search(r"scale_major\W+False", text):
        raise InputError("`center_offset`, `centers` and `scale_major` are modelled only at their default values")
    if strides:
        require_strides(config, strides)
    ratios = numbers_of("ratios", text) if value_of("ratios", text) is not None else _scales_and_ratios(config)[1]
    bases = flattened(value_of("base_sizes", text) or []) or [stride or 1 for stride in config.strides]
    if len(bases) != len(config.levels) or min(ratios) <= 0:
        raise InputError("`base_sizes` must have a number for each level, and `ratios` must be positive")
    sizes = np.outer(bases, _pasted_scales(config, text))
    if isinstance(layout, Atss):
        config = layout.with_groups(
            [[pair for size in row for pair in at_ratios(size, np.array(ratios))] for row in sizes]
        )
    else:
        config = with_sizes_and_ratios(
            config, "mmdet", list(map(tuple, sizes.round(6).tolist())), [tuple(ratios)] * len(bases)
        )
        config = replace(config, priors=Mmdet.name)
    return _with_assigner(config, text)


def _pasted_scales(config: Config, text: str) -> Floats:
    if value_of("scales", text) is not None:
        return np.array(numbers_of("scales", text))
    is_complete = all(value_of(key, text) is not None for key in ("octave_base_scale", "scales_per_octave"))
    own = [1.0] if is_complete else _scales_and_ratios(config)[0]
    count = min(int(first_number("scales_per_octave", text, len(own))), 16)
    scales: Floats = first_number("octave_base_scale", text, own[0]) * 2 ** (np.arange(count) / count)
    return scales


def _with_assigner(config: Config, text: str) -> Config:
    """mmdet's MaxIoUAssigner. In a two-stage config, the first one is the region proposal network's."""
    if not isinstance(own := config.matcher, Overlap):
        return config
    usual_min_iou = own.min_iou if own.best_slot == "own_ties" else _RPN_MIN_IOU if is_rpn(config) else 0
    matcher = Overlap(
        "own_ties",
        positive=first_number("pos_iou_thr", text, own.positive),
        ignore=first_number("neg_iou_thr", text, own.ignore or 0) or None,
        min_iou=first_number("min_pos_iou", text, usual_min_iou),
    )
    return replace(config, matcher=matcher)


TRAINER = Trainer(
    "mmdet",
    export,
    r"\b(base_sizes|ratios|scales|octave_base_scale|scales_per_octave|min_pos_iou)['\"]?\s*[=:]",
    read_paste,
)
