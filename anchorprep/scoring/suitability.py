"""How well a config's anchors suit training: the objective of the default fit, and the ground of `check`'s verdict.

Each kind of matcher has its own measure, since each learns from anchors in its own way. docs/anchors.md gives the
reasons, and docs/training.md the trained AP behind them.
"""

from abc import ABC, abstractmethod

import numpy as np

from anchorprep.arrays import Floats, Indices, Shapes
from anchorprep.boxes import best_anchors, iou_of, shape_iou
from anchorprep.detector.config import BestShape, Config, SideRatio
from anchorprep.detector.layouts.table import anchor_shapes, layout_of
from anchorprep.scoring.ceiling import found_boxes
from anchorprep.scoring.figures import ratio_objective
from anchorprep.scoring.sample import Sample
from anchorprep.scoring.verdict import FEW_LOST, OWED_IOU
from anchorprep.targets.assigner import assigner_for

_LARGEST_IN_STRIDES = 10  # a YOLO level suits objects up to this size; larger ones are learnt better on the next


def level_bounds(config: Config) -> Floats:
    """(L − 1,) the sizes at which objects pass from one YOLO level to the next."""
    return _LARGEST_IN_STRIDES * np.array(config.strides[:-1], np.float64)


class Suitability(ABC):
    """A measure for configs that differ from the first in their anchors alone. It is at most 1."""

    worthwhile_gain: float  # a smaller gain has not shown in trained AP

    def __init__(self, config: Config, sample: Sample) -> None:
        self.sample = sample

    @abstractmethod
    def __call__(self, config: Config) -> float: ...


class OneAnchorEach(Suitability):
    """YOLOv2 to v4: the mean shape IoU, less five things that cost AP.

    - An anchor on a level whose stride does not suit its size.
    - Near-copies. They split one kind of object between outputs, which then all stay unsure.
    - An anchor with few boxes to learn from.
    - Boxes that lose their slot to another box. Here near-copies help, as they part such boxes.
    - A size of object that no anchor serves.
    """

    worthwhile_gain = 0.04
    NEAR_COPY = 0.25  # the IoU of anchors an octave apart; an anchor is charged for any more with its neighbour
    AMPLE_BOXES = 20_000  # near-copies were seen to harm sets far smaller than this; on COCO they are the custom
    RIVAL_SHARE = 0.01  # an anchor with fewer of the boxes confuses nobody
    HALF_LEARNT_BOXES = 20  # an anchor with only this many examples is worth half
    HALVING_LOST_SHARE = 0.03  # a contested slot spoils both boxes in training, and finds only one of them ever after
    SMALLEST_OWED_IN_STRIDES = 2  # under this, the grid limits a box more than its anchor does

    def __init__(self, config: Config, sample: Sample) -> None:
        super().__init__(config, sample)
        self._bounds = level_bounds(config)
        smallest = self.SMALLEST_OWED_IN_STRIDES * (config.strides[0] or 1)
        self.owed_groups = [rows for rows in sample.size_groups if sample.sizes[rows].mean() >= smallest]
        trains_neighbours = isinstance(config.matcher, BestShape) and (config.matcher.also_above or 1) < 1  # as YOLOv4
        self._crowding_cost = 0 if trains_neighbours else 1 / (1 + (sample.all_boxes / self.AMPLE_BOXES) ** 2)
        self.worthwhile_gain *= self._after_contests(config)  # which shrink every difference alike

    def __call__(self, config: Config) -> float:
        return self._before_contests(config) * self._after_contests(config)

    def best_of(self, configs: list[Config]) -> int:
        """The position of the most suitable. Contests are costly to count and never help, so most need not be."""
        bounds = np.array([self._before_contests(config) for config in configs])
        best, highest = int(bounds.argmax()), 0.0
        for position in np.argsort(-bounds, kind="stable").tolist():
            if (
                bounds[position] > highest
                and (score := bounds[position] * self._after_contests(configs[position])) > highest
            ):
                best, highest = position, score
        return best

    def _before_contests(self, config: Config) -> float:
        sample, anchors = self.sample, anchor_shapes(config)
        owner, iou = best_anchors(sample.shapes, anchors)
        level = np.arange(len(config.levels)).repeat(layout_of(config).counts)
        share = np.bincount(owner, minlength=len(level)) / len(owner)
        examples = share * sample.all_boxes
        worth = self._level_fit(anchors, level) * examples / (examples + self.HALF_LEARNT_BOXES)
        value = iou * worth[owner] - self._crowding_cost * self._crowding(anchors, share)[owner]
        neglect = sum(max(OWED_IOU - iou[rows].mean(dtype=np.float64), 0) for rows in self.owed_groups)
        return float(value @ sample.weight - neglect)

    def _after_contests(self, config: Config) -> float:
        """The factor that is left once boxes have been lost: 1 if next to none are."""
        lost_share = 1 - float(found_boxes(self.sample.assigned(config)).mean())
        return 1 / (1 + max(lost_share - FEW_LOST / 2, 0) / self.HALVING_LOST_SHARE)

    def _level_fit(self, anchors: Shapes, level: Indices) -> Floats:
        """(K,) 1 for an anchor within its level's sizes; ½ for one that is half or twice what it should be."""
        size = np.sqrt(anchors[0] * anchors[1])
        suited = size.clip(np.append(0, self._bounds)[level], np.append(self._bounds, np.inf)[level])
        fit: Floats = np.minimum(size / suited, suited / size)
        return fit

    def _crowding(self, anchors: Shapes, share: Floats) -> Floats:
        """(K,) how far each anchor's IoU with its nearest rival is above NEAR_COPY."""
        between = shape_iou(anchors[:, :, None], anchors[:, None]) * (share >= self.RIVAL_SHARE)
        np.fill_diagonal(between, 0)
        crowding: Floats = np.maximum(between.max(axis=1) - self.NEAR_COPY, 0)
        return crowding


