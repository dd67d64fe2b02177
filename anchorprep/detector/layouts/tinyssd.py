"""TinySSD from Dive into Deep Learning, which works in fractions of the input throughout."""

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level
from anchorprep.detector.layouts.base import Ladder, Layout, cell_numbers, ratio_ladder, stored
from anchorprep.detector.layouts.listed import in_groups
from anchorprep.detector.layouts.ssd import fraction_ladder
from anchorprep.detector.placement import Size


class TinySsd(Layout):
    """Sizes are fractions of the input, and a ratio is width / height."""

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

    def ladders(self, size: Size, k: int) -> tuple[Ladder, Ladder]:
        sizes, ratios = sum(len(level.sizes) for level in self.levels), max(len(level.ratios) for level in self.levels)
        return fraction_ladder(self, size, sizes), ratio_ladder(ratios)

    def with_ladders(self, sizes: Floats, ratios: Floats) -> Config:
        middle_first = np.roll(ratios, -(len(ratios) // 2))  # the first ratio is the one that every size has
        groups = in_groups(stored(sizes, 4), [len(level.sizes) for level in self.levels])
        return self.with_levels(
            [
                replace(level, sizes=tuple(group), ratios=stored(middle_first[: len(level.ratios)], 3))
                for level, group in zip(self.levels, groups)
            ]
        )
