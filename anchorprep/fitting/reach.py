"""Anchors for YOLOv5, whose matcher gives a box a dozen targets once any anchor is within reach.

Closer anchors train it no better, so this moves only those of the levels whose own boxes are out of reach.
"""

import numpy as np

from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config
from anchorprep.detector.layouts.table import anchor_shapes
from anchorprep.detector.layouts.yolo import Yolo
from anchorprep.fitting.levels import fit_group, suited_levels
from anchorprep.scoring.figures import ratio_objective
from anchorprep.scoring.sample import Sample
from anchorprep.scoring.verdict import FEW_LOST


def fit_reach(config: Config, sample: Sample, seed: int) -> Config:
    layout, objective = Yolo(config), ratio_objective(config)
    is_unmatched = best_anchors(sample.shapes, anchor_shapes(config), objective.similarity)[1] == 0
    box_level = suited_levels(sample.shapes, config)
    groups = [list(layout.anchors_of(level)) for level in config.levels]
    for level, group in enumerate(groups):
        is_here = box_level == level
        if np.mean(is_here & is_unmatched) > FEW_LOST / len(groups):
            fitted = fit_group(sample.shapes[:, is_here], len(group), objective, seed)
            groups[level] = sorted(fitted + group[len(fitted) :], key=lambda pair: pair[0] * pair[1])
    return layout.with_groups(groups)
