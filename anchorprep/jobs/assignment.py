"""Run the encoder over a data set, shard by shard, and account for every box. `encode` and `check` share this."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct

from anchorprep.annotations import NOT_SELECTED, Annotations, Rows, Summary
from anchorprep.arrays import Array, joined
from anchorprep.clustering.objectives import best_anchors
from anchorprep.config.model import Config
from anchorprep.errors import about
from anchorprep.jobs.fitting import anchor_summary, mean
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import Status, Targets

_SHARD_IMAGES, _SHARD_BOXES = 4096, 1 << 17
_ROW_GROUP_IMAGES = 1024


class Gates(Struct, frozen=True):
    min_iou: float | None = None
    min_recall: float | None = None
    max_skipped: int | None = None

    def failures(self, summary: Summary) -> list[str]:
        skipped = sum(count for reason, count in summary["skipped"].items() if reason != NOT_SELECTED)
        failed = []
        if self.min_iou is not None and summary["mean_iou"] < self.min_iou:
            failed.append(f"--min-iou: mean IoU is {summary['mean_iou']:.6g}, below {self.min_iou:g}")
        if self.min_recall is not None and summary["recall"] < self.min_recall:
            failed.append(f"--min-recall: recall is {summary['recall']:.6g}, below {self.min_recall:g}")
        if self.max_skipped is not None and skipped > self.max_skipped:
            failed.append(f"--max-skipped: the number of skipped boxes is {skipped:,}, over {self.max_skipped:,}")
        return failed


class Outcome(Struct, frozen=True):
    """What became of some boxes: small enough to keep for a whole data set, unlike their targets."""

    code: Array  # (N,) a Status
    targets: Array  # (N,) how many each box has
    shape_iou: Array  # (M,) the best, of each box that is not ignored
    load: Array  # (K,) targets on each anchor

    @staticmethod
    def join(parts: list["Outcome"]) -> "Outcome":
        per_box = joined(parts, ("code", "targets", "shape_iou"))
        return Outcome(**per_box, load=np.sum([part.load for part in parts], axis=0))

    def summary(self, annotations: Annotations, config: Config) -> Summary:
        assigned, rescued, lost = (int(np.count_nonzero(self.code == status)) for status in list(Status)[:3])
        return (annotations.summary() | anchor_summary(config)) | {
            "mean_iou": mean(self.shape_iou),
            "assigned": assigned,
            "rescued": rescued,
            "lost": lost,
            "targets": int(self.load.sum()),
            "recall": assigned / (assigned + rescued + lost),
        }


def shard_starts(box_count: Array, images: int | None = None) -> range:
    """Each shard's first image. Crowded sets get fewer images to a shard, so that any shard fits in memory."""
    if images is None:
        images = _SHARD_IMAGES
        while images > 1 and np.add.reduceat(box_count, range(0, len(box_count), images)).max() > _SHARD_BOXES:
            images //= 2
    return range(0, len(box_count), images)


def assign(rows: Rows, config: Config, rescue_iou: float | None) -> Iterator[tuple[Rows, Targets, Outcome]]:
    """One row group at a time."""
    encoder = encoder_for(config, rescue_iou)
    for group in rows.split(range(0, len(rows.box_count), _ROW_GROUP_IMAGES)):
        corners = group.input_corners(config.size, config.resize)
        with about(f"near the image {group.file_name[group.box_count.argmax()]!r}"):
            targets = encoder.encode_columns(corners, group.box_count, group.box_class, group.box_ignored)
        vanished = targets.box_code == Status.SKIPPED  # a valid box, but too thin for float32 at this size
        targets.box_code[vanished] = np.where(group.box_ignored[vanished], Status.IGNORED, Status.LOST)
        shapes = encoder.priors.shapes
        outcome = Outcome(
            targets.box_code,
            np.bincount(targets.box_row, minlength=len(targets.box_code)).astype(np.int32),
            best_anchors(group.shapes(config.size, config.resize), shapes)[1],
            np.bincount(encoder.priors.shape_of(targets.level, targets.anchor), minlength=shapes.shape[1]),
        )
        yield group, targets, outcome


@lru_cache(maxsize=1)
def encoder_for(config: Config, rescue_iou: float | None = None) -> Encoder:
    """One for each process, rather than one for each shard."""
    return Encoder(config, rescue=rescue_iou is not None, rescue_iou=rescue_iou or 0)
