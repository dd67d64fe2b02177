"""What a fit of shapes maximises: the mean, over boxes, of a similarity to the best anchor."""

from abc import ABC, abstractmethod

import numpy as np

from anchorprep.arguments import require_choice
from anchorprep.arrays import Floats, Shapes
from anchorprep.boxes import shape_iou, side_ratio

YOLOV5_LIMIT = 4.0  # YOLOv5 matches a box only within this factor of an anchor's sides
_FLOOR_BAND = 0.1  # in log ratio


class Objective(ABC):
    @abstractmethod
    def similarity(self, shapes: Shapes, anchors: Shapes) -> Floats:
        """From 0 to 1."""

    @abstractmethod
    def slope(self, shapes: Shapes, anchors: Shapes, similarity: Floats) -> Floats:
        """(2, ...) the similarity's derivative by the log of the anchor's width and height."""


class Iou(Objective):
    def similarity(self, shapes: Shapes, anchors: Shapes) -> Floats:
        return shape_iou(shapes, anchors)

    def slope(self, shapes: Shapes, anchors: Shapes, similarity: Floats) -> Floats:
        # Growing a side always adds to the union, and adds to the intersection while the box is the longer.
        anchor_area, box_area = anchors[0] * anchors[1], shapes[0] * shapes[1]
        anchor_share = anchor_area / (anchor_area + box_area)
        slope: Floats = similarity * (1 + similarity) * ((anchors < shapes) - anchor_share)
        return slope


class Ratio(Objective):
    """YOLOv5's fitness: the worse side ratio, or 0 where the box would not be matched."""

    def __init__(self, limit: float = YOLOV5_LIMIT) -> None:
        self._floor = 1 / limit

    def similarity(self, shapes: Shapes, anchors: Shapes) -> Floats:
        ratio = side_ratio(shapes, anchors)
        ratio *= ratio > self._floor
        return ratio

    def slope(self, shapes: Shapes, anchors: Shapes, similarity: Floats) -> Floats:
        gap = np.log(shapes / anchors)
        distance = np.abs(gap)
        is_worse_side = distance >= distance[::-1]
        # Fitness drops to 0 at the floor. Boxes in a band just above it stand in for the rate of those drops.
        is_near_floor = (similarity > 0) & (similarity < self._floor * np.exp(_FLOOR_BAND))
        pull = similarity + is_near_floor * np.float32(self._floor / _FLOOR_BAND)
        slope: Floats = pull * np.sign(gap) * is_worse_side
        return slope


def objective_named(name: str) -> Objective:
    require_choice(name, "the objective", ("iou", "ratio"))
    return Iou() if name == "iou" else Ratio()
