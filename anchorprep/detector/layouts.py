"""How each trainer lays its anchors over an input.

A layout turns a config's levels into anchor shapes and cell centres. docs/development.md says how to add one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import ceil
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.placement import Size
from anchorprep.errors import InputError

SMALLEST_ANCHOR = 0.01  # px
PLACEHOLDER = (SMALLEST_ANCHOR, SMALLEST_ANCHOR)  # for each anchor, where a file gives only their count
BACKBONE_STRIDE = 32  # inputs are padded to this; coarser levels come from further convolutions, which round up
_SHAPE_KEYS = ("anchors", "mask", "sizes", "ratios")

T = TypeVar("T")


class Grid(NamedTuple):
    rows: int
    columns: int
    anchors: int  # in each cell


class Layout(ABC):
    """How a trainer turns a config's levels into anchors on grids.

    Each repeats its trainer's floating-point steps in their order, since rounding decides which slots tie.
    """

    name: ClassVar[str]  # the config's `priors`
    shape_keys: tuple[str, ...] = ("sizes", "ratios")  # what each level must give
    has_octaves: ClassVar[bool] = False  # levels may give `scales_per_octave`
    precision: ClassVar[type[np.floating[Any]]] = np.float32  # in which the trainer works out corners
    largest_size_step: ClassVar[int | None] = None  # if input sides need not be multiples of every stride
    has_one_size: ClassVar[bool] = False  # the grids exist at the config's own size alone
    allows_any_input: ClassVar[bool] = False  # anchors keep their pixels, so each image may have its own input size
    allows_one_cell_level: ClassVar[bool] = False  # `stride: null`
    allows_shape_matchers: ClassVar[bool] = False  # those of YOLO, which need anchors in the middle of cells

    def __init__(self, config: Config) -> None:
        self.config, self.levels = config, config.levels

    # Geometry

    @abstractmethod
    def anchors_per_cell(self, level: Level) -> int: ...

    @abstractmethod
    def sides(self, level: Level, size: Size) -> Shapes:
        """(2, A) the widths and heights of one cell's anchors, in lengths of `side_unit`."""

    @abstractmethod
    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        """(cells,) the anchors' centres along one axis, in lengths of `side_unit`."""

    def side_unit(self, size: Size) -> Size:
        """The pixels in one unit of `sides` and `centres`: the input's sides, where those are fractions."""
        return 1, 1

    def matching_unit(self, size: Size) -> Size:
        """The pixels in one unit of the coordinates in which the trainer compares boxes with anchors."""
        return 1, 1

    def grid(self, level: Level, size: Size) -> Grid:
        columns, rows = (ceil(side / (level.stride or side)) for side in size)
        return Grid(rows, columns, self.anchors_per_cell(level))

    def grids(self, size: Size) -> list[Grid]:
        return [self.grid(level, size) for level in self.levels]

    def slots(self, size: Size) -> int:
        return sum(rows * columns * anchors for rows, columns, anchors in self.grids(size))

    def shapes(self, size: Size) -> Shapes:
        """(2, K) every level's anchors in input pixels, finest level first."""
        sides = np.concatenate([self.sides(level, size) for level in self.levels], axis=1)
        return sides * np.array(self.side_unit(size), np.float64)[:, None]

    @property
    def counts(self) -> list[int]:
        """Anchors per cell on each level: the shape of the detector's head."""
        return [self.anchors_per_cell(level) for level in self.levels]

    @property
    def largest_stride(self) -> int:
        return max(level.stride or 1 for level in self.levels)

    # Validation

    @property
    def size_step(self) -> int:
        """Input sides are multiples of this."""
        return min(self.largest_stride, self.largest_size_step or self.largest_stride)

    def level_faults(self, level: Level, key: str) -> Iterator[str]:
        """What is wrong with one level, which messages call `key`. Only the first fault is drawn."""
        if tuple(name for name in _SHAPE_KEYS if getattr(level, name)) != self.shape_keys:
            yield f"`{key}` needs `{'` and `'.join(self.shape_keys)}`, and no other shapes, with `priors: {self.name}`"
        if level.stride is None and not self.allows_one_cell_level:
            yield f"`{key}.stride` must be a number; `priors: {self.name}` has no level of one cell"
        if min(sum(level.anchors + self.config.anchors, level.sizes + level.ratios)) < SMALLEST_ANCHOR:
            yield f"`{key}` has a value under {SMALLEST_ANCHOR}; anchors are in input pixels"
        if level.scales_per_octave != 1 and not self.has_octaves:
            yield f"`{key}.scales_per_octave` means nothing with `priors: {self.name}`; leave it out"

    def faults(self) -> Iterator[str]:
        """What is wrong with the levels, alone or together."""
        if self.config.anchors and self.shape_keys != ("mask",):
            yield "`anchors` beside `levels` are for YOLO's masks to choose from; move them into the levels"
        for index, level in enumerate(self.levels):
            yield from self.level_faults(level, f"levels[{index}]")

    # Changed copies

    def with_finer_level(self) -> Config | None:
        """The config with a further level at half the finest stride, if the trainer could have one."""
        finest = self.levels[0]
        if not self.allows_any_input or not finest.stride or finest.stride % 2:
            return None
        anchors = tuple((width / 2, height / 2) for width, height in finest.anchors)
        sizes = tuple(size / 2 for size in finest.sizes)
        return self.with_levels(
            [replace(finest, stride=finest.stride // 2, anchors=anchors, sizes=sizes), *self.levels]
        )

    def with_levels(self, levels: Sequence[Level]) -> Config:
        return replace(self.config, levels=tuple(levels))


def require_divisible(k: int, groups: int, what: str) -> None:
    if k % groups or k < 1:
        below = max(k // groups, 1) * groups
        raise InputError(f"{k} anchors do not divide among the config's {what}; use {below} or {below + groups}")


def stored(values: Floats, decimals: int) -> tuple[float, ...]:
    """As a config holds them."""
    return tuple(values.round(decimals).clip(min=SMALLEST_ANCHOR).tolist())


def cell_numbers(cells: int) -> Floats:
    return np.arange(cells, dtype=np.float32)


class Listed(Layout):
    """What the layouts share whose levels list their anchors one by one."""

    shape_keys = ("anchors",)

    def anchors_of(self, level: Level) -> tuple[Pair, ...]:
        return level.anchors

    def anchors_per_cell(self, level: Level) -> int:
        return len(self.anchors_of(level))

    def sides(self, level: Level, size: Size) -> Shapes:
        return np.array(self.anchors_of(level), np.float64).T

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if not self.config.anchors and not ascend([level.anchors for level in self.levels]):
            yield "the `anchors` of `levels` are out of order; give the smallest ones to the smallest `stride`"

    def with_groups(self, groups: Sequence[Sequence[Pair]]) -> Config:
        """The config with these anchors on its levels, finest first."""
        return self.with_levels([replace(level, anchors=tuple(group)) for level, group in zip(self.levels, groups)])


def at_ratios(size: float, ratios: Floats) -> list[Pair]:
    """Anchors of one √area, at these ratios of height to width."""
    return list(zip(stored(size / np.sqrt(ratios), 2), stored(size * np.sqrt(ratios), 2)))


def mean_area(anchors: Sequence[Pair]) -> float:
    return fmean(width * height for width, height in anchors)


def ascend(groups: Sequence[Sequence[Pair]]) -> bool:
    """Whether each group's anchors are, on average, at least as large as those of the group before."""
    return all(finer <= coarser for finer, coarser in pairwise(map(mean_area, groups)))


def in_groups(items: Sequence[T], counts: Sequence[int]) -> list[list[T]]:
    return [list(items[start:stop]) for start, stop in pairwise(accumulate(counts, initial=0))]


class Yolo(Listed):
    """YOLO: anchors of any shape, in the middle of each cell.

    Levels list their own anchors, or else pick them from the config's one list by a `mask`, as darknet does. Masks may
    overlap, and may leave an anchor out. Boxes still choose among the whole list.
    """

    name = "yolo"
    allows_any_input = True
    allows_shape_matchers = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.anchors or any(level.mask for level in config.levels):
            self.shape_keys = ("mask",)

    @property
    def listed(self) -> list[Pair]:
        """Every anchor that a box may choose."""
        return list(self.config.anchors) or [pair for level in self.levels for pair in level.anchors]

    @property
    def masks(self) -> list[list[int]]:
        """Each level's anchors, as positions in `listed`."""
        if self.config.anchors:
            return [list(level.mask) for level in self.levels]
        return in_groups(range(sum(self.counts)), self.counts)

    @property
    def unused(self) -> list[int]:
        """The positions in `listed` that are in no mask."""
        return sorted(set(range(len(self.listed))).difference(*self.masks))

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.mask or level.anchors)

    def anchors_of(self, level: Level) -> tuple[Pair, ...]:
        return level.anchors or tuple(self.config.anchors[position] for position in level.mask)

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) * (level.stride or 0)

    def faults(self) -> Iterator[str]:
        listed = len(self.config.anchors)
        if listed > limits.ANCHORS:
            yield f"`anchors` are {listed:,}, over the limit of {limits.ANCHORS}; use fewer"
        for index, level in enumerate(self.levels):
            if level.mask and (max(level.mask) >= listed or len(set(level.mask)) < len(level.mask)):
                yield f"`levels[{index}].mask` must name some of the config's {listed} `anchors`, from 0 and once each"
        yield from super().faults()

    def with_finer_level(self) -> Config | None:
        unmasked = [replace(level, anchors=self.anchors_of(level), mask=()) for level in self.levels]
        return Listed.with_finer_level(Yolo(replace(self.config, anchors=(), levels=tuple(unmasked))))

    def with_groups(self, groups: Sequence[Sequence[Pair]]) -> Config:
        masks = in_groups(range(sum(map(len, groups))), list(map(len, groups)))
        return self.with_masks([pair for group in groups for pair in group], masks)

    def with_masks(self, anchors: Sequence[Pair], masks: Sequence[Sequence[int]]) -> Config:
        """The config with these anchors, and a mask for each level. Masks are spelled out only where they must be."""
        if [position for mask in masks for position in mask] == list(range(len(anchors))) and all(masks):
            groups = [tuple(anchors[position] for position in mask) for mask in masks]
            if ascend(groups):
                levels = [replace(level, anchors=group, mask=()) for level, group in zip(self.levels, groups)]
                return replace(self.with_levels(levels), anchors=())
        levels = [replace(level, anchors=(), mask=tuple(mask)) for level, mask in zip(self.levels, masks)]
        return replace(self.with_levels(levels), anchors=tuple(anchors))


class Atss(Listed):
    """mmdetection's ATSS: listed anchors, centred on the top left corner of each cell."""

    name = "atss"
    allows_any_input = True
    largest_size_step = BACKBONE_STRIDE

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return cell_numbers(cells) * (level.stride or 0)


class RetinaNet(Layout):
    """torchvision's AnchorGenerator: every size at every ratio, with half-sides rounded to whole pixels.

    A size is √area in pixels, and a ratio is height / width.
    """

    name = "retinanet"
    allows_any_input = True
    largest_size_step = BACKBONE_STRIDE

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.sizes) * len(level.ratios)

    def sides(self, level: Level, size: Size) -> Shapes:
        sides: Shapes = 2 * np.rint(self._unrounded_sides(level) / 2)
        return sides

    def _unrounded_sides(self, level: Level) -> Shapes:
        sizes = np.array(level.sizes, np.float32)
        tallness = np.sqrt(np.array(level.ratios, np.float32))[:, None]  # the ratio is the outer loop
        return np.stack([(1 / tallness * sizes).ravel(), (tallness * sizes).ravel()])

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return cell_numbers(cells) * (input_side // cells)

    def level_faults(self, level: Level, key: str) -> Iterator[str]:
        yield from super().level_faults(level, key)
        if min(level.sizes) <= longest_over_size(np.array(level.ratios)):
            yield f"`{key}.sizes` gives an anchor whose side rounds to 0; sizes are in input pixels"


def longest_over_size(ratios: Floats) -> float:
    """The factor by which the most oblong anchor's sides differ from its size."""
    return float(np.sqrt(max(ratios.max(), 1 / ratios.min())))


class Mmdet(RetinaNet):
    """mmdetection's AnchorGenerator: the same shapes without rounding, a whole stride apart."""

    name = "mmdet"

    def sides(self, level: Level, size: Size) -> Shapes:
        return self._unrounded_sides(level)

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return cell_numbers(cells) * (level.stride or 0)


class EfficientDet(Layout):
    """EfficientDet, as effdet and Google's automl have it: a few shapes, each at several scales within an octave.

    `anchors` are those of the first scale, in pixels. Cells share the input equally, and anchors grow with them.
    """

    name = "efficientdet"
    shape_keys = ("anchors",)
    has_octaves = True
    precision = np.float64
    largest_size_step = BACKBONE_STRIDE

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.anchors) * level.scales_per_octave

    def sides(self, level: Level, size: Size) -> Shapes:
        grid = self.grid(level, size)
        true_stride = np.array(size) / (grid.columns, grid.rows)
        anchors = np.array(level.anchors) * (true_stride / (level.stride or 1))
        scales = 2 ** (np.arange(level.scales_per_octave) / level.scales_per_octave)
        sides: Shapes = (scales[:, None, None] * anchors).reshape(-1, 2).T  # the scale is the outer loop
        return sides

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (np.arange(cells) + 0.5) * (input_side / cells)


