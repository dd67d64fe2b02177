"""What the layouts share whose levels list their anchors one by one."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from anchorprep.arrays import Floats, Shapes
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.layouts.base import Layout, stored
from anchorprep.detector.placement import Size

T = TypeVar("T")


class Listed(Layout):
    shape_keys = ("anchors",)

    def anchors_of(self, level: Level) -> tuple[Pair, ...]:
        return level.anchors

    def anchors_per_cell(self, level: Level) -> int:
        return len(self.anchors_of(level))

    def sides(self, level: Level, size: Size) -> Shapes:
        return np.array(self.anchors_of(level), np.float64).T

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if not self.config.anchors and not ascend([level.anchors for level in self.levels]):
            yield "the `anchors` of `levels` are out of order; give the smallest ones to the smallest `stride`"

    def with_groups(self, groups: Sequence[Sequence[Pair]]) -> Config:
        """The config with these anchors on its levels, finest first."""
        return self.with_levels([replace(level, anchors=tuple(group)) for level, group in zip(self.levels, groups)])


def at_ratios(size: float, ratios: Floats) -> list[Pair]:
    """Anchors of one √area, at these ratios of height to width."""
    return list(zip(stored(size / np.sqrt(ratios), 2), stored(size * np.sqrt(ratios), 2)))


def mean_area(anchors: Sequence[Pair]) -> float:
    return fmean(width * height for width, height in anchors)


def ascend(groups: Sequence[Sequence[Pair]]) -> bool:
    """Whether each group's anchors are, on average, at least as large as those of the group before."""
    return all(finer <= coarser for finer, coarser in pairwise(map(mean_area, groups)))


def in_groups(items: Sequence[T], counts: Sequence[int]) -> list[list[T]]:
    return [list(items[start:stop]) for start, stop in pairwise(accumulate(counts, initial=0))]
