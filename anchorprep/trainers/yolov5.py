"""YOLOv5 and YOLOv7: read a model YAML, write it back, print its `anchors`, and take what the trainer prints."""

import re
from collections.abc import Sequence
from typing import Any

import yaml
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.detector.config import CellCoder, Config, Level, Pair, SideRatio
from anchorprep.detector.layouts import PLACEHOLDER, Yolo, mean_area
from anchorprep.detector.yaml_form import load_preset
from anchorprep.errors import InputError, about
from anchorprep.trainers import listed
from anchorprep.trainers.base import (
    KEEPING_PROPORTIONS,
    ModelFile,
    Needs,
    Paste,
    Trainer,
    data_file,
    require_resize,
    yolov5_options,
)
from anchorprep.trainers.listed import Groups
from anchorprep.trainers.syntax import commented, flat, flattened, nested, number, yolo_rows
from anchorprep.trainers.yolov5_layers import head_strides

_USUAL_SIZE, _USUAL_P6_SIZE, _P6_STRIDE = 640, 1280, 64
_YOLOV7_MODULES = {"IDetect", "IAuxDetect", "IBin", "IKeypoint", "ISegment", "MP", "DownC"}
_STOCK_SIZES = {"0.25": "n", "0.5": "s", "0.50": "s", "0.75": "m", "1.0": "l", "1.25": "x"}  # by `width_multiple`
_TRAINERS = ("YOLOv5", "YOLOv7")


class Yolov5File(ModelFile):
    suffixes = (".yaml", ".yml")
    states_size = False

    def __init__(self, path: str, data: bytes, document: dict[str, Any], strides: tuple[int, ...] | None) -> None:
        super().__init__(path, data)
        self._document = document
        if "anchors" not in document:
            raise self.fault("has no `anchors`; anchor-free models, such as YOLOv8 and later, have none to fit")
        with about(path):
            likely, module = head_strides([*document["backbone"], *document["head"]])
        if module and sorted(likely) == sorted(listed.commented_strides(_anchors_text(self.text))):
            module = None  # the layers and the comments beside the anchors agree
        self._strides = self.settled_strides(likely, strides, module and f"the module {module!r}")
        modules = {str(layer[2]) for layer in (*document["backbone"], *document["head"])}
        self.trainer = "YOLOv7" if modules & _YOLOV7_MODULES else "YOLOv5"
        self.class_count = int(classes) if (classes := str(document.get("nc"))).isdecimal() else None
        self.has_anchors = isinstance(document["anchors"], list)
        arguments = (document["head"] or document["backbone"])[-1][3]
        if "anchors" not in arguments and any(
            isinstance(each, list) and each != document["anchors"] for each in arguments[1:2]
        ):
            raise self.fault(
                "its head has other anchors than the key `anchors`; write `anchors` in the head's arguments"
            )
        with about(path):
            rows = self._rows(document["anchors"]) if self.has_anchors else self._placeholders(document["anchors"])

        side = _USUAL_P6_SIZE if max(self._strides) >= _P6_STRIDE else _USUAL_SIZE
        levels = tuple(Level(stride, scale_xy=2) for stride in sorted(self._strides))
        blank = Config(
            size=(side, side),
            resize="letterbox",
            matcher=SideRatio(),
            coder=CellCoder("sqrt"),
            drop=replace(load_preset(self.trainer.lower()).drop, report_only=False),
            levels=levels,
            channels=int(channels) if (channels := str(document.get("ch"))).isdecimal() else 3,
        )
        self.config = Yolo(blank).with_groups([row for _, row in sorted(zip(self._strides, rows))])

    def _rows(self, listed_rows: list[Any]) -> list[list[Pair]]:
        """Each head's anchors. The trainer reverses rows that run against the strides."""
        rows = [listed.pairs(flattened(nested(re.sub("['\"]", "", str(row))))) for row in listed_rows]
        if len(rows) != len(self._strides) or len(set(map(len, rows))) > 1:
            raise InputError(f"`anchors` must be {len(self._strides)} rows of equal length, one for each head")
        return rows[::-1] if _would_reverse(rows, self._strides, self.trainer) else rows

    def _placeholders(self, count: Any) -> list[list[Pair]]:
        if not (str(count).isdecimal() and 1 <= int(count) <= limits.ANCHORS):
            raise InputError("`anchors` must be a row of numbers for each head, or the count of anchors in one")
        return [[PLACEHOLDER] * int(count) for _ in self._strides]

    def training_command(self, config: Config, sources: list[str], file: str) -> str:
        head = str(self._document["head"][-1][2])
        script = "segment/train.py" if "Segment" in head else "train_aux.py" if "Aux" in head else "train.py"
        return f"python {script} {yolov5_options(config, file, data_file(sources, self.suffixes), self._weights(head))}"

    def _weights(self, head: str) -> str:
        """The stock weights of this model's size, which YOLOv5 downloads by name; or else a stand-in."""
        size = _STOCK_SIZES.get(str(self._document.get("width_multiple")))
        has_stock_blocks = any(layer[2] == "C3" for layer in self._document["backbone"])
        if self.trainer != "YOLOv5" or size is None or not has_stock_blocks:
            return "WEIGHTS.pt"
        return f"yolov5{size}{'-seg' if 'Segment' in head else '6' if max(self._strides) >= _P6_STRIDE else ''}.pt"

    def require_rewritable(self) -> None:
        nodes = _top_nodes(self.text)
        line, arguments = nodes["head"].value[-1].start_mark.line + 1, self._document["head"][-1][3]
        for key in ("nc", "anchors"):
            if key in nodes and key not in arguments:
                raise self.fault(f"line {line}: the head has its own value in place of `{key}`; write `{key}` there")
            for node in _nodes(nodes[key]) if key in nodes else ():
                if self.text.startswith("&", node.start_mark.index):
                    raise self.fault(
                        f"line {node.start_mark.line + 1}: `{key}` shares a value by a YAML alias; write it out"
                    )

    def _edited(self, config: Config | None, needs: Needs) -> tuple[str, list[str]]:
        nodes, changes = _top_nodes(self.text), []
        edits = self._anchor_edits(config, nodes["anchors"]) if config else []
        if self.class_count is not None and needs.classes not in (None, self.class_count):
            edits.append((nodes["nc"], str(needs.classes)))
            changes.append(f"`nc` from {self.class_count} to {needs.classes}, as the source declares")
        return _replaced(self.text, edits), changes

    def _unwritten(self, text: str) -> str:
        try:
            nodes = _top_nodes(text)
        except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError):  # no YAML mapping
            return text
        written = [nodes[key] for key in ("anchors", "nc") if key in nodes]
        rows = [
            row for node in written for row in (node.value if node.id == "sequence" and not node.flow_style else [node])
        ]
        return _replaced(text, [(row, "") for row in rows])

    def _anchor_edits(self, config: Config, node: Any) -> list[tuple[Any, str]]:
        by_stride = dict(zip(config.strides, yolo_rows(config, "yolov5")))
        rows = [by_stride[stride] for stride in self._strides]
        _require_order(rows, self._strides, self.trainer)
        values = [side for row in rows for pair in row for side in pair]
        scalars = [each for each in _nodes(node) if isinstance(each, yaml.ScalarNode)]
        if not self.has_anchors:
            return [(node, "[" + ", ".join(f"[{flat(row, ', ')}]" for row in rows) + "]")]
        if len(scalars) == len(values):
            return list(zip(scalars, map(number, values)))
        if not all(row.flow_style for row in node.value):
            raise self.fault("the number of anchors can change only if each row is in brackets; leave out -k")
        return [(old, f"[{flat(row, ', ')}]") for old, row in zip(node.value, rows)]