class Ssd(Layout):
    """torchvision's DefaultBoxGenerator with `steps`, as SSD300 has it.

    `sizes` are this level's scale and the next one's, as fractions of the input.
    """

    name = "ssd"
    has_one_size = True
    largest_size_step = 1

    def side_unit(self, size: Size) -> Size:
        return size

    def anchors_per_cell(self, level: Level) -> int:
        return 2 + 2 * len(level.ratios)

    def sides(self, level: Level, size: Size) -> Shapes:
        """Two squares, then each ratio's wide and tall shape. No side is longer than the input's."""
        scale, next_scale = level.sizes
        between = (scale * next_scale) ** 0.5
        anchors = [(scale, scale), (between, between)]
        for ratio in level.ratios:
            long, short = scale * np.sqrt(ratio), scale / np.sqrt(ratio)
            anchors += [(long, short), (short, long)]
        return np.array(anchors, np.float32).T.clip(max=1)

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) / np.float32(input_side / (level.stride or input_side))

    def level_faults(self, level: Level, key: str) -> Iterator[str]:
        yield from super().level_faults(level, key)
        if len(level.sizes) != 2:
            yield f"`{key}.sizes` must be two numbers: this level's scale and the next one's"


class SsdLite(Ssd):
    """The same without `steps`, as SSDlite has it: cells share the input equally."""

    name = "ssdlite"
    has_one_size = False

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) / np.float32(cells)


