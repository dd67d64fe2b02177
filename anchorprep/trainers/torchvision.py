"""torchvision: the AnchorGenerator of RetinaNet and Faster R-CNN, and the DefaultBoxGenerator of the SSDs."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from anchorprep.detector.config import Config, Overlap
from anchorprep.detector.layouts.retinanet import RetinaNet
from anchorprep.detector.layouts.ssd import Ssd
from anchorprep.detector.layouts.table import layout_of
from anchorprep.errors import InputError
from anchorprep.trainers.base import Paste, Trainer, require_resize
from anchorprep.trainers.syntax import (
    LevelRows,
    commented,
    layout_for,
    lists,
    numbers,
    numbers_of,
    require_equal_levels,
    require_strides,
    rows_of,
    value_of,
    with_sizes_and_ratios,
    wrong_level_count,
)

_RPN_THRESHOLD = 0.7  # a region proposal network asks more of a match than RetinaNet's 0.5


def is_rpn(config: Config) -> bool:
    return isinstance(config.matcher, Overlap) and config.matcher.positive >= _RPN_THRESHOLD


def export(config: Config) -> str:
    if isinstance(layout := layout_of(config), Ssd):
        return _default_boxes(layout)
    require_equal_levels(
        layout_for(config, RetinaNet, "torchvision", "retinanet, faster-rcnn, ssd300 or ssdlite"), "torchvision"
    )
    require_resize(config, "torchvision", ("shortest",))
    owner, keyword = ("model.rpn", "rpn_anchor_generator") if is_rpn(config) else ("model", "anchor_generator")
    short, long = sorted(config.resizing.size)
    advice = (
        f"Build the model with min_size={short}, max_size={long}, and assign this to {owner}.anchor_generator. The _v2 "
        f"builders refuse the {keyword} keyword. Unless {owner}.head already has {layout.counts[0]} anchors per "
        "cell, build a new one for that number."
    )
    sizes, ratios = _tuples(level.sizes for level in config.levels), _tuples(level.ratios for level in config.levels)
    return commented(advice, f"AnchorGenerator(\n    sizes=(\n{sizes}    ),\n    aspect_ratios=(\n{ratios}    ),\n)")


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
    advice = (
        "The builders make their own generator, so assign this to model.anchor_generator afterwards. The head must "
        f"have {numbers(layout.counts)} anchors per cell."
    )
    return commented(advice, "DefaultBoxGenerator(", *lines, ")")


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
    "torchvision", export, r"(?<!\w)(AnchorGenerator|DefaultBoxGenerator)\(|\b(anchor_)?sizes\s*=", read_paste
)
