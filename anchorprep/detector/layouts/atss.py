"""mmdetection's ATSS: listed anchors, centred on the top left corner of each cell."""

from anchorprep.arrays import Floats
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import BACKBONE_STRIDE, cell_numbers
from anchorprep.detector.layouts.listed import Listed


class Atss(Listed):
    name = "atss"
    allows_any_input = True
    largest_size_step = BACKBONE_STRIDE

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return cell_numbers(cells) * (level.stride or 0)
