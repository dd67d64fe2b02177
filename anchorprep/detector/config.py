"""What a config holds. docs/config.md describes each key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from anchorprep.annotations import Exif
from anchorprep.detector.placement import Resize, Resizing

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Fraction = Annotated[float, Meta(gt=0, le=1)]
Pair = tuple[float, float]  # an anchor's width and height


class _Section(Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    pass


class BestShape(_Section, tag="best_shape", frozen=True):
    """YOLOv2 to v4: the anchor of the best shape IoU, in the box's own cell."""

    also_above: Fraction | None = None  # other anchors match too above this IoU, and boxes share slots


class SideRatio(_Section, tag="side_ratio", frozen=True):
    """YOLOv5: every anchor whose sides are within a factor of the box's, in up to three cells."""

    limit: Annotated[float, Meta(gt=1, le=1e6)] = 4.0


class Overlap(_Section, tag="iou", frozen=True):
    """SSD and RetinaNet: every slot above an IoU, and each box's best slot."""

    best_slot: Literal["one_to_one", "first_box", "last_box", "all_ties", "own_ties"]
    positive: Fraction = 0.5
    ignore: Fraction | None = None
    min_iou: Annotated[float, Meta(ge=0, le=1)] = 0.0  # mmdet's `min_pos_iou`: a best slot below this is not forced


class Adaptive(_Section, tag="atss", frozen=True):
    """ATSS: each box's nearest slots, above a threshold of its own."""

    nearest: Annotated[int, Meta(ge=1, le=64)] = 9


class CellCoder(_Section, tag="cell", frozen=True):
    size: Literal["log", "sqrt"] = "log"


class OffsetCoder(_Section, tag="offsets", frozen=True):
    weights: tuple[Positive, Positive, Positive, Positive] = (1.0, 1.0, 1.0, 1.0)
    epsilon: Annotated[float, Meta(ge=0, le=1e-3)] = 0.0


class Drop(Struct, frozen=True, forbid_unknown_fields=True):
    """The boxes that a trainer's loader leaves out, before any matching."""

    max_boxes: Annotated[int, Meta(ge=1)] | None = None  # in one image
    min_side: Annotated[float, Meta(ge=0, le=1e6)] = 0.0  # in input pixels
    max_ratio: Positive | None = None  # of the long side to the short; a box that reaches it is dropped
    min_visible: Annotated[float, Meta(ge=0, le=1)] = 0.0  # the share of a box's area that a crop must leave
    report_only: bool = False  # such boxes keep their targets, and `check` counts them


class Level(Struct, frozen=True, forbid_unknown_fields=True):
    stride: Annotated[int, Meta(gt=0, le=1 << 20)] | None  # None: one cell for the whole input
    anchors: tuple[tuple[Positive, Positive], ...] = ()
    sizes: tuple[Positive, ...] = ()
    ratios: tuple[Positive, ...] = ()
    scale_xy: Annotated[float, Meta(ge=1, le=4)] = 1.0
    mask: tuple[Annotated[int, Meta(ge=0)], ...] = ()  # positions among the config's `anchors`
    scales_per_octave: Annotated[int, Meta(ge=1, le=16)] = 1


class Config(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A detector's input, anchors and rule for targets. Get one from `load_config`."""

    size: tuple[int, int]  # width, height
    resize: Resize
    priors: str = "yolo"  # the name of a layout
    matcher: BestShape | SideRatio | Overlap | Adaptive = BestShape()
    coder: CellCoder | OffsetCoder = CellCoder()
    drop: Drop = Drop()
    anchors: tuple[tuple[Positive, Positive], ...] = ()  # for the levels' masks to choose from
    levels: tuple[Level, ...]  # finest first
    channels: Annotated[int, Meta(ge=1)] = 3  # of the network's input
    exif: Exif = "apply"  # whether the boxes were drawn on the turned photo
    pixel_range: tuple[float, float] | None = None  # the values of a deep photo that become 0 and 255
    fitted: bool = False  # the anchors suit this size and resize mode alone
    voc_origin: Literal[0, 1] | None = None
    classes: tuple[str, ...] | None = None
    subset: tuple[str, ...] | None = None

    @property
    def resizing(self) -> Resizing:
        return Resizing(self.size, self.resize)

    @property
    def strides(self) -> list[int | None]:
        return [level.stride for level in self.levels]

    @property
    def grids(self) -> list[tuple[int, int, int]]:
        """Each level's rows, columns and anchors per cell, for building a head."""
        from anchorprep.detector.layouts import layout_of  # which needs this module

        return [*layout_of(self).grids(self.resizing.usual_input)]

    @property
    def matches_by_shape(self) -> bool:
        """YOLO compares shapes alone. The other matchers compare a box with anchors where they lie on the grid."""
        return isinstance(self.matcher, BestShape | SideRatio)
