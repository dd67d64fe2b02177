"""The sizes and ratios from which each trainer makes its anchors: what a fit may move, and where it starts."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import (
    EfficientDet,
    Layout,
    Listed,
    RetinaNet,
    Ssd,
    Yolo,
    at_ratios,
    in_groups,
    layout_of,
    longest_over_size,
    require_divisible,
    stored,
)
from anchorprep.errors import InputError

# Sizes × ratios: the first size, in strides. Smaller anchors leave gaps between cells; larger ones outgrow their view.
FIRST_SIZE_STRIDES = (1, 12)

_STOCK_SSD_STRIDES = 3  # SSD300's first scale is 2.6 strides, and SSDlite's 4
_SSD_RATIO_RANGE = (1.2, 20)  # each gives a wide and a tall shape, which nearer to 1 would be copies of the square
_RATIO_RANGE = (1 / 20, 20)
_MOST_OBLONG = 100


class Form(NamedTuple):
    sizes: Floats  # ascending, and as the trainer's stock anchors have them
    size_range: tuple[float, float]  # of the first size
    ratios: Floats
    ratio_range: tuple[float, float]
    build: Callable[[Floats, Floats], Config]  # sizes and ratios → the config with their anchors


def form_of(config: Config, k: int) -> Form:
    """For k anchors in all."""
    layout, levels = layout_of(config), config.levels
    if isinstance(layout, RetinaNet):
        ratios = len(levels[0].ratios)
        return _in_pixels(config, k // len(levels) // ratios, ratios, partial(_retinanet, layout))
    if isinstance(layout, EfficientDet):  # the trainer adds the other scales of each octave
        form = _in_pixels(config, levels[0].scales_per_octave, len(levels[0].anchors), partial(_efficientdet, layout))
        return form._replace(sizes=form.sizes[:1])
    if isinstance(layout, Listed):
        per_cell = max(layout.counts) if k == sum(layout.counts) else k // len(levels)
        return _in_pixels(config, 1, per_cell, partial(_listed, layout))
    ratios = max(len(level.ratios) for level in levels)
    if isinstance(layout, Ssd):
        form = _in_fractions(config, len(levels) + 1, ratios, partial(_ssd, layout))
        return form._replace(ratios=2.0 + np.arange(ratios), ratio_range=_SSD_RATIO_RANGE)
    return _in_fractions(config, sum(len(level.sizes) for level in levels), ratios, partial(_tinyssd, layout))


def require_fittable(config: Config, k: int) -> None:
    """Raise unless the config's trainer can take k anchors."""
    layout, levels = layout_of(config), len(config.levels)
    if isinstance(layout, RetinaNet):
        ratios = len(config.levels[0].ratios)
        require_divisible(k, levels * ratios, f"{levels} levels × {ratios} ratios")
    elif k != sum(layout.counts):
        if not isinstance(layout, Yolo):
            raise InputError(f"{layout.name} has {sum(layout.counts)} anchors, set by its config's form; leave out -k")
        require_divisible(k, levels, f"{levels} levels")


def level_factors(config: Config) -> Floats:
    """(L,) each level's stride over the finest one's. Levels often share a head, so sizes keep this proportion."""
    strides = np.array(config.strides, np.float64)
    factors: Floats = strides / strides[0]
    return factors


def _in_pixels(config: Config, sizes: int, ratios: int, build: Callable[[Floats, Floats], Config]) -> Form:
    """Sizes for the finest level, which fill the span up to the next level's."""
    stride, (fewest, most) = config.strides[0] or 1, FIRST_SIZE_STRIDES
    if len(config.levels) == 1:
        in_strides = 2.0 ** np.arange(1, sizes + 1)  # Faster R-CNN's, before feature pyramids
    else:
        in_strides = 4 * 2 ** (np.arange(sizes) / sizes) if sizes > 1 else np.array([8.0])
    return Form(stride * in_strides, (stride * fewest, stride * most), _stock_ratios(ratios), _RATIO_RANGE, build)


def _in_fractions(config: Config, sizes: int, ratios: int, build: Callable[[Floats, Floats], Config]) -> Form:
    """Sizes for all levels together, from a few of the finest cells up to the whole input."""
    side = min(config.resizing.usual_input)
    cell = (config.strides[0] or side) / side
    fractions = np.geomspace(min(_STOCK_SSD_STRIDES * cell, 0.5), 1, sizes)
    return Form(fractions, (min(cell, 0.5), 1), _stock_ratios(ratios), _RATIO_RANGE, build)


def _stock_ratios(count: int) -> Floats:
    """Round 1, each twice the last: ½, 1, 2."""
    return 2 ** (np.arange(count) - (count - 1) / 2)


def _retinanet(layout: Layout, sizes: Floats, ratios: Floats) -> Config:
    ratios = ratios.clip(1 / _MOST_OBLONG, _MOST_OBLONG).round(3)
    sizes = np.maximum(sizes, 2 * longest_over_size(ratios))  # no half-side may round to 0
    levels = zip(layout.levels, level_factors(layout.config))
    return layout.with_levels(
        [replace(level, sizes=stored(sizes * factor, 2), ratios=stored(ratios, 3)) for level, factor in levels]
    )


def _efficientdet(layout: Layout, sizes: Floats, ratios: Floats) -> Config:
    finest, levels = np.array(at_ratios(sizes[0], ratios)), zip(layout.levels, level_factors(layout.config))
    return layout.with_levels(
        [replace(level, anchors=tuple(map(tuple, (finest * factor).round(6).tolist()))) for level, factor in levels]
    )


def _listed(layout: Listed, sizes: Floats, ratios: Floats) -> Config:
    """One size at each ratio. A level with fewer anchors than the others leaves out the last ratios."""
    counts = layout.counts if len(ratios) == max(layout.counts) else [len(ratios)] * len(layout.levels)
    levels = zip(level_factors(layout.config), counts)
    return layout.with_groups([at_ratios(sizes[0] * factor, ratios[:count]) for factor, count in levels])


def _ssd(layout: Layout, sizes: Floats, ratios: Floats) -> Config:
    """One list of scales serves all levels, as in torchvision."""
    return _with_fractions(layout, list(pairwise(stored(sizes, 4))), ratios)


def _tinyssd(layout: Layout, sizes: Floats, ratios: Floats) -> Config:
    middle_first = np.roll(ratios, -(len(ratios) // 2))  # the first ratio is the one that every size has
    groups = in_groups(stored(sizes, 4), [len(level.sizes) for level in layout.levels])
    return _with_fractions(layout, groups, middle_first)


def _with_fractions(layout: Layout, sizes: Sequence[Sequence[float]], ratios: Floats) -> Config:
    levels = zip(layout.levels, sizes)
    return layout.with_levels(
        [replace(level, sizes=tuple(own), ratios=stored(ratios[: len(level.ratios)], 3)) for level, own in levels]
    )
