"""Sparse targets → the per-level tensors that a loss takes."""

from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Corners, Floats, Indices, Integers, Mask, owners, ranges
from anchorprep.targets.assigner import Located
from anchorprep.targets.matchers.pairs import winners
from anchorprep.targets.priors import Priors
from anchorprep.targets.result import Status

_ON_THE_EDGE = 1e-5  # of a cell: a centre this near to a box's edge counts as inside


class DenseLevel(NamedTuple):
    """One level's tensors, each (images, rows, columns, anchors, ...)."""

    objectness: Floats  # float32: 1 at a target, otherwise 0
    classes: Integers  # int64: the target's class, otherwise −1
    box: Floats  # float32 (..., 4): tx, ty, tw, th, otherwise 0
    ignore: Mask  # not a target, yet not to be taught as background


def slot_owners(located: Located) -> Indices:
    """The rows of the targets that keep their slot: of those that share one, the highest IoU; of equals, the first."""
    return winners(located.keys(), located.targets.iou.take)


def densify(located: Located) -> list[DenseLevel]:
    """For targets whose images all have one input size."""
    targets, priors, slots = located.targets, located.assigner.priors, located.slots()
    image, images, kept = targets.image, len(targets.box_count), slot_owners(located)
    classes, values, ignore_image = targets.target_class, targets.values, targets.ignore_image
    untrained = (targets.box_code == Status.IGNORED) | (targets.box_code == Status.LOST)
    untrained_corners, untrained_image = priors.in_units(targets.box_xyxy[untrained].T), targets.box_image[untrained]

    levels = []
    for level, grid in enumerate(priors.grids[0].tolist()):
        shape, (first_slot, stop_slot) = (images, *grid), priors.level_offsets[0, level : level + 2]
        slots_here = stop_slot - first_slot
        dense = DenseLevel(
            np.zeros(shape, np.float32), np.full(shape, -1), np.zeros((*shape, 4), np.float32), np.zeros(shape, bool)
        )
        is_here = (targets.ignore_slots >= first_slot) & (targets.ignore_slots < stop_slot)
        dense.ignore.put(ignore_image[is_here] * slots_here + targets.ignore_slots[is_here] - first_slot, True)
        dense.ignore[_cells_centred_in(untrained_corners, untrained_image, priors, level)] = True

        rows = kept[targets.level[kept] == level]
        flat = image[rows] * slots_here + slots[rows] - first_slot
        dense.objectness.put(flat, 1)
        dense.classes.put(flat, classes[rows])
        dense.box.reshape(-1, 4)[flat] = values[rows]
        dense.ignore.put(flat, False)
        levels.append(dense)
    return levels


def _cells_centred_in(corners: Corners, image: Indices, priors: Priors, level: int) -> tuple[Indices, Indices, Indices]:
    """Image, row and column of each cell of a level whose anchors' centre lies in one of the boxes."""
    plane = priors.first_shape[level]
    origin, step, cells = priors.origin[:, plane, None], priors.step[:, plane, None], priors.cells[:, plane, None]
    first = np.maximum(np.ceil((corners[:2] - origin) / step - _ON_THE_EDGE), 0).astype(np.int64)
    stop = np.minimum(np.floor((corners[2:] - origin) / step + _ON_THE_EDGE) + 1, cells).astype(np.int64)
    (first_column, first_row), (columns, rows) = first, np.maximum(stop - first, 0)
    box = owners(rows)  # one for each row of each box
    width = columns[box]
    return image[box].repeat(width), ranges(first_row, rows).repeat(width), ranges(first_column[box], width)
