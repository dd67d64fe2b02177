"""torchvision's DefaultBoxGenerator with `steps`, as SSD300 has it."""

from collections.abc import Iterator

import numpy as np

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import Layout, cell_numbers
from anchorprep.detector.placement import Size


class Ssd(Layout):
    """`sizes` are this level's scale and the next one's, as fractions of the input."""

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
