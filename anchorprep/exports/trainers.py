"""One function for each trainer. docs/anchors.md lists what each can express."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain

from msgspec.structs import replace

from anchorprep.config.anchors import Pair
from anchorprep.config.model import BestShape, CellCoder, Config, Level
from anchorprep.errors import InputError

_WHOLE_PIXELS_ONLY = {"paddle"}


def export(config: Config, trainer: str, whole_pixels: bool | None = None) -> str:
    if config.priors != ("retinanet" if trainer == "torchvision" else "yolo"):
        raise InputError(
            "torchvision takes sizes × ratios, not these anchors; fit that form with `anchorprep kmeans -c retinanet`"
            if trainer == "torchvision"
            else f"{trainer} takes YOLO anchors, and cannot express those of {config.priors}"
        )
    if whole_pixels is False and trainer in _WHOLE_PIXELS_ONLY:
        raise InputError(f"{trainer} takes only whole pixels; leave out --no-round")
    if whole_pixels or trainer in _WHOLE_PIXELS_ONLY:
        config = replace(config, levels=tuple(map(_rounded, config.levels)))
    return TRAINERS[trainer](config)


def _rounded(level: Level) -> Level:
    anchors = tuple((max(round(width), 1), max(round(height), 1)) for width, height in level.anchors)
    return replace(level, anchors=anchors, sizes=tuple(max(round(size), 1) for size in level.sizes))


def _darknet(config: Config) -> str:
    classes = len(config.classes) if config.classes else None

    def section(name: str, level: Level, lines: list[str]) -> str:
        count = len(level.anchors)
        filters = count * (classes + 5) if classes else f"{count} * (classes + 5)"
        comment = f"# stride {level.stride}; the convolution before needs filters={filters}"
        tail = [f"classes={classes}"] * bool(classes) + [f"num={config.anchor_count}"]
        tail += [f"scale_x_y = {_number(level.scale_xy)}"] * (level.scale_xy != 1)
        tail += ["new_coords=1"] * (config.coder == CellCoder("sqrt"))
        return "\n".join([comment, f"[{name}]", *lines, *tail])

    if len(config.levels) == 1:
        (level,) = config.levels
        cells = (side / (level.stride or 1) for side in chain(*level.anchors))
        return section("region", level, [f"anchors = {_numbers(cells)}"])
    heads = [
        section("yolo", level, [f"mask = {_numbers(mask, ',')}", f"anchors = {_flat(_anchors(config))}"])
        for level, mask in zip(config.levels, _masks(config))
    ]
    is_v4 = isinstance(config.matcher, BestShape) and config.matcher.also_above is not None
    return "\n\n".join(heads if is_v4 or config.coder == CellCoder("sqrt") else heads[::-1])


def _yolov5(config: Config) -> str:
    _require_equal_levels(config, "yolov5")
    rows = [f"  - [{_flat(level.anchors, ', ')}]  # stride {level.stride}" for level in config.levels]
    return "\n".join(["# Train with --noautoanchor, or the trainer may refit these.", "anchors:", *rows])


def _anchor_generator(config: Config, trainer: str, levels: Sequence[Level], name: str) -> str:
    _require_equal_levels(config, trainer)
    rows = "".join(f"        [{', '.join(f'({_numbers(pair)})' for pair in level.anchors)}],\n" for level in levels)
    strides = [level.stride for level in levels]
    return f"dict(\n    type='{name}',\n    base_sizes=[\n{rows}    ],\n    strides={strides},\n)"


def _mmdet(config: Config) -> str:
    return _anchor_generator(config, "mmdet", config.levels[::-1], "YOLOAnchorGenerator")


def _mmyolo(config: Config) -> str:
    return _anchor_generator(config, "mmyolo", config.levels, "mmdet.YOLOAnchorGenerator")


def _keras(config: Config) -> str:
    if [(level.stride, len(level.anchors)) for level in config.levels[::-1]] not in (
        [(32, 3), (16, 3)],
        [(32, 3), (16, 3), (8, 3)],
    ):
        raise InputError("keras takes three anchors for each of the strides 32, 16 and, optionally, 8; fit -c yolov3")
    return _flat(_anchors(config))


def _paddle(config: Config) -> str:
    anchors = ", ".join(f"[{_numbers(pair, ',')}]" for pair in _anchors(config))
    masks = ",".join(f"[{_numbers(mask, ',')}]" for mask in _masks(config)[::-1])
    return f"# Set both keys in YOLOv3Head and in Gt2YoloTarget.\nanchors: [{anchors}]\nanchor_masks: [{masks}]"


def _torchvision(config: Config) -> str:
    _require_equal_levels(config, "torchvision")

    def nested(rows: Iterable[Sequence[float]]) -> str:
        return "".join(f"        ({_numbers(row)}{',' * (len(row) == 1)}),\n" for row in rows)

    sizes, ratios = nested(level.sizes for level in config.levels), nested(level.ratios for level in config.levels)
    return f"AnchorGenerator(\n    sizes=(\n{sizes}    ),\n    aspect_ratios=(\n{ratios}    ),\n)"


TRAINERS: dict[str, Callable[[Config], str]] = {
    "darknet": _darknet,
    "yolov5": _yolov5,
    "mmdet": _mmdet,
    "mmyolo": _mmyolo,
    "keras": _keras,
    "paddle": _paddle,
    "torchvision": _torchvision,
}


def _require_equal_levels(config: Config, trainer: str) -> None:
    if len({anchors for _, _, anchors in config.grids}) > 1:
        raise InputError(f"{trainer} needs the same number of anchors on every level; refit with `anchorprep kmeans`")


def _anchors(config: Config) -> list[Pair]:
    return [pair for level in config.levels for pair in level.anchors]


def _masks(config: Config) -> list[range]:
    counts = [len(level.anchors) for level in config.levels]
    return [range(stop - count, stop) for count, stop in zip(counts, accumulate(counts))]


def _number(value: float) -> str:
    return f"{value:.10f}".rstrip("0").rstrip(".")


def _numbers(values: Iterable[float], between: str = ", ") -> str:
    return between.join(map(_number, values))


def _flat(anchors: Iterable[Pair], between: str = ",  ") -> str:
    return between.join(_numbers(pair, ",") for pair in anchors)
