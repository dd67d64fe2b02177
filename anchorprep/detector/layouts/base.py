"""What every layout provides. docs/development.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level
from anchorprep.detector.placement import Size
from anchorprep.errors import InputError

SMALLEST_ANCHOR = 0.01  # px
BACKBONE_STRIDE = 32  # inputs are padded to this; coarser levels come from further convolutions, which round up
_SHAPE_KEYS = ("anchors", "mask", "sizes", "ratios")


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
