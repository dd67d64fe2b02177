"""YOLO: anchors of any shape, in the middle of each cell."""

from anchorprep.arrays import Floats
from anchorprep.config.model import Level
from anchorprep.targets.layouts.base import cell_numbers, require_divisible
from anchorprep.targets.layouts.listed import Listed


class Yolo(Listed):
    name = "yolo"
    allows_shape_matchers = True

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) * (level.stride or 0)

    def require_fittable(self, k: int) -> None:
        require_divisible(k, len(self.levels), f"{len(self.levels)} levels")
