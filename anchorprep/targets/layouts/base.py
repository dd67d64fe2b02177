"""What every layout provides. docs/development.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.config.model import Config, Level
from anchorprep.errors import InputError
from anchorprep.placement import Size

SMALLEST_ANCHOR = 0.01  # px
BACKBONE_STRIDE = 32  # inputs are padded to this; coarser levels come from further convolutions, which round up


class Grid(NamedTuple):
    rows: int
    columns: int
    anchors: int  # in each cell


class Layout(ABC):
    """How a trainer turns a config's levels into anchors on grids.

    Each repeats its trainer's floating-point steps in their order, since rounding decides which slots tie.
    """

    name: ClassVar[str]  # the config's `priors`
    shape_keys: ClassVar[tuple[str, ...]] = ("sizes", "ratios")  # what each level must give
    precision: ClassVar[type[np.floating[Any]]] = np.float32  # in which the trainer works out corners
    has_one_size: ClassVar[bool] = False  # the grids exist at the config's own size alone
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
        return self.largest_stride

    def level_faults(self, level: Level, key: str) -> Iterator[str]:
        """What is wrong with one level, which messages call `key`. Only the first fault is drawn."""
        given = tuple(name for name in ("anchors", "sizes", "ratios") if getattr(level, name))
        if given != self.shape_keys:
            yield f"`{key}` needs `{'` and `'.join(self.shape_keys)}`, and no other shapes, with `priors: {self.name}`"
        if level.stride is None and not self.allows_one_cell_level:
            yield f"`{key}.stride` must be a number; `priors: {self.name}` has no level of one cell"
        if min(sum(level.anchors, level.sizes + level.ratios)) < SMALLEST_ANCHOR:
            yield f"`{key}` has a value under {SMALLEST_ANCHOR}; anchors are in input pixels"

    def faults(self) -> Iterator[str]:
        """What is wrong with the levels, alone or together."""
        for index, level in enumerate(self.levels):
            yield from self.level_faults(level, f"levels[{index}]")

    # Fitting

    def require_fittable(self, k: int) -> None:
        """Raise unless a fit can give this layout k anchors."""
        raise InputError(
            f"{self.name} anchors cannot be refitted: they follow from the detector's grids; score them with "
            "`anchorprep check`, or fit a YOLO or retinanet config"
        )

    def with_levels(self, levels: Sequence[Level]) -> Config:
        return replace(self.config, levels=tuple(levels))


def require_divisible(k: int, groups: int, what: str) -> None:
    if k % groups or k < 1:
        below = max(k // groups, 1) * groups
        raise InputError(f"{k} anchors do not divide among the config's {what}; use {below} or {below + groups}")


def cell_numbers(cells: int) -> Floats:
    return np.arange(cells, dtype=np.float32)
