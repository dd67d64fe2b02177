"""Every slot's anchor box. Each layout repeats its trainer's float32 steps, since rounding decides ties."""

from functools import cached_property

import numpy as np

from anchorprep.arrays import Array, offsets_of, owners, positions
from anchorprep.config.model import Config, Level

f32 = np.float32


class Priors:
    """K anchor shapes, each repeated over its level's grid. A slot is one shape in one cell.

    A shape's x edges depend on the column alone and its y edges on the row alone, so `low` and `high` hold them
    in short runs: the entry for an axis, shape and cell is at `run[axis, shape] + cell`. They are in `unit`s.
    """

    def __init__(self, config: Config) -> None:
        self.grids = config.grids
        rows, columns, per_cell = np.array(self.grids).T
        self.level_offsets = offsets_of(rows * columns * per_cell)
        self.slots = int(self.level_offsets[-1])
        self.unit = np.array(config.size if config.priors == "tinyssd" else (1, 1), np.float64)  # in pixels

        self.level = owners(per_cell)  # (K,)
        self.anchor = positions(per_cell)  # (K,) position within the cell
        self.cells = np.stack([columns, rows])[:, self.level]  # (2, K)
        self.first_slot = self.level_offsets[self.level] + self.anchor  # (K,)
        self.slot_step = np.stack([per_cell, per_cell * columns])[:, self.level]  # (2, K) per column and per row
        self.run = offsets_of(self.cells.ravel())[:-1].reshape(2, -1)

        layouts = [_layout(config, level, (grid[1], grid[0])) for level, grid in zip(config.levels, self.grids)]
        scale = np.array(config.size if config.priors == "ssd" else (1, 1))  # SSD scales its corners last
        sides = np.hstack([level_sides for _, level_sides in layouts])
        centres = np.concatenate([layouts[level][0][axis] for axis in (0, 1) for level in self.level])
        halves = (sides.astype(f32) / 2).ravel().repeat(self.cells.ravel())
        scales = scale.astype(f32).repeat(self.cells.sum(axis=1))
        self.low, self.high = (centres - halves) * scales, (centres + halves) * scales

        self.shapes = sides * (scale * self.unit)[:, None]  # (2, K) in pixels
        middle = (self.low.astype(np.float64) + self.high) / 2
        self.origin = middle[self.run]  # (2, K) the first cell's centre
        self.step = (middle[self.run + self.cells - 1] - self.origin) / np.maximum(self.cells - 1, 1)  # (2, K)
        self.step[self.cells == 1] = (np.array(config.size) / self.unit).max()  # any positive value serves

    def in_units(self, corners: Array) -> Array:
        """(4, N) corners in pixels → float32 in the units of `low` and `high`, rounded once."""
        scaled: Array = (corners.reshape(2, 2, -1) / self.unit[:, None]).reshape(4, -1).astype(f32)
        return scaled

    def slot_at(self, shape: Array, column: Array, row: Array) -> Array:
        slot: Array = self.first_slot[shape] + column * self.slot_step[0][shape] + row * self.slot_step[1][shape]
        return slot

    def corners_at(self, shape: Array, column: Array, row: Array) -> Array:
        """(4, ...) anchor corners in `unit`s."""
        x, y = self.run[0][shape] + column, self.run[1][shape] + row
        return np.stack([self.low[x], self.low[y], self.high[x], self.high[y]])

    @cached_property
    def position(self) -> Array:
        """(S, 4) each slot's level, row, column and anchor."""
        table = np.empty((self.slots, 4), np.int16)
        for level, grid in enumerate(self.grids):
            part = table[self.level_offsets[level] : self.level_offsets[level + 1]].reshape(*grid, 4)
            part[..., 0] = level
            part[..., 1], part[..., 2], part[..., 3] = np.indices(grid, sparse=True)
        return table

    @cached_property
    def corners(self) -> Array:
        """(S, 4) each slot's anchor in `unit`s."""
        level, row, column, anchor = self.position.T
        return np.ascontiguousarray(self.corners_at(self.shape_of(level, anchor), column, row).T)

    def shape_of(self, level: Array, anchor: Array) -> Array:
        shape: Array = np.flatnonzero(self.anchor == 0).take(level) + anchor
        return shape


def _layout(config: Config, level: Level, cells: tuple[int, int]) -> tuple[list[Array], Array]:
    """A level's float32 column and row centres, and its (2, A) anchor sides."""
    index = [np.arange(count, dtype=f32) for count in cells]
    stride = level.stride or 0
    sizes, ratios = np.array(level.sizes, f32), np.array(level.ratios, f32)
    match config.priors:
        case "yolo":
            return [(i + 0.5) * stride for i in index], np.array(level.anchors).T
        case "atss":
            return [i * stride for i in index], np.array(level.anchors).T
        case "retinanet":
            tall = np.sqrt(ratios)[:, None]
            sides = 2 * np.rint(np.stack([1 / tall * sizes, tall * sizes]).reshape(2, -1) / 2)
            return [i * (side // len(i)) for i, side in zip(index, config.size)], sides
        case "ssd":
            scale, between = level.sizes[0], (level.sizes[0] * level.sizes[1]) ** 0.5
            oblong = [(scale * root, scale / root) for root in np.sqrt(level.ratios)]
            pairs = [(scale, scale), (between, between), *(pair for w, h in oblong for pair in ((w, h), (h, w)))]
            centres = [(i + 0.5) / f32(side / stride) for i, side in zip(index, config.size)]
            return centres, np.minimum(np.array(pairs, f32).T, 1)
        case "tinyssd":
            size = np.append(sizes, sizes[:1].repeat(len(ratios) - 1))
            wide = np.sqrt(np.append(ratios[:1].repeat(len(sizes)), ratios[1:]))
            return [(i + 0.5) * f32(1 / len(i)) for i in index], np.stack(
                [size * wide * cells[1] / cells[0], size / wide]
            )
