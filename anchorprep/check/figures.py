"""The figures that commands report about a config on a data set. docs/ci.md describes each field."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from anchorprep.annotations import Annotations
from anchorprep.arrays import Indices, Integers, Mask, Shapes, joined
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config, Pair
from anchorprep.detector.layouts import Yolo, layout_of
from anchorprep.detector.placement import Placed
from anchorprep.fitting.boxes import BoxesToFit, appraise, ratio_figures
from anchorprep.targets.assigner import Appraised
from anchorprep.targets.outcome import DECIMALS, Assignment, Outcome, assignment, by_shard, mean, shard_outcome
from anchorprep.targets.result import Status, drop_reasons, reason_counts

SIZE_NAMES = ("small", "medium", "large")
_SIZE_BOUNDS = (32**2, 96**2)  # COCO's areas, here in input pixels
SMALL_SIZE_NAMES = ("under 8²", "8² to 16²", "16² to 32²")
_SMALL_SIZE_BOUNDS = (8**2, 16**2, 32**2)


class Findings(NamedTuple):
    """What `check` finds out about each box: what became of it, and how it would fare alone."""

    shapes: Shapes  # (2, M) in input pixels, of the boxes that are not ignored
    outcome: Outcome
    appraisal: Appraised
    would_drop: dict[str, int]  # reason → boxes that have targets here, though the trainer drops them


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


def figures(annotations: Annotations, config: Config, findings: Findings) -> Figures:
    shapes, outcome, is_trained = findings.shapes, findings.outcome, ~annotations.box_ignored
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
        placed_iou=None if config.matches_by_shape else mean(findings.appraisal.placed_iou[is_trained]),
        matched=mean(findings.appraisal.is_matched[is_trained]),
        lost_reasons=reason_counts(outcome.reason[outcome.status == Status.LOST]),
        would_drop=findings.would_drop,
        unused_anchors=_unused_anchors(config, shapes, ~findings.appraisal.is_matched[is_trained]),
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


def findings_of(boxes: BoxesToFit, config: Config, rescue_iou: float | None) -> Findings:
    work = partial(_shard_findings, config=config, rescue_iou=rescue_iou)
    outcomes, appraisals, drops = zip(*by_shard(work, boxes.placed, boxes.workers, "assigning"))
    appraisal = Appraised(**joined(appraisals, Appraised.__struct_fields__))
    return Findings(boxes.shapes, Outcome.join(outcomes), appraisal, reason_counts(np.concatenate(drops)))


def _shard_findings(shard: Placed, config: Config, rescue_iou: float | None) -> tuple[Outcome, Appraised, Integers]:
    outcome = shard_outcome(shard, config, rescue_iou)
    drops = drop_reasons(config.drop, shard.corners(), shard.rows.box_count, shard.rows.box_ignored)
    return outcome, appraise(shard, config), drops[(outcome.targets > 0) & (drops > 0)]