class WithinReach(Suitability):
    """YOLOv5: the share of boxes that some anchor matches. Those get a dozen targets, whatever the exact anchors."""

    worthwhile_gain = 0.02

    def __call__(self, config: Config) -> float:
        fitness = best_anchors(self.sample.shapes, anchor_shapes(config), ratio_objective(config).similarity)[1]
        return float((fitness > 0).mean())


class OnTheGrid(Suitability):
    """Matchers that work on the grid: how well a box overlaps its few best slots, where those really lie.

    A slot's value is 1 − (1 − IoU)², so that helping a badly served box counts for more than polishing a good match.
    A size of object must keep the IoU that stock anchors give it, up to OWED.
    """

    worthwhile_gain = 0.09
    BEST_SLOTS = 4  # one alone would reward anchors that give a box a single target
    OWED = 0.5  # the usual threshold of a match
    NEGLECT_COST = 3  # more than the other sizes could gain by it
    BOXES, BOXES_OF_EACH_SIZE = 512, 12

    def __init__(self, config: Config, sample: Sample) -> None:
        super().__init__(config, sample)
        by_size = np.argsort(sample.sizes, kind="stable")
        quantiles = (np.arange(self.BOXES) + 0.5) / self.BOXES
        typical = by_size[sample.weight[by_size].cumsum().searchsorted(quantiles)]
        spread = np.linspace(0, 1, self.BOXES_OF_EACH_SIZE, endpoint=False)
        rows = np.concatenate([typical, *(group[(spread * len(group)).astype(int)] for group in sample.size_groups)])
        self._sides = sample.shapes.take(rows, axis=1)
        self._distance = _distances_to_cells(config, sample, rows)

        layout = layout_of(config)
        sizes, ratios = layout.ladders(config.resizing.usual_input, sum(layout.counts))
        stock_iou = self._best_ious(layout.with_ladders(sizes.rungs, ratios.rungs))
        self._owed = np.minimum(self._by_size(stock_iou), self.OWED)

    def __call__(self, config: Config) -> float:
        iou = self._best_ious(config)
        value = 1 - (1 - iou[: self.BOXES]) ** 2
        neglect = np.maximum(self._owed - self._by_size(iou), 0).sum()
        return float(value.mean(dtype=np.float64) - self.NEGLECT_COST * neglect)

    def _best_ious(self, config: Config) -> Floats:
        """(n, BEST_SLOTS) ascending, among the four cells round each box on each level."""
        layout = layout_of(config)
        anchor = layout.shapes(config.resizing.usual_input).astype(np.float32)[:, None, :, None]  # (2, 1, K, 1)
        box, distance = self._sides[:, None, None], self._distance.repeat(layout.counts, axis=2)
        across, down = np.minimum(np.minimum(box, anchor), (box + anchor) / 2 - distance).clip(min=0)  # (2, K, n)
        iou = iou_of(across[:, None] * down, box[0] * box[1], anchor[0] * anchor[1])
        by_box = np.ascontiguousarray(iou.reshape(-1, iou.shape[-1]).T)
        by_box.sort(axis=1)
        return by_box[:, -self.BEST_SLOTS :]

    def _by_size(self, iou: Floats) -> Floats:
        """Each size's mean best IoU."""
        means: Floats = iou[self.BOXES :, -1].reshape(-1, self.BOXES_OF_EACH_SIZE).mean(axis=1)
        return means


def _distances_to_cells(config: Config, sample: Sample, rows: Indices) -> Floats:
    """(2 axes, 2 cells, L, n) pixels from each box's centre to the cell centres on either side; inf off the grid."""
    priors = assigner_for(config, sample.inputs.distinct).priors
    plane = priors.first_plane(sample.inputs.of_image[sample.image[rows]]) + priors.first_shape[:, None]  # (L, n)
    origin, step = (values[:, plane] * priors.unit[:, None, None] for values in (priors.origin, priors.step))
    centre = (sample.corners[:2, None, rows] + sample.corners[2:, None, rows]) / 2
    position, cells = (centre - origin) / step, priors.cells[:, plane]
    before = np.floor(position).clip(0, np.maximum(cells - 2, 0))
    distances = [np.where(cell < cells, np.abs(position - cell) * step, np.inf) for cell in (before, before + 1)]
    return np.stack(distances, axis=1).astype(np.float32)


def suitability_for(config: Config, sample: Sample) -> Suitability:
    if not config.matches_by_shape:
        return OnTheGrid(config, sample)
    return WithinReach(config, sample) if isinstance(config.matcher, SideRatio) else OneAnchorEach(config, sample)
