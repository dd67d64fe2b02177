"""EfficientDet's config keys, as effdet has them."""

import numpy as np
from msgspec.structs import replace

from anchorprep.detector.config import Config
from anchorprep.detector.layouts import EfficientDet
from anchorprep.errors import InputError
from anchorprep.trainers import listed
from anchorprep.trainers.base import KEEPING_PROPORTIONS, Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    NO_ANCHORS_IN_CHECKPOINTS,
    flattened,
    layout_for,
    numbers,
    numbers_of,
    python_function,
    require_strides,
    value_of,
    with_builder,
    wrong_level_count,
)

_ANCHOR_SCALE = 4  # the stock value. The pairs of `aspect_ratios` can carry any other size
_MOST_LEVEL = 20


def export(config: Config) -> str:
    advice = f"Pass this to update() of the config from get_efficientdet_config. {NO_ANCHORS_IN_CHECKPOINTS}"
    return with_builder(advice, _builder(config), _settings(config))


def _builder(config: Config) -> str:
    body = [
        "config = get_efficientdet_config(name)",
        f"config.update({_settings(config)})",
        "return create_model_from_config(config, num_classes=num_classes, **options)",
    ]
    imports = "from effdet import create_model_from_config, get_efficientdet_config"
    return python_function(imports, 'num_classes, name="tf_efficientdet_d0", **options', body)


def _settings(config: Config) -> str:
    layout_for(config, EfficientDet, "effdet", "efficientdet")
    strides, scale_counts = np.array(config.strides), {level.scales_per_octave for level in config.levels}
    lowest = int(strides[0]).bit_length() - 1
    in_strides = [np.array(level.anchors) / stride for level, stride in zip(config.levels, strides)]
    is_regular = (strides == 2 ** (lowest + np.arange(len(strides)))).all() and len(scale_counts) == 1
    if not is_regular or not all(
        each.shape == in_strides[0].shape and np.allclose(each, in_strides[0]) for each in in_strides
    ):
        raise InputError("effdet doubles the stride and the anchors from each level to the next; refit -c efficientdet")
    require_resize(config, "effdet", KEEPING_PROPORTIONS[::-1])
    width, height = config.resizing.usual_input
    lines = [
        f"    image_size=({height}, {width}),",
        f"    min_level={lowest},",
        f"    max_level={lowest + len(strides) - 1},",
        f"    num_scales={scale_counts.pop()},",
        f"    anchor_scale={_ANCHOR_SCALE},",
        f"    aspect_ratios=[{', '.join(f'({numbers(pair / _ANCHOR_SCALE)})' for pair in in_strides[0])}],",
    ]
    return "\n".join(["dict(", *lines, ")"])


def read_paste(config: Config, paste: Paste) -> Config:
    layout, text, count = layout_for(config, EfficientDet, "effdet", "efficientdet"), paste.text, len(config.levels)
    if value_of("min_level", text) and value_of("max_level", text):
        lowest, highest = (int(min(numbers_of(key, text)[0], _MOST_LEVEL)) for key in ("min_level", "max_level"))
        require_strides(config, [2**level for level in range(lowest, highest + 1)])
    if min(numbers_of("aspect_ratios", text)) <= 0:
        raise InputError("`aspect_ratios` must be positive")
    # A ratio is the factors of width and height, or one number: width over height.
    ratios = [flattened(ratio) for ratio in value_of("aspect_ratios", text) or []]
    factors = np.array(
        [listed.pairs(ratio)[0] if len(ratio) > 1 else (ratio[0] ** 0.5, ratio[0] ** -0.5) for ratio in ratios]
    )
    anchor_scales, scales = numbers_of("anchor_scale", text), int(numbers_of("num_scales", text)[0])
    if len(anchor_scales) not in (1, count):
        raise wrong_level_count(len(anchor_scales), count)
    levels = [
        replace(
            level,
            anchors=tuple(listed.pairs((factors * scale * (level.stride or 1)).round(6).ravel().tolist())),
            scales_per_octave=scales,
        )
        for level, scale in zip(config.levels, anchor_scales * count)
    ]
    if not (sides := flattened(value_of("image_size", text) or [])):
        return layout.with_levels(levels)
    return replace(layout.with_levels(levels), size=(int(sides[-1]), int(sides[0])))  # the height comes first


TRAINER = Trainer("effdet", export, r"\b(num_scales|anchor_scale)\b", read_paste, builder=_builder)
