"""Sparse targets → the per-level tensors that a loss takes."""

from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Array, owners, ranges
from anchorprep.targets.pairs import winners
from anchorprep.targets.priors import Priors
from anchorprep.targets.result import Status, Targets


class DenseLevel(NamedTuple):
    """One level's tensors, each (images, rows, columns, anchors, ...)."""

    objectness: Array  # float32: 1 at a target, otherwise 0
    classes: Array  # int64: the target's class, otherwise −1
    box: Array  # float32 (..., 4): tx, ty, tw, th, otherwise 0
    ignore: Array  # bool: not a target, yet not to be taught as background


def slot_owners(targets: Targets, slots: Array, priors: Priors) -> Array:
    """The rows of the targets that keep their slot: of those that share one, the highest IoU; of equals, the first."""
    return winners(targets.image * priors.slots + slots, targets.iou)


def densify(targets: Targets, slots: Array, priors: Priors) -> list[DenseLevel]:
    image, images = targets.image, len(targets.box_count)
    kept = slot_owners(targets, slots, priors)
    classes, values, ignore_image = targets.target_class, targets.values, targets.ignore_image
    untrained = (targets.box_code == Status.IGNORED) | (targets.box_code == Status.LOST)
    untrained_corners, untrained_image = priors.in_units(targets.box_xyxy[untrained].T), targets.box_image[untrained]

    levels = []
    for level, grid in enumerate(priors.grids):
        shape, (start, stop) = (images, *grid), priors.level_offsets[level : level + 2]
        dense = DenseLevel(
            np.zeros(shape, np.float32), np.full(shape, -1), np.zeros((*shape, 4), np.float32), np.zeros(shape, bool)
        )
        banded = (targets.ignore_slots >= start) & (targets.ignore_slots < stop)
        dense.ignore.put(ignore_image[banded] * (stop - start) + targets.ignore_slots[banded] - start, True)
        dense.ignore[_cells_centred_in(untrained_corners, untrained_image, priors, level)] = True

        rows = kept[targets.level[kept] == level]
        flat = image[rows] * (stop - start) + slots[rows] - start
        dense.objectness.put(flat, 1)
        dense.classes.put(flat, classes[rows])
        dense.box.reshape(-1, 4)[flat] = values[rows]
        dense.ignore.put(flat, False)
        levels.append(dense)
    return levels


def _cells_centred_in(corners: Array, image: Array, priors: Priors, level: int) -> tuple[Array, Array, Array]:
    """Image, row and column of each cell of a level whose anchors' centre lies in one of the boxes."""
    shape = priors.level.searchsorted(level)
    origin, step, cells = (values[:, shape, None] for values in (priors.origin, priors.step, priors.cells))
    first = np.maximum(np.ceil((corners[:2] - origin) / step - 1e-5), 0).astype(np.int64)
    stop = np.minimum(np.floor((corners[2:] - origin) / step + 1e-5) + 1, cells).astype(np.int64)
    columns, rows = np.maximum(stop - first, 0)
    line = owners(rows)
    width = columns[line]
    return image[line].repeat(width), ranges(first[1], rows).repeat(width), ranges(first[0][line], width)
