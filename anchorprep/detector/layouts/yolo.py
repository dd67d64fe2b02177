"""YOLO: anchors of any shape, in the middle of each cell.

Levels list their own anchors, or else pick them from the config's one list by a `mask`, as darknet does. Masks may
overlap, and may leave an anchor out. Boxes still choose among the whole list.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from anchorprep import limits
from anchorprep.arrays import Floats
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.layouts.base import cell_numbers
from anchorprep.detector.layouts.listed import Listed, ascend, in_groups


class Yolo(Listed):
    name = "yolo"
    allows_any_input = True
    allows_shape_matchers = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.anchors or any(level.mask for level in config.levels):
            self.shape_keys = ("mask",)

    @property
    def listed(self) -> list[Pair]:
        """Every anchor that a box may choose."""
        return list(self.config.anchors) or [pair for level in self.levels for pair in level.anchors]

    @property
    def masks(self) -> list[list[int]]:
        """Each level's anchors, as positions in `listed`."""
        if self.config.anchors:
            return [list(level.mask) for level in self.levels]
        return in_groups(range(sum(self.counts)), self.counts)

    @property
    def unused(self) -> list[int]:
        """The positions in `listed` that are in no mask."""
        return sorted(set(range(len(self.listed))).difference(*self.masks))

    def anchors_per_cell(self, level: Level) -> int:
        return len(level.mask or level.anchors)

    def anchors_of(self, level: Level) -> tuple[Pair, ...]:
        return level.anchors or tuple(self.config.anchors[position] for position in level.mask)

    def centres(self, level: Level, input_side: int, cells: int) -> Floats:
        return (cell_numbers(cells) + 0.5) * (level.stride or 0)

    def faults(self) -> Iterator[str]:
        listed = len(self.config.anchors)
        if listed > limits.ANCHORS:
            yield f"`anchors` are {listed:,}, over the limit of {limits.ANCHORS}; use fewer"
        for index, level in enumerate(self.levels):
            if level.mask and (max(level.mask) >= listed or len(set(level.mask)) < len(level.mask)):
                yield f"`levels[{index}].mask` must name some of the config's {listed} `anchors`, from 0 and once each"
        yield from super().faults()

    def with_finer_level(self) -> Config | None:
        unmasked = [replace(level, anchors=self.anchors_of(level), mask=()) for level in self.levels]
        return Listed.with_finer_level(Yolo(replace(self.config, anchors=(), levels=tuple(unmasked))))

    def with_groups(self, groups: Sequence[Sequence[Pair]]) -> Config:
        masks = in_groups(range(sum(map(len, groups))), list(map(len, groups)))
        return self.with_masks([pair for group in groups for pair in group], masks)

    def with_masks(self, anchors: Sequence[Pair], masks: Sequence[Sequence[int]]) -> Config:
        """The config with these anchors, and a mask for each level. Masks are spelled out only where they must be."""
        if [position for mask in masks for position in mask] == list(range(len(anchors))) and all(masks):
            groups = [tuple(anchors[position] for position in mask) for mask in masks]
            if ascend(groups):
                levels = [replace(level, anchors=group, mask=()) for level, group in zip(self.levels, groups)]
                return replace(self.with_levels(levels), anchors=())
        levels = [replace(level, anchors=(), mask=tuple(mask)) for level, mask in zip(self.levels, masks)]
        return replace(self.with_levels(levels), anchors=tuple(anchors))
