"""TinySSD from Dive into Deep Learning, which works in fractions of the input throughout."""

import numpy as np

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import Layout, cell_numbers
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
