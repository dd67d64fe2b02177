"""What a shard holds, in memory."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from anchorprep.arrays import Array, Floats, Indices, Integers, Texts, offsets_of, ranges
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed, Placement, Window
from anchorprep.targets.assigner import assigner_for
from anchorprep.targets.result import Status, Targets

_OWN_LISTS = ("box_id", "box_reason", "target_class")


class Images(Struct, frozen=True):
    """One value for each image: input = source · scale + pad."""

    image_id: Texts
    file_name: Texts
    source: Indices
    width: Integers
    height: Integers
    scale_x: Floats
    scale_y: Floats
    pad_x: Floats
    pad_y: Floats


class Content(Struct, frozen=True):
    images: Images
    box_id: Integers
    box_reason: Integers  # a Reason for each lost box
    target_class: Indices
    targets: Targets

    @staticmethod
    def of(placed: Placed, targets: Targets, reasons: Integers) -> "Content":
        rows, (scale_x, scale_y), (pad_x, pad_y) = placed.rows, placed.placement.scale, placed.placement.pad
        images = Images(
            rows.image_id, rows.file_name, rows.source, rows.width, rows.height, scale_x, scale_y, pad_x, pad_y
        )
        return Content(images, rows.box_id, _of_the_lost(reasons, targets), targets.target_class, targets)

    @staticmethod
    def from_columns(config: Config, columns: Mapping[str, Array]) -> "Content":
        images = Images(*(columns[name] for name in Images.__struct_fields__))
        lists = {name: columns[name] for name in _OWN_LISTS}
        return Content(images, **lists, targets=Targets.from_columns(config, columns))

    def columns(self) -> dict[str, Array]:
        """Every array by its name. `dict` would refuse a name that came twice."""
        return dict(
            **asdict(self.images), **{name: getattr(self, name) for name in _OWN_LISTS}, **self.targets.columns()
        )

    def without_rescued(self) -> "Content":
        targets = self.targets.without_rescued()
        return replace(self, targets=targets, **derived_lists(targets))

    @property
    def placement(self) -> Placement:
        images = self.images
        scale, pad = np.stack([images.scale_x, images.scale_y]), np.stack([images.pad_x, images.pad_y])
        return Placement(scale, pad, self.targets.inputs)

    def in_source_pixels(self, xyxy: Floats, image: Indices) -> Floats:
        """(n, 4) boxes in the inputs of these (n,) images → in their sources."""
        scale, pad = (
            np.tile(both.T, 2).astype(np.float64)[image] for both in (self.placement.scale, self.placement.pad)
        )
        return np.maximum((xyxy - pad) / scale, 0)

    def windows(self) -> list[Window]:
        return self.placement.windows(self.images.width, self.images.height)


def derived_lists(targets: Targets) -> dict[str, Array]:
    """The columns that follow from the others."""
    inputs = targets.inputs
    reasons = assigner_for(targets.config, inputs.distinct).reasons(targets, inputs)
    return {"box_reason": _of_the_lost(reasons, targets), "target_class": targets.target_class}


def _of_the_lost(reasons: Integers, targets: Targets) -> Integers:
    kept: Integers = reasons * (targets.box_code == Status.LOST)
    return kept


# Each group's count for each image → its flat columns, in which a status and a reason are codes.
GROUPS = {
    "box_count": ("box_id", "box_class", "box_xyxy", "box_code", "box_reason"),
    "target_count": (
        "target_box",
        "target_class",
        "level",
        "grid_y",
        "grid_x",
        "anchor",
        "tx",
        "ty",
        "tw",
        "th",
        "iou",
    ),
    "ignore_count": ("ignore_slots",),
}
IMAGE_COLUMNS = (*Images.__struct_fields__, "input_width", "input_height")
PER_IMAGE = (*IMAGE_COLUMNS, *GROUPS)


def group_offsets(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {count: offsets_of(columns[count]) for count in GROUPS}


def take_images(
    config: Config, columns: Mapping[str, Array], offsets: Mapping[str, Indices], images: Indices
) -> Content:
    """These images alone; `offsets` are the columns' `group_offsets`."""
    chosen = {name: columns[name][images] for name in PER_IMAGE}
    for count, names in GROUPS.items():
        rows = ranges(offsets[count][:-1][images], chosen[count])
        for name in names:
            chosen[name] = columns[name].take(rows, axis=0)
    return Content.from_columns(config, chosen)


class ImageFile(NamedTuple):
    """A photo as the network sees it, in a JPEG or PNG file."""

    data: bytes
    photo_sha256: str

    @property
    def suffix(self) -> str:
        return "jpg" if self.data.startswith(b"\xff\xd8") else "png"
