"""The default fit for YOLO: IoU k-means within each level.

1. A box belongs to the finest level on which it is at most LEVEL_STRIDES strides, or to that of its best given anchor
   if that is finer still: a pretrained detector has learnt its size there.
2. Each level's boxes are clustered into as many *working* anchors as there is room for, or fewer if two would be
   near-copies.
3. *Spare* anchors fill the room that is left, so that the head keeps its shape.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anchorprep.arrays import Floats, Indices, Mask, Shapes, owners
from anchorprep.boxes import best_anchors, shape_iou
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.kmeans import by_area, fit_bins, fit_roughly
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, Level, Pair
from anchorprep.detector.layouts import SMALLEST_ANCHOR, Yolo, anchor_shapes, at_ratios, has_placeholders, layout_of
from anchorprep.detector.rules import validate
from anchorprep.fitting.boxes import ratio_objective
from anchorprep.fitting.strategy import MATCHED_OVERALL, Fit, Gain, Strategy

# YOLO: a level takes boxes of up to this many strides. Finer levels train better until objects outgrow their view.
LEVEL_STRIDES = 10
# YOLO: anchors with a higher shape IoU would split one kind of object. No two of YOLOv3's own overlap more.
NEAR_COPY_IOU = 0.45

# YOLOv5 and v7: a class falls short under this share. The stock anchors give every class of COCO about as much.
MATCHED_IN_EACH_CLASS = 0.9

_MOST_IOU_OF_DISTINCT = 0.9  # beyond this, two anchors are one shape
_BINS = 600  # any more move the anchors by under 1%
_SPARE_RATIOS = np.array([1, 2, 1 / 2, 3, 1 / 3])

Groups = list[list[Pair]]  # each level's anchors, finest level first


class BestShapeStrategy(Strategy):
    """YOLOv2 to v4, which match any box with its best anchor."""

    def depends_on_given_anchors(self, config: Config) -> bool:
        return len(config.levels) > 1

    def proposals(self, config: Config, k: int, seed: int) -> Iterator[Fit]:
        yield self._by_kmeans(config, k, seed, NEAR_COPY_IOU)
        if len(config.levels) > 1:  # near-copies give boxes in one cell a slot each
            yield self._by_kmeans(config, k, seed, _MOST_IOU_OF_DISTINCT)

    def gains(self, given: Config, found: Config) -> list[Gain]:
        by_iou = Gain("mean IoU", self.boxes.mean_iou(given), self.boxes.mean_iou(found))
        if not Yolo(given).unused:
            return [by_iou]
        # The boxes that prefer an anchor in no mask get no target, however well the other anchors fit them.
        matched = Gain("the matched share", self.boxes.on_the_grid(given)[1], self.boxes.on_the_grid(found)[1])
        return sorted([by_iou, matched], key=lambda gain: -gain.points)

    def _by_kmeans(self, config: Config, k: int, seed: int, most_iou: float) -> Fit:
        boxes, room = self.boxes, room_for(config, k)
        if len(room) > 1:
            working = fit_levels(config, boxes.sample.shapes, room, seed, most_iou)
        else:
            working = [within(fit_bins(boxes.bins, min(k, len(boxes.bins)), Iou(), seed), boxes.shapes)]
        return Fit(validate(with_spares(config, working, room)), working=[pair for group in working for pair in group])


def box_levels(shapes: Shapes, config: Config) -> Indices:
    largest = LEVEL_STRIDES * np.array(config.strides[:-1], np.float64)
    levels: Indices = largest.searchsorted(np.sqrt(shapes[0] * shapes[1]))
    if not has_placeholders(config):
        given = anchor_shapes(config)
        levels = np.minimum(levels, owners(np.array(layout_of(config).counts)).take(best_anchors(shapes, given)[0]))
    return levels


def fit_levels(config: Config, shapes: Shapes, room: Sequence[int], seed: int, most_iou: float) -> Groups:
    """The working anchors, of which no two have a shape IoU above `most_iou`."""
    box_level = box_levels(shapes, config)

    def clustered(level: int, most: int) -> list[Pair]:
        return cluster(shapes[:, box_level == level], most, Iou(), seed)

    groups = [clustered(level, most) for level, most in enumerate(room)]
    while levels := _levels_of_near_copies(groups, most_iou):
        finer, coarser = levels
        if len(groups[coarser]) > 1:
            groups[coarser] = clustered(coarser, len(groups[coarser]) - 1)
        else:  # one kind of object lies across two levels, and the finer takes it all
            box_level[box_level == coarser] = finer
            groups[finer], groups[coarser] = clustered(finer, room[finer]), []
    return groups


def cluster(shapes: Shapes, most: int, objective: Objective, seed: int) -> list[Pair]:
    """As many anchors as these shapes can use."""
    if not shapes.size:
        return []
    bins = bin_shapes(shapes).coarsened(_BINS)
    return within(fit_roughly(bins, min(most, len(bins)), objective, seed), shapes)


def within(anchors: Shapes, shapes: Shapes) -> list[Pair]:
    """As a config stores them, and no longer than the longest box, so that they lie within the input."""
    return pairs_of(rounded(np.minimum(anchors, shapes.max(axis=1, keepdims=True))))


def _levels_of_near_copies(groups: Groups, most_iou: float) -> tuple[int, int] | None:
    """The levels of the two anchors that are most alike, finer first, if they are too alike."""
    anchors, level = _shapes_of(groups), owners(np.array([len(group) for group in groups]))
    iou = np.triu(shape_iou(anchors[:, :, None], anchors[:, None]), 1)
    first, second = np.unravel_index(iou.argmax(), iou.shape)
    return (level[first], level[second]) if iou.max() > most_iou else None


def with_spares(config: Config, working: Groups, room: Sequence[int]) -> Config:
    """Each spare is the first of its level's ordinary shapes that is no near-copy, or else the least alike."""
    groups = [list(group) for group in working]
    for group, count, level in zip(groups, room, config.levels):
        ordinary = _ordinary_shapes(config, level, count)
        while len(group) < count:
            likeness = best_anchors(_shapes_of([ordinary]), _shapes_of(groups))[1]
            group.append(ordinary[np.maximum(likeness, NEAR_COPY_IOU).argmin()])
    return with_sorted_groups(config, groups)


