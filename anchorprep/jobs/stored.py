"""A shard's boxes, as its targets state them."""

import numpy as np

from anchorprep.arrays import Array, run_heads, stable_order
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import Targets


def decoded_boxes(encoder: Encoder, targets: Targets, rows: Array) -> tuple[Array, Array]:
    """The distinct boxes of these targets, as rows of the box columns, each decoded from one of its targets."""
    box_row = targets.box_row
    rows = rows[stable_order(box_row[rows])]
    rows = rows[run_heads(box_row[rows])]
    return box_row[rows], encoder.decode(targets.values[rows], encoder.slots(targets)[rows])


def source_xywh(columns: dict[str, Array], image: Array, xyxy: Array) -> Array:
    """(n, 4) corners in input pixels, on these rows of a shard → x, y, width, height in source pixels."""
    scale, pad = (np.stack([columns[f"{name}_x"], columns[f"{name}_y"]], 1)[image] for name in ("scale", "pad"))
    corners = np.maximum((xyxy.reshape(-1, 2, 2).astype(np.float64) - pad[:, None]) / scale[:, None], 0)
    return np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
