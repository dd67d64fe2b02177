"""The targets of a batch of images, as flat columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from anchorprep.arrays import Array, offsets_of, owners


class Status(IntEnum):
    ASSIGNED = 0
    RESCUED = 1
    LOST = 2
    IGNORED = 3
    SKIPPED = 4


STATUS_NAMES = np.array([status.name.lower() for status in Status])

_TARGET_COLUMNS = ("target_box", "level", "grid_y", "grid_x", "anchor", "tx", "ty", "tw", "th", "iou")


@dataclass(frozen=True, eq=False)
class Targets:
    """Boxes, targets and ignored slots, each in order of image, named like the shard's columns."""

    box_count: Array  # (images,)
    target_count: Array
    ignore_count: Array

    box_class: Array  # (N,) one row for each box that was given
    box_xyxy: Array  # (N, 4) in input pixels, clipped
    box_code: Array  # (N,) a Status

    target_box: Array  # (T,) the box's position within its image
    level: Array
    grid_y: Array
    grid_x: Array
    anchor: Array
    tx: Array
    ty: Array
    tw: Array
    th: Array
    iou: Array

    ignore_slots: Array

    @property
    def image(self) -> Array:
        """(T,) each target's image within the batch."""
        return owners(self.target_count)

    @property
    def box_image(self) -> Array:
        return owners(self.box_count)

    @property
    def ignore_image(self) -> Array:
        return owners(self.ignore_count)

    @property
    def box_status(self) -> Array:
        """(N,) "assigned", "rescued", "lost", "ignored" or "skipped"."""
        return np.asarray(STATUS_NAMES[self.box_code])

    @property
    def box_row(self) -> Array:
        """(T,) each target's row in the box columns."""
        rows: Array = offsets_of(self.box_count)[:-1].repeat(self.target_count) + self.target_box
        return rows

    @property
    def target_class(self) -> Array:
        return self.box_class[self.box_row]

    @property
    def values(self) -> Array:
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
        return Targets(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    @staticmethod
    def from_columns(columns: Mapping[str, Array]) -> "Targets":
        return Targets(**{name: columns[name] for name in Targets.__dataclass_fields__})
