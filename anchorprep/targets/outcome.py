"""Assign a data set's boxes in parts that fit in memory, and account for each. `encode` and `check` share this."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
from msgspec import Struct

from anchorprep.arrays import Counts, Floats, Integers, joined
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import about
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import assigner_for
from anchorprep.targets.result import Status, Targets

T = TypeVar("T")

SHARD_IMAGES, SHARD_BOXES = 4096, 1 << 17
ROW_GROUP_IMAGES = 1024


class Outcome(Struct, frozen=True):
    """What became of some boxes: small enough to keep for a whole data set, unlike their targets."""

    status: Integers  # (N,) a Status
    reason: Integers  # (N,) a Reason
    targets: Counts  # (N,) how many each box has
    shape_iou: Floats  # (M,) the best, of each box that is not ignored
    load: Counts  # (K,) targets on each anchor

    def count(self, status: Status) -> int:
        return int(np.count_nonzero(self.status == status))

    @staticmethod
    def join(parts: list["Outcome"]) -> "Outcome":
        per_box = joined(parts, ("status", "reason", "targets", "shape_iou"))
        return Outcome(**per_box, load=np.sum([part.load for part in parts], axis=0))


def shard_starts(box_count: Counts, images: int | None = None) -> range:
    """Each shard's first image. Crowded sets get fewer images to a shard, so that any shard fits in memory."""
    if images is None:
        images = SHARD_IMAGES
        while images > 1 and np.add.reduceat(box_count, range(0, len(box_count), images)).max() > SHARD_BOXES:
            images //= 2
    return range(0, len(box_count), images)


def assign(placed: Placed, config: Config, rescue_iou: float | None) -> Iterator[tuple[Placed, Targets, Outcome]]:
    """One row group at a time."""
    assigner = assigner_for(config, placed.placement.inputs.distinct)
    priors = assigner.priors
    for group in placed.split(range(0, len(placed.rows.box_count), ROW_GROUP_IMAGES)):
        rows, inputs = group.rows, group.placement.inputs
        fullest = rows.box_count.argmax()
        with about(f"near the image {rows.file_name[fullest] or rows.image_id[fullest]!r}"):
            targets = assigner.assign(
                group.corners(),
                rows.box_count,
                rows.box_class,
                rows.box_ignored,
                inputs,
                rescue_iou,
                are_validated=True,
            )
        outcome = Outcome(
            status=targets.box_code,
            reason=assigner.reasons(targets, inputs),
            targets=np.bincount(targets.box_row, minlength=len(targets.box_code)).astype(np.int32),
            shape_iou=best_anchors(group.shapes(), priors.shapes)[1],
            load=np.bincount(priors.first_shape.take(targets.level) + targets.anchor, minlength=len(priors.level)),
        )
        yield group, targets, outcome


def shard_outcome(shard: Placed, config: Config, rescue_iou: float | None) -> Outcome:
    return Outcome.join([outcome for _, _, outcome in assign(shard, config, rescue_iou)])


def by_shard(work: Callable[[Placed], T], placed: Placed, workers: Workers, label: str) -> list[T]:
    """The result of `work` on each shard's images."""
    starts = shard_starts(placed.rows.box_count)
    return list(workers.run((partial(work, shard) for shard in placed.split(starts)), len(starts), label))


def outcome_of(placed: Placed, config: Config, rescue_iou: float | None, workers: Workers) -> Outcome:
    work = partial(shard_outcome, config=config, rescue_iou=rescue_iou)
    return Outcome.join(by_shard(work, placed, workers, "assigning"))
