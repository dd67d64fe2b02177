"""What `check` finds out about each box: what became of it, and how it would fare alone."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from anchorprep.arrays import joined
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import Appraised, assigner_for
from anchorprep.targets.outcome import Outcome, by_shard, shard_outcome
from anchorprep.targets.result import drop_reasons, reason_counts


class Findings(NamedTuple):
    outcome: Outcome
    appraised: Appraised
    would_drop: dict[str, int]  # reason → boxes that have targets here, though the trainer drops them


def findings_of(placed: Placed, config: Config, rescue_iou: float | None, workers: Workers) -> Findings:
    parts = by_shard(partial(_shard_findings, config=config, rescue_iou=rescue_iou), placed, workers, "assigning")
    return Findings(
        Outcome.join([part.outcome for part in parts]),
        Appraised(**joined([part.appraised for part in parts], Appraised.__struct_fields__)),
        dict(sorted(sum((Counter(part.would_drop) for part in parts), Counter[str]()).items())),
    )


def _shard_findings(shard: Placed, config: Config, rescue_iou: float | None) -> Findings:
    outcome = shard_outcome(shard, config, rescue_iou)
    drops = drop_reasons(config.drop, shard.corners(), shard.rows.box_count, shard.rows.box_ignored)
    return Findings(outcome, appraise(shard, config), reason_counts(drops[outcome.targets > 0]))


def appraise(placed: Placed, config: Config) -> Appraised:
    inputs = placed.placement.inputs
    return assigner_for(config, inputs.distinct).appraise(placed.corners(), placed.rows.box_count, inputs)
