"""torchvision's DefaultBoxGenerator with `steps`, as SSD300 has it."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level
from anchorprep.detector.layouts.base import MOST_OBLONG, Ladder, Layout, cell_numbers, stored
from anchorprep.detector.placement import Size

_FIRST_SCALE_CELLS = 3  # SSD300's first scale is 2.6 cells, and SSDlite's 4
_LEAST_RATIO = 1.2  # any nearer to 1, and a ratio's two shapes would be copies of the square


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

    def ladders(self, size: Size, k: int) -> tuple[Ladder, Ladder]:
        ratios = 2.0 + np.arange(max(len(level.ratios) for level in self.levels))  # 2, 3, …
        return fraction_ladder(self, size, len(self.levels) + 1), Ladder(ratios, _LEAST_RATIO, MOST_OBLONG)

    def with_ladders(self, sizes: Floats, ratios: Floats) -> Config:
        """One list of scales serves all levels, as in torchvision."""
        return self.with_levels(
            [
                replace(level, sizes=stored(sizes[index : index + 2], 4), ratios=stored(ratios[: len(level.ratios)], 3))
                for index, level in enumerate(self.levels)
            ]
        )


def fraction_ladder(layout: Layout, size: Size, count: int) -> Ladder:
    """Sizes as fractions of the input, for all levels together: from a few of the finest cells up to the whole."""
    cell = (layout.levels[0].stride or min(size)) / min(size)
    return Ladder(np.geomspace(min(_FIRST_SCALE_CELLS * cell, 0.5), 1, count), min(cell, 0.5), 1)
