"""What `check` finds out about each box, beyond what became of it."""

from functools import partial

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Array, Floats, Indices, Mask, joined
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import assigner_for
from anchorprep.targets.outcome import Outcome, by_shard, shard_outcome


class Findings(Struct, frozen=True):
    outcome: Outcome
    no_claim: str  # the matcher's reason for a box that cannot have a target
    has_area: Mask  # (N,) in float32, at the input's size
    placed_iou: Floats  # (N,) 0 for a matcher that goes by shape
    is_matched: Mask
    has_claim: Mask

    def reasons(self, rows: Indices) -> Array:
        """Why the trainer gives these boxes no target."""
        return np.select([~self.has_area[rows], self.has_claim[rows]], ["too_thin", "slot_taken"], self.no_claim)


def findings_of(placed: Placed, config: Config, rescue_iou: float | None, workers: Workers) -> Findings:
    parts = by_shard(partial(_shard_findings, config=config, rescue_iou=rescue_iou), placed, workers, "assigning")
    per_box = joined(parts, ("has_area", "placed_iou", "is_matched", "has_claim"))
    return Findings(Outcome.join([part.outcome for part in parts]), parts[0].no_claim, **per_box)


def _shard_findings(shard: Placed, config: Config, rescue_iou: float | None) -> Findings:
    outcome = shard_outcome(shard, config, rescue_iou)
    inputs = shard.placement.inputs
    assigner = assigner_for(config, inputs.distinct)
    boxes, has_area = assigner.boxes(shard.corners(), shard.rows.box_count, inputs)
    placed_iou, is_matched, has_claim = (np.zeros(boxes.total, dtype) for dtype in (np.float32, bool, bool))
    usable, step = np.flatnonzero(has_area), assigner.matcher.boxes_at_once
    for start in range(0, len(usable), step):
        rows = usable[start : start + step]
        appraisal = assigner.matcher.appraise(boxes.take(rows))
        is_matched[rows], has_claim[rows] = appraisal.is_matched, appraisal.has_claim
        if appraisal.placed_iou is not None:
            placed_iou[rows] = appraisal.placed_iou
    return Findings(outcome, assigner.matcher.no_claim, has_area, placed_iou, is_matched, has_claim)