def _would_reverse(rows: Groups, strides: Sequence[int], trainer: str) -> bool:
    """YOLOv5 compares the first row with the last; YOLOv7, the very first anchor with the very last."""
    first, last = (rows[0][:1], rows[-1][-1:]) if trainer == "YOLOv7" else (rows[0], rows[-1])
    return (mean_area(last) - mean_area(first)) * (strides[-1] - strides[0]) < 0


def _require_order(rows: Groups, strides: Sequence[int], trainer: str) -> None:
    if _would_reverse(rows, strides, trainer):
        raise InputError(
            f"{trainer} would reverse these rows, as the finest level has the larger anchors; refit with "
            "`anchorprep kmeans --objective iou`"
        )


def _anchors_text(text: str) -> str:
    node = _top_nodes(text)["anchors"]
    return text[node.start_mark.index : node.end_mark.index]


def _top_nodes(text: str) -> dict[str, Any]:
    """Each key's value as a node, which knows where it stands in the text."""
    document: Any = yaml.compose(text, yaml.BaseLoader)
    return {key.value: value for key, value in document.value}


def _replaced(text: str, edits: list[tuple[Any, str]]) -> str:
    for node, new in sorted(edits, key=lambda edit: -edit[0].start_mark.index):
        text = text[: node.start_mark.index] + new + text[node.end_mark.index :]
    return text


def _nodes(node: Any) -> list[Any]:
    """This one, and all those in its lists."""
    return [node, *(each for item in node.value for each in _nodes(item))] if node.id == "sequence" else [node]


def read_paste(config: Config, paste: Paste) -> Config:
    """Autoanchor's log line, or a printed tensor or array."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", paste.text)  # a log's colours
    if logged := re.findall(r"img_size=(\d{1,5}),.*:(.*)", text):
        side, anchors = logged[-1]  # the log has a line for each improvement
        return listed.with_items(replace(config, size=(int(side), int(side))), nested(anchors), paste.units or "pixels")
    if not (printed := re.search(r"(tensor|array)\((\[.*\])", text, re.DOTALL)):
        raise InputError("found no anchors; paste the line of autoanchor's log that ends with them")
    # A Detect layer's `anchors` are (levels, anchors, 2) in cells. No box, and so no anchor, is much over the input.
    rows = [flattened(row) for row in nested(printed[2][1:-1])]
    input_side = max(config.resizing.usual_input)
    fit_as_cells = all(
        max(row, default=0) * (stride or 1) <= 1.5 * input_side for row, stride in zip(rows, config.strides)
    )
    is_layers_own = printed[1] == "tensor" and re.match(r"\[\s*\[\s*\[\s*\d", printed[2]) and fit_as_cells
    return listed.with_items(config, nested(printed[2]), paste.units or ("cells" if is_layers_own else None))


def export(config: Config) -> str:
    levels, strides = yolo_rows(config, "yolov5"), [stride or 0 for stride in config.strides]
    for trainer in _TRAINERS:
        _require_order(levels, strides, trainer)
    rows = [f"  - [{flat(row, ', ')}]  # stride {stride}" for row, stride in zip(levels, strides)]
    require_resize(config, "yolov5", KEEPING_PROPORTIONS)
    advice = (
        f"Put these in the model's YAML, and train with {yolov5_options(config, 'THAT.yaml')}. "
        "Without --cfg, a checkpoint's own anchors stay. Remove any such key "
        "from the hyp file, where it would replace these with placeholders. To reparameterise YOLOv7, put them in the "
        "deploy YAML too."
    )
    return commented(advice, "anchors:", *rows)


TRAINER = Trainer("yolov5", export, r"img_size=|[Aa]uto[Aa]nchor:|\b(tensor|array)\(", read_paste)
