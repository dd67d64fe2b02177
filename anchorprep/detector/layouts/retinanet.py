"""torchvision's AnchorGenerator: every size at every ratio, with half-sides rounded to whole pixels."""

from collections.abc import Iterator

import numpy as np

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import BACKBONE_STRIDE, Layout, cell_numbers
from anchorprep.detector.placement import Size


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
        if min(level.sizes) <= longest_over_size(np.array(level.ratios)):
            yield f"`{key}.sizes` gives an anchor whose side rounds to 0; sizes are in input pixels"


def longest_over_size(ratios: Floats) -> float:
    """The factor by which the most oblong anchor's sides differ from its size."""
    return float(np.sqrt(max(ratios.max(), 1 / ratios.min())))
