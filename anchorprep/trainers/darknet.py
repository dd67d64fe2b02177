"""Darknet: read a .cfg file, write it back, and print or take its [yolo] and [region] blocks."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from anchorprep.detector.config import BestShape, CellCoder, Config, Drop, Level, Pair
from anchorprep.detector.layouts import Yolo, layout_of
from anchorprep.detector.placement import Resize
from anchorprep.errors import InputError, about
from anchorprep.trainers import listed
from anchorprep.trainers.base import KEEPING_PROPORTIONS, ModelFile, Needs, Paste, Trainer, data_file, require_resize
from anchorprep.trainers.darknet_cfg import CONVOLUTIONS, Cfg, Section
from anchorprep.trainers.syntax import commented, flat, layout_for, number, numbers

T = TypeVar("T")

_DEFAULT_MAX = 200
_ORIGINAL_MAX = {"yolo": 90, "region": 30}  # the size of pjreddie's label buffer, whatever `max` says
_BATCH, _SUBDIVISIONS = 64, 16  # as darknet's manual advises
_ALEXEYAB_KEYS = {"iou_thresh", "scale_x_y", "new_coords"}  # of those that change targets
_KEYS_BY_CLASS = {"counters_per_class", "tree"}
_MOST_CELLS = 100  # calc_anchors is given a size up to this in cells, for a [region] layer
_DEFAULT_CLASSES = 20


class DarknetFile(ModelFile):
    suffixes = (".cfg",)

    def __init__(self, path: str, data: bytes, strides: tuple[int, ...] | None, is_original: bool) -> None:
        """The original darknet is pjreddie's. Most people train with AlexeyAB's fork."""
        super().__init__(path, data)
        self._is_original = is_original
        self.trainer = "pjreddie's darknet" if is_original else "AlexeyAB's darknet"
        if data.count(b"\r") > 2 * data.count(b"\n"):
            raise self.fault("its lines end in CR alone, which darknet cannot read; save it with LF or CRLF line ends")
        cfg = Cfg(self.text)
        if not cfg.heads:
            raise self.fault("has no [yolo] or [region] layer, so it is no anchor-based detector")
        if cfg.net is None or not {"width", "height"} <= cfg.net.settings.keys():
            raise self.fault("has no [net] with a `width` and `height`; for part of a file, use a preset and --anchors")
        with about(path):
            found = cfg.head_strides()
            likely = list(filter(None, found)) if all(found) else _usual_strides(cfg)
        unknown = next((f"[{layer.kind}] on line {layer.line + 1}" for layer in cfg.unknown_layers()), "its layers")
        self._strides = self.settled_strides(likely, strides, None if all(found) else unknown)
        with about(path):
            self.config = _detector(cfg, self._strides)
            if is_original:
                self.config = _for_original(self.config, cfg)
            self.class_count = _classes(cfg.heads[0])
            self.warnings = [
                *_wrong_filters(cfg),
                *(f"to train, change {each}" for each in self._mend_for_training(cfg)),
            ]

    def training_command(self, config: Config, sources: list[str], file: str) -> str:
        without_window = "" if self._is_original else " -dont_show"
        return f"darknet detector train {data_file(sources, ('.data',))} {file} PRETRAINED.conv{without_window}"

    def _mend_for_training(self, cfg: Cfg) -> Iterator[str]:
        """Mend what would stop or spoil a training run, whatever the data, and tell each change."""
        if (net := cfg.net) is None:
            return
        if net.number("batch", 0) == 1:
            cfg.set(net, "batch", str(_BATCH))
            cfg.set(net, "subdivisions", str(_SUBDIVISIONS))
            yield f"`batch` from 1 to {_BATCH}, in {_SUBDIVISIONS} `subdivisions`, as a batch of 1 is for testing"
        if not self._is_original and net.number("mosaic", 0) and net.number("letter_box", 0):
            cfg.set(net, "mosaic", "0")
            yield "`mosaic` from 1 to 0, as darknet stops when it is set beside `letter_box`"
        last = cfg.heads[-1] if cfg.heads else net
        if self._is_original and (buffer := _ORIGINAL_MAX.get(last.kind)) and last.number("max", buffer) != buffer:
            cfg.remove(last, "max")
            yield f"`max` to its default of {buffer}, as any other value mixes up the labels of a batch"

    def data_warnings(self, needs: Needs) -> Iterator[str]:
        if self._is_original and needs.most_boxes > (most := self.config.drop.max_boxes or 0):
            yield f"this fork reads at most {most} boxes of an image, but one has {needs.most_boxes:,}; use AlexeyAB's"

    def _edited(self, config: Config | None, needs: Needs) -> tuple[str, list[str]]:
        cfg, layout = Cfg(self.text), Yolo(config or self.config)
        changes = list(self._mend_for_training(cfg))

        def mend(section: Section, key: str, old: float, new: int, why: str) -> None:
            if new != old:
                cfg.set(section, key, str(new))
                changes.append(f"`{key}` from {old:g} to {new}, {why}")

        for head, stride in zip(cfg.heads, self._strides):
            mask, classes = layout.masks[self.config.strides.index(stride)], needs.classes or _classes(head)
            if config:
                _set_anchors(cfg, head, layout.listed, mask, stride)
            if classes != _classes(head) and (keys := head.settings.keys() & _KEYS_BY_CLASS):
                raise self.fault(
                    f"its `{min(keys)}` is for {_classes(head)} classes, but the data has {classes}; remove it"
                )
            mend(head, "classes", _classes(head), classes, "as the source declares")
            if needs.most_boxes > (most := self.config.drop.max_boxes or 0) and not self._is_original:
                mend(head, "max", head.number("max", most), needs.most_boxes, "for the densest image")

            before, filters = cfg.before(head), _filters(head, len(mask), classes)
            if before.kind in CONVOLUTIONS:
                mend(before, "filters", before.number("filters", 1), filters, "to suit the head's anchors and classes")
            elif filters != _filters(head, len(_mask(head)), _classes(head)):
                raise self.fault(f"no convolution feeds the head on line {head.line + 1}, so its size cannot change")
        return str(cfg), list(dict.fromkeys(changes))

    def _unwritten(self, text: str) -> str:
        list(self._mend_for_training(mended := Cfg(text)))
        cfg = Cfg(str(mended))
        for head in cfg.heads:
            cfg.remove(head, "anchors", "mask", "num", "classes", "max")
            cfg.remove(cfg.before(head), "filters")
        return str(cfg)


def _wrong_filters(cfg: Cfg) -> Iterator[str]:
    for head in cfg.heads:
        before, wanted = cfg.before(head), _filters(head, len(_mask(head)), _classes(head))
        if before.kind in CONVOLUTIONS and before.number("filters", 1) != wanted:
            yield f"the head on line {head.line + 1} needs filters={wanted} before it, or darknet stops"


def _usual_strides(cfg: Cfg) -> list[float]:
    """The head with the last anchors has 32, and each one before it half as much."""
    last_anchors = [max(_mask(head), default=0) for head in cfg.heads]
    return [32 / 2 ** sum(other > own for other in last_anchors) for own in last_anchors]


def _detector(cfg: Cfg, strides: list[int]) -> Config:
    if len(cfg.heads) > 1 and any(head.kind == "region" for head in cfg.heads):
        raise InputError("has a [region] layer beside other heads, which anchorprep cannot model")
    if cfg.heads[0].kind == "region" and not cfg.heads[0].number("bias_match", 0):
        raise InputError("without bias_match=1, [region] picks anchors by its predictions; set that key")
    if any(head.text("iou_thresh_kind") not in (None, "iou") for head in cfg.heads):
        raise InputError("has an `iou_thresh_kind` other than iou, which anchorprep cannot model")
    if any(head.text("yolo_point") in ("left_top", "right_bottom") for head in cfg.heads):
        raise InputError("its `yolo_point` picks cells by a box's corner, which anchorprep cannot model; use center")

    # In a [yolo] layer, every box that picks a slot trains it. In [region], the last one does.
    iou_thresh = _same_in_all(cfg, "iou_thresh", lambda head: min(head.number("iou_thresh", 1), 1))
    has_new_coords = _same_in_all(cfg, "new_coords", lambda head: bool(head.number("new_coords", 0)))
    heads = dict(sorted(zip(strides, cfg.heads), key=lambda pair: pair[0]))
    config = Config(
        size=(0, 0),
        resize="stretch",
        matcher=BestShape(None if cfg.heads[0].kind == "region" else iou_thresh),
        coder=CellCoder("sqrt" if has_new_coords else "log"),
        drop=Drop(
            max_boxes=int(cfg.heads[-1].number("max", _DEFAULT_MAX)), min_side=1
        ),  # the loader asks the last head
        channels=int(cfg.net.number("channels", 3)) if cfg.net else 3,
        levels=tuple(Level(stride, scale_xy=head.number("scale_x_y", 1)) for stride, head in heads.items()),
    )
    anchors = _same_in_all(cfg, "anchors", _anchors)
    if cfg.heads[0].kind == "region":
        anchors = list(listed.in_pixels(config, [anchors])[0])
    return _with_net(Yolo(config).with_masks(anchors, [_mask(head) for head in heads.values()]), cfg)


def _for_original(config: Config, cfg: Cfg) -> Config:
    """It letterboxes, gives a slot to one box, and reads fewer boxes of an image."""
    for head in cfg.heads:
        if head.kind not in _ORIGINAL_MAX or head.settings.keys() & _ALEXEYAB_KEYS:
            raise InputError(f"the head on line {head.line + 1} is for AlexeyAB's fork; leave out --darknet pjreddie")
    most = _ORIGINAL_MAX[cfg.heads[-1].kind]
    return replace(config, resize="letterbox", matcher=BestShape(), drop=Drop(max_boxes=most))


def _same_in_all(cfg: Cfg, key: str, read: Callable[[Section], T]) -> T:
    first, *others = map(read, cfg.heads)
    if any(other != first for other in others):
        raise InputError(f"the heads differ in `{key}`, which anchorprep cannot model; make them agree")
    return first


def _anchors(head: Section) -> list[Pair]:
    """Darknet reads the first `num`."""
    values = head.numbers("anchors")
    wanted = 2 * int(head.number("num", 1))
    if not 0 < wanted <= len(values):
        raise InputError(f"line {head.line + 1}: num={wanted // 2}, but `anchors` has {len(values)} numbers; mend one")
    if max(_mask(head)) >= wanted // 2:
        raise InputError(
            f"line {head.line + 1}: num={wanted // 2}, but `mask` goes up to {max(_mask(head))} and `anchors` lists "
            f"{len(values) // 2}; set `num` to the number of anchors, and count masks from 0"
        )
    return listed.pairs(values[:wanted])


def _mask(head: Section) -> list[int]:
    return [int(position) for position in head.numbers("mask")] or list(range(int(head.number("num", 1))))


def _classes(head: Section) -> int:
    return int(head.number("classes", _DEFAULT_CLASSES))


def _filters(head: Section, anchors: int, classes: int) -> int:
    box_values = 8 if head.kind == "gaussian_yolo" else int(head.number("coords", 4))  # a Gaussian head adds variances
    return anchors * (box_values + 1 + classes)


def _set_anchors(cfg: Cfg, head: Section, anchors: list[Pair], mask: list[int], stride: int) -> None:
    cfg.set(head, "anchors", _in_cells(anchors, stride) if head.kind == "region" else flat(anchors))
    if len(anchors) != head.number("num", 1):
        cfg.set(head, "num", str(len(anchors)))
    if mask != (_mask(head) if head.text("mask") else list(range(len(anchors)))):
        cfg.set(head, "mask", numbers(mask, ","))


def _with_net(config: Config, cfg: Cfg) -> Config:
    """With the size and resize mode that the text states."""
    net = cfg.net or cfg.sections[0]
    if "width" not in net.settings and "height" not in net.settings:
        return config
    size = int(net.number("width", config.resizing.size[0])), int(net.number("height", config.resizing.size[1]))
    resize: Resize = "letterbox" if net.number("letter_box", 0) else config.resize
    return replace(config, size=size, resize=resize)


def _in_cells(anchors: list[Pair], stride: int) -> str:
    return numbers(side / stride for side in chain(*anchors))


def read_paste(config: Config, paste: Paste) -> Config:
    cfg = Cfg(re.sub(r",(?=\s*(width|height)\s*=)", "\n", paste.text))  # calc_anchors prints these on one line
    cfg.heads = [head for head in cfg.heads if "anchors" in head.settings]
    if not cfg.heads:
        raise InputError("found no `anchors =` line; paste the [yolo] or [region] blocks")
    config = _with_net(config, cfg)
    if "num_of_clusters" in paste.text and max(config.size) <= _MOST_CELLS:
        stride = layout_of(config).largest_stride
        config, paste = (
            replace(config, size=(config.size[0] * stride, config.size[1] * stride)),
            Paste(paste.text, "cells"),
        )
    values = _same_in_all(cfg, "anchors", lambda head: head.numbers("anchors"))
    anchors = _anchors(cfg.heads[0]) if "num" in cfg.heads[0].settings else listed.pairs(values)
    if cfg.heads[0].kind == "region":
        return listed.with_items(config, [list(pair) for pair in anchors], paste.units or "cells")
    if not any("mask" in head.settings for head in cfg.heads):
        return listed.with_items(config, [list(pair) for pair in anchors], paste.units or "pixels")
    if paste.units == "cells":
        raise InputError("the anchors of [yolo] blocks are in pixels; leave out --anchor-units")
    is_whole_file = cfg.net is not None and cfg.layers[0].kind in CONVOLUTIONS and len(cfg.layers) > 2 * len(cfg.heads)
    strides = list(filter(None, cfg.head_strides())) if is_whole_file else listed.commented_strides(paste.text)
    return listed.with_masks(config, anchors, [_mask(head) for head in cfg.heads], strides)


def export(config: Config) -> str:
    layout = layout_for(config, Yolo, "darknet", "yolov3")
    require_resize(config, "darknet", ("stretch", *KEEPING_PROPORTIONS))
    (width, height), letter_box = config.resizing.usual_input, int(config.resize != "stretch")
    advice = (
        "Merge these keys into the file's own blocks, by stride: those hold other keys that must stay. Or let "
        "`anchorprep kmeans SOURCE -c FILE.cfg -o NEW.cfg` do it. "
        f"In [net], they suit width {width}, height {height} and letter_box {letter_box}."
    )
    blocks = [_block(layout, level, mask) for level, mask in zip(config.levels, layout.masks)]
    runs_fine_first = len(blocks) > 2 and (_iou_thresh(config) < 1 or config.coder == CellCoder("sqrt"))  # as in YOLOv4
    return commented(advice, "\n" + "\n\n".join(blocks if runs_fine_first else blocks[::-1]))


def _iou_thresh(config: Config) -> float:
    return (config.matcher.also_above if isinstance(config.matcher, BestShape) else None) or 1


def _block(layout: Yolo, level: Level, mask: list[int]) -> str:
    config = layout.config
    filters = len(mask) * (len(config.classes) + 5) if config.classes else f"{len(mask)} * (classes + 5)"
    lines = [f"# stride {level.stride}; the convolution before needs filters={filters}"]
    is_region = len(config.levels) == 1 and config.matcher == BestShape() and not config.anchors
    if is_region:
        lines += ["[region]", f"anchors = {_in_cells(layout.listed, level.stride or 1)}"]
    else:
        lines += ["[yolo]", f"mask = {numbers(mask, ',')}", f"anchors = {flat(layout.listed)}"]
    if config.classes:
        lines.append(f"classes={len(config.classes)}")
    lines.append(f"num={len(layout.listed)}")
    if is_region:
        lines.append("bias_match=1")
    if level.scale_xy != 1:
        lines.append(f"scale_x_y = {number(level.scale_xy)}")
    if _iou_thresh(config) < 1:
        lines.append(f"iou_thresh={number(_iou_thresh(config))}")
    if config.coder == CellCoder("sqrt"):
        lines.append("new_coords=1")
    return "\n".join(lines)


TRAINER = Trainer("darknet", export, r"\[(net|yolo|Gaussian_yolo|region)\]|\b(mask|width)\s*=", read_paste)
