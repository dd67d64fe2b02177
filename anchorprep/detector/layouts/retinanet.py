"""torchvision's AnchorGenerator: every size at every ratio, with half-sides rounded to whole pixels."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level
from anchorprep.detector.layouts.base import (
    BACKBONE_STRIDE,
    Ladder,
    Layout,
    cell_numbers,
    ratio_ladder,
    require_divisible,
    stored,
)
from anchorprep.detector.placement import Size

_MOST_OBLONG = 100  # the largest ratio of sides that a fit gives


class RetinaNet(Layout):
    """A size is √area in pixels, and a ratio is height / width."""

    name = "retinanet"
    allows_any_input = True
    largest_size_step = BACKBONE_STRIDE

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.sizes) * len(level.ratios)

    def sides(self, level: Level, size: Size) -> Shapes:
        sizes = np.array(level.sizes, np.float32)
        tallness = np.sqrt(np.array(level.ratios, np.float32))[:, None]  # the ratio is the outer loop
        widths, heights = (1 / tallness * sizes).ravel(), (tallness * sizes).ravel()
        sides: Shapes = 2 * np.rint(np.stack([widths, heights]) / 2)
        return sides

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return cell_numbers(cells) * (input_side // cells)

    def level_faults(self, level: Level, key: str) -> Iterator[str]:
        yield from super().level_faults(level, key)
        if min(level.sizes) <= _longest_over_size(np.array(level.ratios)):
            yield f"`{key}.sizes` gives an anchor whose side rounds to 0; sizes are in input pixels"

    @property
    def ratio_count(self) -> int:
        return len(self.levels[0].ratios)

    def size_count(self, k: int) -> int:
        """The sizes on each level that make k anchors in all."""
        return k // len(self.levels) // self.ratio_count

    def require_fittable(self, k: int) -> None:
        levels = len(self.levels)
        require_divisible(k, levels * self.ratio_count, f"{levels} levels × {self.ratio_count} ratios")

    def ladders(self, size: Size, k: int) -> tuple[Ladder, Ladder]:
        return self.size_ladder(self.size_count(k)), ratio_ladder(self.ratio_count)

    def with_ladders(self, sizes: Floats, ratios: Floats) -> Config:
        ratios = ratios.clip(1 / _MOST_OBLONG, _MOST_OBLONG).round(3)
        sizes = np.maximum(sizes, 2 * _longest_over_size(ratios))  # no half-side may round to 0
        return self.with_levels(
            [
                replace(level, sizes=stored(sizes * factor, 2), ratios=stored(ratios, 3))
                for level, factor in zip(self.levels, self.level_factors)
            ]
        )


def _longest_over_size(ratios: Floats) -> float:
    """The factor by which the most oblong anchor's sides differ from its size."""
    return float(np.sqrt(max(ratios.max(), 1 / ratios.min())))
