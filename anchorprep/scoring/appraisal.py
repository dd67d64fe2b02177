"""How each box fares with the anchors, whatever the other boxes do; and, for `check`, what became of it."""

from functools import partial

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Array, Floats, Indices, Mask, joined
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import assigner_for
from anchorprep.targets.outcome import Outcome, by_shard, shard_outcome


class Appraised(Struct, frozen=True):
    has_area: Mask  # (N,) in float32, at the input's size
    placed_iou: Floats  # (N,) 0 for a matcher that goes by shape
    is_matched: Mask
    has_claim: Mask


class Findings(Struct, frozen=True):
    outcome: Outcome
    appraised: Appraised
    no_claim: str  # the matcher's reason for a box that cannot have a target

    def reasons(self, rows: Indices) -> Array:
        """Why the trainer gives these boxes no target."""
        has_area, has_claim = self.appraised.has_area[rows], self.appraised.has_claim[rows]
        return np.select([~has_area, has_claim], ["too_thin", "slot_taken"], self.no_claim)


def findings_of(placed: Placed, config: Config, rescue_iou: float | None, workers: Workers) -> Findings:
    parts = by_shard(partial(_shard_findings, config=config, rescue_iou=rescue_iou), placed, workers, "assigning")
    appraised = Appraised(**joined([part.appraised for part in parts], Appraised.__struct_fields__))
    return Findings(Outcome.join([part.outcome for part in parts]), appraised, parts[0].no_claim)


def _shard_findings(shard: Placed, config: Config, rescue_iou: float | None) -> Findings:
    no_claim = assigner_for(config, shard.placement.inputs.distinct).matcher.no_claim
    return Findings(shard_outcome(shard, config, rescue_iou), appraise(shard, config), no_claim)


def appraise(placed: Placed, config: Config) -> Appraised:
    inputs = placed.placement.inputs
    assigner = assigner_for(config, inputs.distinct)
    boxes, has_area = assigner.boxes(placed.corners(), placed.rows.box_count, inputs)
    placed_iou, is_matched, has_claim = (np.zeros(boxes.total, dtype) for dtype in (np.float32, bool, bool))
    usable, step = np.flatnonzero(has_area), assigner.matcher.boxes_at_once
    for start in range(0, len(usable), step):
        rows = usable[start : start + step]
        appraisal = assigner.matcher.appraise(boxes.take(rows))
        is_matched[rows], has_claim[rows] = appraisal.is_matched, appraisal.has_claim
        if appraisal.placed_iou is not None:
            placed_iou[rows] = appraisal.placed_iou
    return Appraised(has_area, placed_iou, is_matched, has_claim)
