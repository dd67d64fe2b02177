"""What became of a data set's boxes, in the figures that every command reports. docs/ci.md describes each field."""

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from anchorprep.annotations import Annotations, Reading
from anchorprep.arrays import Array
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import anchor_shapes, layout_of
from anchorprep.detector.placement import Resize, Size
from anchorprep.targets.outcome import Outcome
from anchorprep.targets.result import Status

DECIMALS = 7  # all that float32 IoUs hold


class AnchorSet(Struct, frozen=True, kw_only=True):
    size: Size
    resize: Resize
    anchors: list[list[float]]
    anchor_levels: list[int]
    strides: list[int | None]


class Assignment(Reading, frozen=True, kw_only=True):
    """What became of the boxes, as `encode`, `check` and `verify` all report it."""

    size: Size
    resize: Resize
    anchors: list[list[float]]
    anchor_levels: list[int]
    strides: list[int | None]
    mean_iou: float
    assigned: int
    rescued: int
    lost: int
    targets: int
    recall: float

    @property
    def trained(self) -> int:
        """The boxes that ought to have a target."""
        return self.assigned + self.rescued + self.lost


def mean(values: Array) -> float:
    return round(float(values.mean(dtype=np.float64)), DECIMALS)


def anchor_set(config: Config) -> AnchorSet:
    resizing, counts = config.resizing, layout_of(config).counts
    return AnchorSet(
        size=resizing.size,
        resize=resizing.mode,
        anchors=anchor_shapes(config).T.round(6).tolist(),
        anchor_levels=np.arange(len(counts)).repeat(counts).tolist(),
        strides=config.strides,
    )


def assignment(annotations: Annotations, config: Config, outcome: Outcome) -> Assignment:
    assigned, rescued, lost = map(outcome.count, (Status.ASSIGNED, Status.RESCUED, Status.LOST))
    return Assignment(
        **asdict(annotations.reading()),
        **asdict(anchor_set(config)),
        mean_iou=mean(outcome.shape_iou),
        assigned=assigned,
        rescued=rescued,
        lost=lost,
        targets=int(outcome.load.sum()),
        recall=assigned / (assigned + rescued + lost),
    )
