"""Numbers and anchors as trainers write them."""

from collections.abc import Iterable
from itertools import accumulate

from anchorprep.config.model import Config, Pair
from anchorprep.errors import InputError
from anchorprep.targets.layouts.table import layout_of
from anchorprep.targets.layouts.yolo import Yolo


def number(value: float) -> str:
    return f"{value:.10f}".rstrip("0").rstrip(".")


def numbers(values: Iterable[float], between: str = ", ") -> str:
    return between.join(map(number, values))


def flat(anchors: Iterable[Pair], between: str = ",  ") -> str:
    return between.join(numbers(pair, ",") for pair in anchors)


def yolo_anchors(config: Config, trainer: str) -> list[Pair]:
    if not isinstance(layout_of(config), Yolo):
        raise InputError(f"{trainer} takes YOLO anchors, and cannot express those of {config.priors}")
    return [pair for level in config.levels for pair in level.anchors]


def masks(config: Config) -> list[range]:
    counts = layout_of(config).counts
    return [range(stop - count, stop) for count, stop in zip(counts, accumulate(counts))]


def require_equal_levels(config: Config, trainer: str) -> None:
    if len(set(layout_of(config).counts)) > 1:
        raise InputError(f"{trainer} needs the same number of anchors on every level; refit with `anchorprep kmeans`")
