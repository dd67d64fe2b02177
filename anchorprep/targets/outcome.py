"""Assign a data set's boxes in parts that fit in memory, and account for each. `encode` and `check` share this."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from anchorprep.annotations import Annotations, Reading
from anchorprep.arrays import Array, Counts, Floats, Integers, joined
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import anchor_shapes, layout_of
from anchorprep.detector.placement import Placed, Resize, Size
from anchorprep.errors import about
from anchorprep.runtime.workers import Workers
from anchorprep.targets.assigner import assigner_for
from anchorprep.targets.result import Status, Targets

T = TypeVar("T")

SHARD_IMAGES, SHARD_BOXES = 4096, 1 << 17
ROW_GROUP_IMAGES = 1024

DECIMALS = 7  # all that float32 IoUs hold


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
    def join(parts: Sequence["Outcome"]) -> "Outcome":
        per_box = joined(parts, ("status", "reason", "targets", "shape_iou"))
        return Outcome(**per_box, load=np.sum([part.load for part in parts], axis=0))


def shard_starts(box_count: Counts, images: int | None = None) -> range:
    """Each shard's first image. Crowded sets get fewer images to a shard, so that any shard fits in memory."""
    if images is None:
        images = SHARD_IMAGES
        while images > 1 and np.add.reduceat(box_count, range(0, len(box_count), images)).max() > SHARD_BOXES:
            images //= 2
    return range(0, len(box_count), images)


def row_groups(placed: Placed) -> Iterator[Placed]:
    return placed.split(range(0, len(placed.rows.box_count), ROW_GROUP_IMAGES))


def assign(group: Placed, config: Config, rescue_iou: float | None) -> tuple[Targets, Outcome]:
    """For the images of one row group."""
    rows, inputs = group.rows, group.placement.inputs
    assigner, fullest = assigner_for(config, inputs.distinct), rows.box_count.argmax()
    with about(f"near the image {rows.file_name[fullest] or rows.image_id[fullest]!r}"):
        columns = group.corners(), rows.box_count, rows.box_class, rows.box_ignored
        targets = assigner.assign(*columns, inputs, rescue_iou, are_validated=True)
    priors = assigner.priors
    return targets, Outcome(
        status=targets.box_code,
        reason=assigner.reasons(targets, inputs),
        targets=np.bincount(targets.box_row, minlength=len(targets.box_code)).astype(np.int32),
        shape_iou=best_anchors(group.shapes(), priors.shapes)[1],
        load=np.bincount(priors.first_shape.take(targets.level) + targets.anchor, minlength=len(priors.level)),
    )


def shard_outcome(shard: Placed, config: Config, rescue_iou: float | None) -> Outcome:
    return Outcome.join([assign(group, config, rescue_iou)[1] for group in row_groups(shard)])


def by_shard(work: Callable[[Placed], T], placed: Placed, workers: Workers, label: str) -> list[T]:
    """The result of `work` on each shard's images."""
    starts = shard_starts(placed.rows.box_count)
    return list(workers.run((partial(work, shard) for shard in placed.split(starts)), len(starts), label))


def outcome_of(placed: Placed, config: Config, rescue_iou: float | None, workers: Workers) -> Outcome:
    work = partial(shard_outcome, config=config, rescue_iou=rescue_iou)
    return Outcome.join(by_shard(work, placed, workers, "assigning"))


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
