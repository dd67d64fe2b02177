"""Show step by step how one box is encoded."""

from typing import Annotated, Any

import numpy as np
from msgspec import Struct
from typer import Option

from anchorprep import limits
from anchorprep.arrays import Floats
from anchorprep.boxes import shape_iou, sides_of
from anchorprep.cli import text
from anchorprep.cli.options import AsJson, ConfigName, DetectorOptions, KeepAnchors
from anchorprep.detector.placement import Size, Window, parse_size, size_text
from anchorprep.errors import InputError
from anchorprep.loader.encoder import Encoder
from anchorprep.report.explanation import explanation, placing
from anchorprep.targets.assigner import Located
from anchorprep.targets.outcome import anchor_set
from anchorprep.targets.result import REASON_NAMES

EXAMPLES = ["explain -c yolov2 --box 110,80,230,300", "explain -c ssd300 --box 48,240,195,371 --image-size 353x500"]

_COLUMNS = ("level", "grid_y", "grid_x", "anchor", "tx", "ty", "tw", "th", "iou")


class Explained(Struct, frozen=True):
    """docs/ci.md describes each field."""

    size: Size
    box_xyxy: list[float]
    box_status: str
    box_lost_reason: str | None
    anchors: list[list[float]]
    anchor_levels: list[int]
    shape_ious: list[float]
    targets: list[dict[str, Any]]


def run(
    *,
    box: Annotated[str, Option(metavar="X1,Y1,X2,Y2", help="Its corners, in input pixels.", rich_help_panel="The box")],
    image_size: Annotated[
        str | None,
        Option(metavar="WxH", help="The corners are in the pixels of a photo of this size.", rich_help_panel="The box"),
    ] = None,
    config_name: ConfigName,
    detector_options: DetectorOptions,
    keep_anchors: KeepAnchors = False,
    as_json: AsJson = False,
) -> None:
    config = detector_options.load(config_name, keep_anchors=keep_anchors).config
    corners, size, opening = _corners(box), config.resizing.usual_input, []
    if image_size:
        photo = parse_size(image_size)
        if not all(1 <= side <= limits.IMAGE_SIDE for side in photo):
            raise InputError(f"--image-size: each side must be from 1 to {limits.IMAGE_SIDE:,}")
        window = config.resizing.window(photo)
        opening = [placing(photo, window)]
    else:
        photo, window = size, Window(size, 0, 0, size)
    if (corners > photo * 2).any():
        raise InputError(f"--box: reaches beyond {size_text(photo)} pixels; give its photo's size with --image-size")
    corners = window.in_input(corners, photo)
    targets = Encoder(config).encode([[corners]], size=window.input_size)

    located, anchors = Located(targets), anchor_set(config)
    (reason,) = REASON_NAMES[located.assigner.reasons(targets, targets.inputs)]
    ious = shape_iou(sides_of(targets.box_xyxy.T), located.assigner.priors.shapes)
    columns = {name: getattr(targets, name).tolist() for name in _COLUMNS} | {"decoded": located.decoded().tolist()}
    result = Explained(
        size=window.input_size,
        box_xyxy=targets.box_xyxy[0].tolist(),
        box_status=str(targets.box_status[0]),
        box_lost_reason=reason,
        anchors=anchors.anchors,
        anchor_levels=anchors.anchor_levels,
        shape_ious=ious.round(6).tolist(),
        targets=[dict(zip(columns, row)) for row in zip(*columns.values())],
    )
    text.finish(result, as_json, [*opening, *explanation(located, ious, reason)])


def _corners(written: str) -> Floats:
    try:
        left, top, right, bottom = corners = np.array([float(word) for word in written.split(",")])
    except ValueError:
        raise InputError(f"--box: {written!r} is not four numbers, such as 110,80,230,300") from None
    if not (0 <= left < right < np.inf and 0 <= top < bottom < np.inf):
        raise InputError("--box: needs 0 ≤ X1 < X2 and 0 ≤ Y1 < Y2; these are corners, and not a width and a height")
    return corners
