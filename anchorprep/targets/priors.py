"""Every slot's anchor box, for one or more input sizes, in tables that stay small.

A *shape* is one of the K anchors that a config lists. A *plane* is one shape on the grid of one input size, and a
*slot* is one cell of a plane. An anchor's left and right edges depend on its column alone, and its top and bottom
on its row alone. So the tables hold *strips*: one entry for each column and each row of each plane. A slot is
where a column strip and a row strip cross, and code names it by that (2, ...) pair.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from anchorprep.arrays import Corners, Floats, Indices, offsets_of, owners, positions
from anchorprep.detector.layouts import Layout
from anchorprep.detector.placement import Size

Strips = Indices  # (2, ...) the column strip and the row strip of some slots


class Priors:
    """Lengths are in `unit`s, unless stated. With G sizes, plane = the size's position · K + shape."""

    def __init__(self, layout: Layout, sizes: Sequence[Size]) -> None:
        self.layout, self.sizes = layout, sizes
        per_cell = np.array(layout.counts)

        # For each shape. Only layouts whose shapes are the same at any size may have several sizes.
        self.level = owners(per_cell)  # (K,)
        self.anchor = positions(per_cell)  # (K,) position within the cell
        self.first_shape = offsets_of(per_cell)[:-1]  # (L,) of each level
        self.shapes = layout.shapes(sizes[0])  # (2, K) in pixels
        self.unit = np.array(layout.matching_unit(sizes[0]), np.float64)  # (2,) in pixels
        self.sides: Floats = (self.shapes / self.unit[:, None]).astype(np.float32)

        # For each size
        self.grids = np.array([layout.grids(size) for size in sizes])  # (G, L, 3) rows, columns, anchors
        self.level_offsets = np.stack([offsets_of(grids.prod(axis=1)) for grids in self.grids])  # (G, L + 1)
        self.most_slots = int(self.level_offsets.max())

        # For each plane
        rows, columns, anchors = self.grids[:, self.level].reshape(-1, 3).T
        self.cells = np.stack([columns, rows])  # (2, G · K)
        self.first_strip = offsets_of(self.cells.ravel())[:-1].reshape(2, -1)

        # For each strip: all planes' columns, then all planes' rows
        strips_per_plane = self.cells.ravel()
        self.low, self.high = np.concatenate([self._edges(size, axis) for axis in (0, 1) for size in sizes], axis=1)
        self.strip_cell = positions(strips_per_plane)  # the column or row
        self.strip_shape = owners(strips_per_plane) % len(self.level)
        self.strip_axis = np.repeat([0, 1], self.cells.sum(axis=1))
        # A slot's number is the sum of a part that depends on its column and a part that depends on its row.
        first_slot = (self.level_offsets[:, self.level] + self.anchor).ravel()
        start, step = np.append(first_slot, np.zeros_like(first_slot)), np.append(anchors, anchors * columns)
        self.slot_part = start.repeat(strips_per_plane) + self.strip_cell * step.repeat(strips_per_plane)

        # For each plane: the first cell's centre, and the distance to the next
        middle = (self.low.astype(np.float64) + self.high) / 2
        self.origin = middle[self.first_strip]  # (2, G · K)
        self.step = (middle[self.first_strip + self.cells - 1] - self.origin) / np.maximum(self.cells - 1, 1)
        self.step[self.cells == 1] = (np.array(sizes) / self.unit).max()  # any value that spans the input serves

    def _edges(self, size: Size, axis: int) -> Floats:
        """(2, strips) the low and high edges of one size's columns (axis 0) or rows (axis 1)."""
        layout, edges = self.layout, []
        for level in layout.levels:
            grid = layout.grid(level, size)
            centres = layout.centres(level, size[axis], grid.rows if axis else grid.columns)
            halves = layout.sides(level, size)[axis, :, None].astype(layout.precision) / 2
            edges.append([(centres - halves).ravel(), (centres + halves).ravel()])
        to_units = np.float32(layout.side_unit(size)[axis] / self.unit[axis])
        return np.concatenate(edges, axis=1).astype(np.float32) * to_units

    def in_units(self, corners: Corners) -> Corners:
        """(4, N) corners in pixels → float32 in `unit`s, rounded once."""
        return (corners.reshape(2, 2, -1) / self.unit[:, None]).reshape(4, -1).astype(np.float32)

    def first_plane(self, size: Indices) -> Indices:
        """For sizes given by their position in `sizes`. Add a shape to get its plane."""
        return size * len(self.level)

    def strips_at(self, plane: Indices, cell: Indices) -> Strips:
        """Planes (...) and the (2, ...) column and row of a cell in each → the strips of those slots."""
        return self.first_strip.take(plane, axis=1) + cell

    def slots_at(self, strips: Strips) -> Indices:
        """Each slot's number within its image: by level, row, column and anchor."""
        slots: Indices = self.slot_part.take(strips[0]) + self.slot_part.take(strips[1])
        return slots

    def corners_at(self, strips: Strips) -> Corners:
        return np.concatenate([self.low.take(strips), self.high.take(strips)])

    @cached_property
    def every_slot(self) -> Strips:
        """(2, S) the strips of all the slots of the first size, in order of slot."""
        levels = []
        for first_shape, grid in zip(self.first_shape, self.grids[0]):
            row, column, anchor = np.indices(grid).reshape(3, -1)
            levels.append(self.strips_at(first_shape + anchor, np.stack([column, row])))
        return np.concatenate(levels, axis=1)
