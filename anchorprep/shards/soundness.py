"""Whether a shard's values make sense, once its checksum and schema have passed."""

from collections.abc import Iterator

import numpy as np

from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import Manifest, Shard
from anchorprep.shards.parquet import picture_spans, read_picture
from anchorprep.targets.assigner import Located, assigner_for
from anchorprep.targets.result import Status

_TOLERANCE = 2e-5  # of the input's longer side: well above float32 rounding, well below a pixel


def sound_targets(content: Content, manifest: Manifest) -> Located:
    """The shard's targets on their grids. Raises InputError with its first fault."""
    for fault in _range_faults(content, manifest):
        raise InputError(fault)
    located = Located(content.targets)
    for fault in _agreement_faults(content, located):
        raise InputError(fault)
    return located


def _range_faults(content: Content, manifest: Manifest) -> Iterator[str]:
    targets, columns = content.targets, content.columns()
    for name, values in columns.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            yield f"`{name}` holds a value that is not finite"
    images, inputs = content.images, targets.inputs
    if min(images.width.min(), images.height.min()) < 1:
        yield "`width` or `height` is out of range"
    if not np.array_equal(inputs.sides, manifest.config.resizing.place(images.width, images.height).inputs.sides):
        yield "`input_width` or `input_height` is not what the config gives its image"
    priors = assigner_for(manifest.config, inputs.distinct).priors
    levels = len(manifest.config.levels)
    grid = (inputs.of_image * levels).repeat(targets.target_count) + targets.level
    rows, columns_of_grid, anchors = priors.grids.reshape(-1, 3).T.astype(np.int16).take(grid, axis=1, mode="clip")
    stops = {
        "box_class": len(manifest.classes),
        "target_box": targets.box_count.repeat(targets.target_count),
        "level": levels,
        "grid_y": rows,
        "grid_x": columns_of_grid,
        "anchor": anchors,
        "ignore_slots": priors.level_offsets[inputs.of_image, -1].repeat(targets.ignore_count),
    }
    for name, stop in stops.items():
        if ((columns[name] < 0) | (columns[name] >= stop)).any():
            yield f"`{name}` is out of range"


def _agreement_faults(content: Content, located: Located) -> Iterator[str]:
    targets, box_row = content.targets, content.targets.box_row
    if ((np.bincount(box_row, minlength=len(targets.box_code)) > 0) != targets.has_target).any():
        yield "a box's status does not agree with its targets"
    if not np.array_equal(content.target_class, targets.box_class.take(box_row)):
        yield "`target_class` is not the class of the target's box"
    if not np.array_equal(content.box_reason > 0, targets.box_code == Status.LOST):
        yield "`box_lost_reason` does not agree with `box_status`"
    error = np.abs(located.decoded() - targets.box_xyxy.take(box_row, axis=0))
    if not (error <= _TOLERANCE * np.max(located.assigner.priors.sizes)).all():
        image_id = content.images.image_id[targets.image[error.argmax() // 4]]
        yield f"a target of image {image_id!r} decodes {error.max():.3g} px off its box"


def require_sound_pictures(folder: str, shard: Shard, content: Content) -> None:
    from anchorprep.shards.pictures import decode_picture

    path, inputs = storage.join(folder, shard.file), content.targets.inputs.sides.T.tolist()
    for image_id, span, (width, height) in zip(content.images.image_id, picture_spans(folder, shard).tolist(), inputs):
        try:
            shape = decode_picture(read_picture(path, *span)).shape
        except (ValueError, OSError):
            raise InputError(f"the `image` of {image_id!r} does not decode") from None
        if shape != (height, width, 3):
            raise InputError(f"the `image` of {image_id!r} is not RGB at its input's size")
