"""IoU k-means for YOLOv2 to v4 that respects the detector.

1. Cluster the boxes into each number of *working* anchors that the head has room for, in several ways.
2. Give each anchor to the level whose stride suits it, and add one for any size of object that is left unserved.
3. Keep the set that suits training best.
4. Fill the head up with *spare* anchors, which take no box from the working ones.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from anchorprep.arrays import Indices, Shapes
from anchorprep.boxes import best_anchors, shape_iou
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.fit import fit_bins, fit_roughly
from anchorprep.clustering.objectives import Coverage, Iou, Objective
from anchorprep.detector.config import Config, Pair
from anchorprep.detector.layouts.base import SMALLEST_ANCHOR
from anchorprep.detector.layouts.listed import at_ratios, in_groups
from anchorprep.detector.layouts.yolo import Yolo
from anchorprep.fitting.options import pairs_of, rounded
from anchorprep.scoring.sample import Sample
from anchorprep.scoring.suitability import OneAnchorEach, level_bounds
from anchorprep.scoring.verdict import OWED_IOU

_BINS = 600  # any more move the anchors by under 1%
_MOST_WORKING = 24  # beyond this, all further anchors are near-copies

# Spare anchors are chosen among these, the first that will do.
_SPARE_SIZES = (6, 3, 12, 1.5, 18)  # in strides
_SPARE_RATIOS = (1, 2, 1 / 2, 4, 1 / 4, 8, 1 / 8, 20, 1 / 20)
_LONGEST_SPARE = 2.5  # in sides of the input
_SPARES_APART = 0.5  # the most IoU that one should have with another anchor
SPARE_SHARE = 0.001  # an anchor that is the best of fewer boxes than this is spare

Groups = list[list[Pair]]  # each level's anchors, finest level first


def fit_levels(config: Config, measure: OneAnchorEach, seed: int) -> Config:
    """The best anchors for the head as it is."""
    layout, sample = Yolo(config), measure.sample
    weighted, plain = (bin_shapes(sample.shapes, weight).coarsened(_BINS) for weight in (sample.weight, None))
    options = []
    # The second way reaches rare sizes with fewer anchors. The third splits dense crowds, and so parts their boxes.
    for bins, objective in ((weighted, Iou()), (weighted, Coverage()), (plain, Iou())):
        for k in range(1, min(sum(layout.counts), len(bins), _MOST_WORKING) + 1):
            anchors = rounded(fit_roughly(bins, k, objective, seed))
            groups = in_groups(pairs_of(anchors), _counts_within(suited_levels(anchors, config), layout.counts))
            options.append(_with_every_size(groups, layout, measure))
    options.append(_level_by_level(layout, sample, seed))
    best = options[measure.best_of([_working_alone(layout, groups) for groups in options])]
    return layout.with_groups(_with_spares(best, layout.counts, layout, sample.shapes))


def _level_by_level(layout: Yolo, sample: Sample, seed: int) -> Groups:
    """Every anchor of each level at work on that level's own boxes, as suits a large and varied set."""
    box_level = suited_levels(sample.shapes, layout.config)
    return [
        fit_group(sample.shapes[:, box_level == level], room, Iou(), seed) for level, room in enumerate(layout.counts)
    ]


def fit_group(shapes: Shapes, most: int, objective: Objective, seed: int) -> list[Pair]:
    """As many anchors as these shapes can use."""
    if not shapes.size:
        return []
    bins = bin_shapes(shapes).coarsened(_BINS)
    return pairs_of(rounded(fit_roughly(bins, min(most, len(bins)), objective, seed)))


def fit_working(config: Config, k: int, measure: OneAnchorEach, seed: int) -> Config:
    """Exactly k working anchors, each on the level that suits it. A level that would have none gets a spare one."""
    layout, sample = Yolo(config), measure.sample
    anchors = rounded(fit_bins(bin_shapes(sample.shapes, sample.weight), k, Iou(), seed))
    counts = np.bincount(suited_levels(anchors, config), minlength=len(config.levels)).tolist()
    groups = in_groups(pairs_of(anchors), counts)
    return layout.with_groups(_with_spares(groups, [max(count, 1) for count in counts], layout, sample.shapes))


def suited_levels(anchors: Shapes, config: Config) -> Indices:
    levels: Indices = level_bounds(config).searchsorted(np.sqrt(anchors[0] * anchors[1]))
    return levels


def _counts_within(suited: Indices, room: Sequence[int]) -> list[int]:
    """Anchors for each level. What a level has no room for moves to the next coarser, or else to the next finer."""
    counts = np.bincount(suited, minlength=len(room)).tolist()
    upwards = [(level, level + 1) for level in range(len(room) - 1)]
    for level, neighbour in upwards + [(coarser, finer) for finer, coarser in reversed(upwards)]:
        excess = max(counts[level] - room[level], 0)
        counts[level], counts[neighbour] = counts[level] - excess, counts[neighbour] + excess
    return list(counts)


def _with_every_size(groups: Groups, layout: Yolo, measure: OneAnchorEach) -> Groups:
    """Add the median shape of each size that is too rare to have drawn an anchor, where its level has room."""
    for rows in reversed(measure.owed_groups):
        shapes = measure.sample.shapes.take(rows, axis=1)
        if best_anchors(shapes, _all_of(groups))[1].mean() < OWED_IOU:
            anchor = rounded(np.median(shapes, axis=1, keepdims=True).astype(np.float64))
            (level,) = suited_levels(anchor, layout.config)
            if len(groups[level]) < layout.counts[level]:
                groups[level] += pairs_of(anchor)
    return groups


def _working_alone(layout: Yolo, groups: Groups) -> Config:
    """For measuring. A level must have an anchor, so an empty one gets a speck that no box chooses."""
    return layout.with_groups([group or [(SMALLEST_ANCHOR, SMALLEST_ANCHOR)] for group in groups])


def _with_spares(working: Groups, counts: Sequence[int], layout: Yolo, shapes: Shapes) -> Groups:
    """Fill each level up to its count. A spare may take only the boxes that the working anchors have abandoned."""
    iou = best_anchors(shapes, _all_of(working))[1]
    served_shapes, served_iou = shapes[:, iou >= OWED_IOU / 2], iou[iou >= OWED_IOU / 2]
    groups = [list(group) for group in working]
    for group, count, level in zip(groups, counts, layout.levels):
        if len(group) == count:
            continue
        offers = np.array(list(_spare_offers(level.stride or 1, layout.config)), np.float32).T
        taken = (shape_iou(served_shapes[:, None], offers[:, :, None]) > served_iou).sum(axis=1)
        taken[taken < SPARE_SHARE / 2 * len(iou)] = 0
        while len(group) < count:
            likeness = np.maximum(best_anchors(offers, _all_of(groups))[1], _SPARES_APART)
            group += pairs_of(
                rounded(offers[:, np.lexsort((likeness, taken + (likeness == 1)))[:1]].astype(np.float64))
            )
    return [sorted(group, key=lambda pair: pair[0] * pair[1]) for group in groups]


def _spare_offers(stride: int, config: Config) -> Iterator[Pair]:
    longest = _LONGEST_SPARE * max(stride, *config.resizing.usual_input)
    for ratio, size in product(_SPARE_RATIOS, _SPARE_SIZES):
        yield from (pair for pair in at_ratios(size * stride, np.array([ratio])) if max(pair) <= longest)


def _all_of(groups: Groups) -> Shapes:
    return np.array([pair for group in groups for pair in group]).T
