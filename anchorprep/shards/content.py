"""What a shard holds, in memory."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from anchorprep.arrays import Array, Floats, Indices, Integers, Texts
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed, Placement
from anchorprep.targets.result import Targets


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
    targets: Targets

    @staticmethod
    def of(placed: Placed, targets: Targets) -> "Content":
        rows, (scale_x, scale_y), (pad_x, pad_y) = placed.rows, placed.placement.scale, placed.placement.pad
        images = Images(
            rows.image_id, rows.file_name, rows.source, rows.width, rows.height, scale_x, scale_y, pad_x, pad_y
        )
        return Content(images, rows.box_id, targets)

    @staticmethod
    def from_columns(config: Config, columns: Mapping[str, Array]) -> "Content":
        images = Images(*(columns[name] for name in Images.__struct_fields__))
        return Content(images, columns["box_id"], Targets.from_columns(config, columns))

    def columns(self) -> dict[str, Array]:
        """Every array by its name. `dict` would refuse a name that came twice."""
        return dict(**asdict(self.images), box_id=self.box_id, **self.targets.columns())

    @property
    def placement(self) -> Placement:
        images = self.images
        scale, pad = np.stack([images.scale_x, images.scale_y]), np.stack([images.pad_x, images.pad_y])
        return Placement(scale, pad, self.targets.inputs)
