"""EfficientDet, as effdet and Google's automl have it: a few shapes, each at several scales within an octave."""

import numpy as np

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Level
from anchorprep.detector.layouts.base import BACKBONE_STRIDE, Layout
from anchorprep.detector.placement import Size


class EfficientDet(Layout):
    """`anchors` are those of the first scale, in pixels. Cells share the input equally, and anchors grow with them."""

    name = "efficientdet"
    shape_keys = ("anchors",)
    has_octaves = True
    precision = np.float64
    largest_size_step = BACKBONE_STRIDE

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.anchors) * level.scales_per_octave

    def sides(self, level: Level, size: Size) -> Shapes:
        grid = self.grid(level, size)
        true_stride = np.array(size) / (grid.columns, grid.rows)
        anchors = np.array(level.anchors) * (true_stride / (level.stride or 1))
        scales = 2 ** (np.arange(level.scales_per_octave) / level.scales_per_octave)
        sides: Shapes = (scales[:, None, None] * anchors).reshape(-1, 2).T  # the scale is the outer loop
        return sides

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (np.arange(cells) + 0.5) * (input_side / cells)
