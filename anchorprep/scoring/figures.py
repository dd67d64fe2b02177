"""The figures that commands report about a config on a data set. docs/ci.md describes each field."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from anchorprep.annotations import Annotations
from anchorprep.arrays import Indices, Mask, Shapes
from anchorprep.boxes import best_anchors
from anchorprep.clustering.objectives import Ratio
from anchorprep.detector.config import Config, Pair, SideRatio
from anchorprep.detector.layouts import Yolo, anchor_shapes, layout_of
from anchorprep.scoring.appraisal import Findings
from anchorprep.targets.outcome import DECIMALS, Assignment, Outcome, assignment, mean
from anchorprep.targets.result import Status, reason_counts

SIZE_NAMES = ("small", "medium", "large")
_SIZE_BOUNDS = (32**2, 96**2)  # COCO's areas, here in input pixels
SMALL_SIZE_NAMES = ("under 8²", "8² to 16²", "16² to 32²")
_SMALL_SIZE_BOUNDS = (8**2, 16**2, 32**2)


class Group(Struct, frozen=True):
    """The boxes of one class or size."""

    name: str
    boxes: int
    mean_iou: float
    recall: float
    rescued: int
    lost: int
    targets_per_box: float


class UnusedAnchor(Struct, frozen=True):
    """An anchor that is in no mask."""

    index: int
    anchor: Pair
    boxes: int  # that prefer it, and so get no target from the trainer


class Figures(Assignment, frozen=True, kw_only=True):
    fitness: float
    best_possible_recall: float
    targets_per_box: float
    level_load: list[int]
    anchor_load: list[int]
    by_class: list[Group]
    by_size: list[Group]
    by_small_size: list[Group]  # `small` in three, if most boxes are small
    placed_iou: float | None
    matched: float
    lost_reasons: dict[str, int]
    would_drop: dict[str, int]
    unused_anchors: list[UnusedAnchor]
    slots_per_image: int


class RatioFigures(NamedTuple):
    """The two figures by which YOLOv5 judges anchors."""

    fitness: float
    best_possible_recall: float


def mean_iou(shapes: Shapes, anchors: Shapes) -> float:
    return mean(best_anchors(shapes, anchors)[1])


def ratio_objective(config: Config) -> Ratio:
    """With the limit of the config's own matcher, if that has one."""
    return Ratio(config.matcher.limit) if isinstance(config.matcher, SideRatio) else Ratio()


def ratio_figures(shapes: Shapes, config: Config) -> RatioFigures:
    fitness = best_anchors(shapes, anchor_shapes(config), ratio_objective(config).similarity)[1]
    return RatioFigures(mean(fitness), mean(fitness > 0))


def figures(annotations: Annotations, config: Config, shapes: Shapes, findings: Findings) -> Figures:
    outcome, is_trained = findings.outcome, ~annotations.box_ignored
    counts, area = assignment(annotations, config, outcome), shapes[0] * shapes[1]
    by_small_size = []
    if 2 * np.count_nonzero(area < _SIZE_BOUNDS[0]) > len(area):
        groups = _groups(outcome, np.digitize(area, _SMALL_SIZE_BOUNDS), [*SMALL_SIZE_NAMES, "larger"])
        by_small_size = [group for group in groups if group.name in SMALL_SIZE_NAMES]
    return Figures(
        **asdict(counts),
        **ratio_figures(shapes, config)._asdict(),
        targets_per_box=counts.targets / counts.trained,
        level_load=np.bincount(counts.anchor_levels, outcome.load).astype(int).tolist(),
        anchor_load=outcome.load.tolist(),
        by_class=_groups(outcome, annotations.box_class[is_trained], annotations.classes),
        by_size=_groups(outcome, np.digitize(area, _SIZE_BOUNDS), SIZE_NAMES),
        by_small_size=by_small_size,
        placed_iou=None if config.matches_by_shape else mean(findings.appraised.placed_iou[is_trained]),
        matched=mean(findings.appraised.is_matched[is_trained]),
        lost_reasons=reason_counts(outcome.reason[outcome.status == Status.LOST]),
        would_drop=findings.would_drop,
        unused_anchors=_unused_anchors(config, shapes, ~findings.appraised.is_matched[is_trained]),
        slots_per_image=slots_per_image(config),
    )


def slots_per_image(config: Config) -> int:
    return layout_of(config).slots(config.resizing.usual_input)


def _unused_anchors(config: Config, shapes: Shapes, is_unmatched: Mask) -> list[UnusedAnchor]:
    if not isinstance(layout := layout_of(config), Yolo) or not layout.unused:
        return []
    preferred, _ = best_anchors(shapes[:, is_unmatched], np.array(layout.listed).T)
    return [UnusedAnchor(each, layout.listed[each], int(np.count_nonzero(preferred == each))) for each in layout.unused]


def _groups(outcome: Outcome, group: Indices, names: Sequence[str]) -> list[Group]:
    """The figures of each group that has boxes. `group` is that of each box that is not ignored."""
    group, is_trained = group.astype(np.intp), outcome.status != Status.IGNORED
    statuses = Status.LOST + 1  # assigned, rescued and lost
    counts = np.bincount(group * statuses + outcome.status[is_trained], minlength=statuses * len(names))
    iou_sums = np.bincount(group, outcome.shape_iou, len(names)).tolist()
    target_sums = np.bincount(group, outcome.targets[is_trained], len(names)).tolist()
    rows = zip(names, counts.reshape(-1, statuses).tolist(), iou_sums, target_sums)
    return [
        Group(name, boxes, round(iou_sum / boxes, DECIMALS), assigned / boxes, rescued, lost, target_sum / boxes)
        for name, (assigned, rescued, lost), iou_sum, target_sum in rows
        if (boxes := assigned + rescued + lost)
    ]
