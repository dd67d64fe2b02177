"""torchvision's DefaultBoxGenerator without `steps`, as SSDlite has it: cells share the input equally."""

import numpy as np

from anchorprep.arrays import Floats
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import cell_numbers
from anchorprep.detector.layouts.ssd import Ssd


class SsdLite(Ssd):
    name = "ssdlite"
    has_one_size = False

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) / np.float32(cells)
