"""The targets of a batch of images as flat columns, and why a box may have none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from anchorprep.arrays import Array, Corners, Counts, Floats, Indices, Integers, Mask, offsets_of, owners, positions
from anchorprep.boxes import sides_of
from anchorprep.detector.config import Config, Drop
from anchorprep.detector.placement import InputSizes

_TARGET_COLUMNS = ("target_box", "level", "grid_y", "grid_x", "anchor", "tx", "ty", "tw", "th", "iou")


class Status(IntEnum):
    ASSIGNED = 0
    RESCUED = 1
    LOST = 2
    IGNORED = 3
    SKIPPED = 4


STATUS_NAMES = np.array([status.name.lower() for status in Status])


@dataclass(eq=False)  # not frozen, as Lightning sets the fields of a copy
class Targets:
    """Boxes, targets and ignored slots, each in order of image, named like the shard's columns."""

    config: Config  # of the detector whose slots these are

    input_width: Integers  # (images,) the input on whose grid each image's slots lie
    input_height: Integers
    box_count: Counts
    target_count: Counts
    ignore_count: Counts

    box_class: Indices  # (N,) one row for each box that was given
    box_xyxy: Floats  # (N, 4) in input pixels, clipped
    box_code: Integers  # (N,) a Status

    target_box: Indices  # (T,) the box's position within its image
    level: Indices
    grid_y: Indices
    grid_x: Indices
    anchor: Indices
    tx: Floats
    ty: Floats
    tw: Floats
    th: Floats
    iou: Floats

    ignore_slots: Indices

    @property
    def inputs(self) -> InputSizes:
        return InputSizes.from_sides(self.input_width, self.input_height)

    @property
    def image(self) -> Indices:
        """(T,) each target's image within the batch."""
        return owners(self.target_count)

    @property
    def box_image(self) -> Indices:
        return owners(self.box_count)

    @property
    def ignore_image(self) -> Indices:
        return owners(self.ignore_count)

    @property
    def box_status(self) -> Array:
        """(N,) "assigned", "rescued", "lost", "ignored" or "skipped"."""
        return np.asarray(STATUS_NAMES[self.box_code])

    @property
    def has_target(self) -> Mask:
        """(N,) going by each box's status."""
        return np.isin(self.box_code, [Status.ASSIGNED, Status.RESCUED])

    @property
    def box_row(self) -> Indices:
        """(T,) each target's row in the box columns."""
        rows: Indices = offsets_of(self.box_count)[:-1].repeat(self.target_count) + self.target_box
        return rows

    @property
    def target_class(self) -> Indices:
        return self.box_class[self.box_row]

    @property
    def values(self) -> Floats:
        """(T, 4) tx, ty, tw, th."""
        return np.stack([self.tx, self.ty, self.tw, self.th], axis=1)

    def without_rescued(self) -> "Targets":
        """The original trainer's targets alone; rescued boxes count as lost."""
        rescued = self.box_code == Status.RESCUED
        kept = ~rescued[self.box_row]
        return replace(
            self,
            box_code=np.where(rescued, np.uint8(Status.LOST), self.box_code),
            target_count=np.bincount(self.image[kept], minlength=len(self.target_count)),
            **{name: getattr(self, name)[kept] for name in _TARGET_COLUMNS},
        )

    @staticmethod
    def join(parts: Sequence["Targets"]) -> "Targets":
        if len(parts) == 1:
            return parts[0]
        return Targets(
            parts[0].config, **{name: np.concatenate([vars(part)[name] for part in parts]) for name in _COLUMNS}
        )

    @staticmethod
    def from_columns(config: Config, columns: Mapping[str, Array]) -> "Targets":
        return Targets(config, **{name: columns[name] for name in _COLUMNS})

    def columns(self) -> dict[str, Array]:
        return {name: vars(self)[name] for name in _COLUMNS}


_COLUMNS = [name for name in Targets.__dataclass_fields__ if name != "config"]


class Reason(IntEnum):
    NONE = 0
    SLOT_TAKEN = 1
    ANCHOR_IN_NO_MASK = 2
    NO_ANCHOR_WITHIN_LIMIT = 3
    OVERLAPS_NO_ANCHOR = 4
    NO_ANCHOR_CENTRE_INSIDE = 5
    TOO_THIN = 6
    OVER_BOX_LIMIT = 7
    TOO_SMALL = 8
    TOO_OBLONG = 9
    BELOW_MIN_IOU = 10


REASON_NAMES = np.array([reason.name.lower() if reason else None for reason in Reason], object)


def reason_counts(reasons: Integers) -> dict[str, int]:
    counts = np.bincount(reasons, minlength=len(Reason)).tolist()
    return dict(sorted((name, count) for name, count in zip(REASON_NAMES, counts) if name and count))


def drop_reasons(rule: Drop, corners: Corners, counts: Counts, ignored: Mask) -> Integers:
    """(N,) a Reason for each box that the rule drops. Darknet drops random ones past its limit; here, the last go."""
    reasons = np.zeros(len(ignored), np.uint8)
    width, height = sides_of(corners.astype(np.float32))  # as shards store them
    short = np.minimum(width, height)
    if rule.max_ratio:
        reasons[np.maximum(width, height) >= rule.max_ratio * short] = Reason.TOO_OBLONG
    reasons[short < rule.min_side] = Reason.TOO_SMALL
    if rule.max_boxes and counts.max(initial=0) > rule.max_boxes:
        rows = np.flatnonzero(~ignored)
        reasons[rows[positions(np.bincount(owners(counts)[rows])) >= rule.max_boxes]] = Reason.OVER_BOX_LIMIT
    reasons[ignored] = Reason.NONE
    return reasons
