"""torchvision: the AnchorGenerator of RetinaNet and Faster R-CNN, and the DefaultBoxGenerator of the SSDs."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from anchorprep.detector.config import Config, Overlap
from anchorprep.detector.layouts import RetinaNet, Ssd, layout_of
from anchorprep.detector.yaml_form import load_preset
from anchorprep.errors import InputError
from anchorprep.trainers.base import Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    NO_ANCHORS_IN_CHECKPOINTS,
    LevelRows,
    layout_for,
    lists,
    numbers,
    numbers_of,
    python_function,
    require_equal_levels,
    require_strides,
    rows_of,
    value_of,
    with_builder,
    with_sizes_and_ratios,
    wrong_level_count,
)

_RPN_THRESHOLD = 0.7  # a region proposal network asks more of a match than RetinaNet's 0.5


def is_rpn(config: Config) -> bool:
    return isinstance(config.matcher, Overlap) and config.matcher.positive >= _RPN_THRESHOLD


def export(config: Config) -> str:
    generator, owner = _generator(config), "model.rpn" if is_rpn(config) else "model"
    advice = (
        f"Assign this to {owner}.anchor_generator, in a model for an input of {config.resizing} whose head has "
        f"{numbers(layout_of(config).counts)} anchors per cell. {NO_ANCHORS_IN_CHECKPOINTS}"
    )
    return with_builder(advice, _builder(config), generator)


def _generator(config: Config) -> str:
    if isinstance(layout := layout_of(config), Ssd):
        return _default_boxes(layout)
    layout = layout_for(config, RetinaNet, "torchvision", "retinanet, faster-rcnn, ssd300 or ssdlite")
    require_equal_levels(layout, "torchvision")
    require_resize(config, "torchvision", ("shortest",))
    sizes, ratios = _tuples(level.sizes for level in config.levels), _tuples(level.ratios for level in config.levels)
    return f"AnchorGenerator(\n    sizes=(\n{sizes}    ),\n    aspect_ratios=(\n{ratios}    ),\n)"


def _tuples(rows: Iterable[Sequence[float]]) -> str:
    return "".join(f"        ({numbers(row)}{',' if len(row) == 1 else ''}),\n" for row in rows)


def _default_boxes(layout: Ssd) -> str:
    levels = layout.levels
    if any(finer.sizes[1] != coarser.sizes[0] for finer, coarser in pairwise(levels)):
        raise InputError("torchvision has one list of scales, so each level's second size must be the next one's first")
    require_resize(layout.config, "torchvision's SSD", ("stretch",))
    scales = [*(level.sizes[0] for level in levels), levels[-1].sizes[1]]
    lines = [f"    aspect_ratios={lists(level.ratios for level in levels)},", f"    scales=[{numbers(scales)}],"]
    if layout.has_one_size:
        lines.append(f"    steps={layout.config.strides},")
    return "\n".join(["DefaultBoxGenerator(", *lines, ")"])


def _builder(config: Config) -> str | None:
    """For the levels of torchvision's stock models. Of the others, only the user knows the backbone."""
    layout, generator = layout_of(config), _generator(config)
    preset = {"ssd": "ssd300", "ssdlite": "ssdlite"}.get(layout.name) or (
        "faster-rcnn" if is_rpn(config) else "retinanet"
    )
    stock = layout_of(load_preset(preset))
    has_stock_head, anchors = layout.counts == stock.counts, layout.counts[0]
    if config.strides != stock.config.strides or (isinstance(layout, Ssd) and not has_stock_head):
        return None

    sizes = f"min_size={min(config.size)}, max_size={max(config.size)}"
    if isinstance(layout, Ssd):
        model = "ssd300_vgg16" if layout.has_one_size else "ssdlite320_mobilenet_v3_large"
        lines = [
            f"model = detection.{model}(num_classes=num_classes, **options)",
            f"model.transform.fixed_size = {config.size}",
            f"model.anchor_generator = {generator}",
        ]
    elif is_rpn(config):
        lines = [
            f"model = detection.fasterrcnn_resnet50_fpn({sizes}, **options)",
            f"model.rpn.anchor_generator = {generator}",
            *([] if has_stock_head else [f"model.rpn.head = detection.rpn.RPNHead(256, {anchors})"]),
            "model.roi_heads.box_predictor = detection.faster_rcnn.FastRCNNPredictor(1024, num_classes)",
        ]
    else:
        heads = "model.head.{}_head = detection.retinanet.RetinaNet{}Head(256, {})".format
        lines = [
            f"model = detection.retinanet_resnet50_fpn({sizes}, **options)",
            f"model.anchor_generator = {generator}",
            *([] if has_stock_head else [heads("regression", "Regression", anchors)]),
            heads("classification", "Classification", f"{anchors}, num_classes"),
        ]
    imports = (
        "from torchvision.models import detection\n"
        f"from torchvision.models.detection.anchor_utils import {generator.partition('(')[0]}"
    )
    return python_function(imports, "num_classes, **options", [*lines, "return model"])


def read_paste(config: Config, paste: Paste) -> Config:
    count = len(config.levels)
    text = re.sub(r"\*\s*len\([\w.]+\)", f"* {count}", paste.text.replace("anchor_sizes", "sizes"))
    ratios = rows_of("aspect_ratios", text, count, one_serves_all=False)
    if "DefaultBoxGenerator" in text or value_of("scales", text):
        return _with_default_boxes(config, text, ratios or [level.ratios for level in config.levels])
    if (sizes := rows_of("sizes", text, count, one_serves_all=False)) is None:
        raise InputError("found no `sizes=`; paste the AnchorGenerator with its arguments named and written out")
    if not isinstance((value_of("sizes", text) or [])[0], list):  # torchvision gives each level one of these
        sizes = [(size,) for size in sizes[0]]
    return with_sizes_and_ratios(config, "torchvision", sizes, ratios)


def _with_default_boxes(config: Config, text: str, ratios: LevelRows) -> Config:
    layout, scales = layout_for(config, Ssd, "DefaultBoxGenerator", "ssd300 or ssdlite"), numbers_of("scales", text)
    if len(scales) != len(config.levels) + 1:
        raise wrong_level_count(len(scales) - 1, len(config.levels))
    if bool(steps := value_of("steps", text)) != layout.has_one_size:
        raise InputError("a DefaultBoxGenerator with `steps` goes with -c ssd300, and one without with -c ssdlite")
    if steps:
        require_strides(config, numbers_of("steps", text))
    levels = zip(config.levels, pairwise(scales), ratios)
    return layout.with_levels([replace(level, sizes=sizes, ratios=row) for level, sizes, row in levels])


TRAINER = Trainer(
    "torchvision",
    export,
    r"(?<!\w)(AnchorGenerator|DefaultBoxGenerator)\(|\b(anchor_)?sizes\s*=",
    read_paste,
    builder=_builder,
)