def with_sorted_groups(config: Config, groups: Groups) -> Config:
    return Yolo(config).with_groups([sorted(group, key=math.prod) for group in groups])


def _ordinary_shapes(config: Config, level: Level, count: int) -> list[Pair]:
    """Those within the input, of the level's given anchors and then of the two octaves of sizes that it takes."""
    width, height = config.resizing.size if config.resize != "shortest" else [min(config.resizing.size)] * 2
    largest = min(LEVEL_STRIDES * (level.stride or 1), width, height)
    sizes = np.geomspace(largest, largest / 4, count + 2)
    given = [pair for pair in Yolo(config).anchors_of(level) if min(pair) > SMALLEST_ANCHOR]  # not placeholders
    shapes = given + [pair for size in sizes for pair in at_ratios(size, _SPARE_RATIOS)]
    return [pair for pair in shapes if pair[0] <= width and pair[1] <= height]


def _shapes_of(groups: Groups) -> Shapes:
    return np.array([pair for group in groups for pair in group]).T


class Matched(NamedTuple):
    """The boxes that some anchor matches: YOLOv5's *best possible recall*."""

    is_matched: Mask  # (N,)
    by_class: Floats  # the share of each class's boxes; 1 for a class without any

    @staticmethod
    def of(config: Config, shapes: Shapes, classes: Indices) -> "Matched":
        is_matched = best_anchors(shapes, anchor_shapes(config), ratio_objective(config).similarity)[1] > 0
        boxes = np.bincount(classes)
        return Matched(is_matched, 1 - np.bincount(classes[~is_matched], minlength=len(boxes)) / np.maximum(boxes, 1))

    @property
    def overall(self) -> float:
        return float(self.is_matched.mean())

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better: first enough of all the boxes, and then the mean over the classes."""
        return min(self.overall, MATCHED_OVERALL), float(self.by_class.mean())


class SideRatioStrategy(BestShapeStrategy):
    """YOLOv5 and v7 train a box on every anchor within a factor of its sides, so it matters only that there is one.

    All the boxes come first, and then each class.
    """

    def matches_nearly_all(self, config: Config) -> bool:
        matched = self._matched(config)
        return matched.overall >= MATCHED_OVERALL and bool(matched.by_class.min() >= MATCHED_IN_EACH_CLASS)

    def depends_on_given_anchors(self, config: Config) -> bool:
        return True

    def proposals(self, config: Config, k: int, seed: int) -> Iterator[Fit]:
        starts = [self._by_kmeans(config, k, seed, NEAR_COPY_IOU).config]
        starts += [config] * (k == sum(layout_of(config).counts))
        mended = [self._reaching_more(start, seed) for start in starts]
        return map(Fit, sorted(mended, key=lambda each: -min(self._matched(each).overall, MATCHED_OVERALL)))

    def gains(self, given: Config, found: Config) -> list[Gain]:
        before, after = self._matched(given), self._matched(found)
        if before.overall < MATCHED_OVERALL or after.overall < MATCHED_OVERALL:
            return [Gain("best possible recall", before.overall, after.overall, after.overall >= MATCHED_OVERALL)]
        lowest = float(before.by_class.min()), float(after.by_class.min())
        return [Gain("the lowest best possible recall of a class", *lowest)]

    def _matched(self, config: Config) -> Matched:
        return Matched.of(config, self.boxes.shapes, self.boxes.classes)

    def _reaching_more(self, config: Config, seed: int) -> Config:
        """k-means passes over rare shapes. So while some fall short, they get the anchor that the others miss least."""
        classes = self.boxes.classes
        while not self.matches_nearly_all(config):
            matched = self._matched(config)
            is_out = ~matched.is_matched
            neediest = (
                np.bincount(classes[is_out]).argmax()
                if matched.overall < MATCHED_OVERALL
                else matched.by_class.argmin()
            )
            (anchor,) = cluster(self.boxes.shapes[:, is_out & (classes == neediest)], 1, ratio_objective(config), seed)
            changed = max(_with_one_replaced(config, anchor), key=lambda each: self._matched(each).rank)
            if self._matched(changed).rank <= matched.rank:
                break
            config = changed
        return config


def _with_one_replaced(config: Config, anchor: Pair) -> Iterator[Config]:
    """The config with this anchor in place of each of those on its level."""
    (level,) = box_levels(np.array([anchor]).T, config)
    for position in range(layout_of(config).counts[level]):
        groups = [list(Yolo(config).anchors_of(each)) for each in config.levels]
        groups[level][position] = anchor
        yield with_sorted_groups(config, groups)


def rounded(anchors: Shapes) -> Shapes:
    return by_area(anchors.round(2).clip(min=SMALLEST_ANCHOR))


def pairs_of(anchors: Shapes) -> list[Pair]:
    return [(width, height) for width, height in anchors.T.tolist()]


def room_for(config: Config, k: int) -> list[int]:
    """The anchors on each level: as the head has them, or else in equal shares."""
    counts = layout_of(config).counts
    return counts if k == sum(counts) else [k // len(counts)] * len(counts)