class TinySsd(Layout):
    """TinySSD from Dive into Deep Learning. Sizes are fractions of the input, and a ratio is width / height."""

    name = "tinyssd"
    allows_one_cell_level = True

    def side_unit(self, size: Size) -> Size:
        return size

    def matching_unit(self, size: Size) -> Size:
        return size

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.sizes) + len(level.ratios) - 1

    def sides(self, level: Level, size: Size) -> Shapes:
        """Every size at the first ratio, then the first size at each other ratio."""
        anchors = [(scale, level.ratios[0]) for scale in level.sizes]
        anchors += [(level.sizes[0], ratio) for ratio in level.ratios[1:]]
        scales, ratios = np.array(anchors, np.float32).T
        grid, wideness = self.grid(level, size), np.sqrt(ratios)
        return np.stack([scales * wideness * grid.rows / grid.columns, scales / wideness])

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) * np.float32(1 / cells)


LAYOUTS = {kind.name: kind for kind in (Yolo, Atss, RetinaNet, Mmdet, EfficientDet, Ssd, SsdLite, TinySsd)}


def layout_of(config: Config) -> Layout:
    return LAYOUTS[config.priors](config)


def anchor_shapes(config: Config) -> Shapes:
    """(2, K) in input pixels, finest level first."""
    return layout_of(config).shapes(config.resizing.usual_input)


def has_placeholders(config: Config) -> bool:
    return all(set(level.anchors) == {PLACEHOLDER} for level in config.levels)
