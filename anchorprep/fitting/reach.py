"""Anchors for YOLOv5, whose matcher gives a box a dozen targets once any anchor is within reach.

Closer anchors train it no better, so this moves only those of the levels whose own boxes are out of reach.
"""

import numpy as np

from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.fit import fit_roughly
from anchorprep.clustering.objectives import best_anchors
from anchorprep.config.model import Config
from anchorprep.fitting.levels import ROUGH_FIT_BINS, suited_levels
from anchorprep.fitting.recipe import pairs_of, rounded
from anchorprep.scoring.figures import anchor_shapes, ratio_objective
from anchorprep.scoring.sample import Sample
from anchorprep.scoring.verdict import FEW_LOST
from anchorprep.targets.layouts.yolo import Yolo


def fit_reach(config: Config, sample: Sample, seed: int) -> Config:
    layout, objective = Yolo(config), ratio_objective(config)
    is_unmatched = best_anchors(sample.shapes, anchor_shapes(config), objective.similarity)[1] == 0
    box_level = suited_levels(sample.shapes, config)
    groups = [list(layout.anchors_of(level)) for level in config.levels]
    for level, group in enumerate(groups):
        is_here = box_level == level
        if np.mean(is_here & is_unmatched) > FEW_LOST / len(groups):
            bins = bin_shapes(sample.shapes[:, is_here]).coarsened(ROUGH_FIT_BINS)
            k = min(len(group), len(bins))
            fitted = pairs_of(rounded(fit_roughly(bins, k, objective, seed)))
            groups[level] = sorted(fitted + group[k:], key=lambda pair: pair[0] * pair[1])
    return layout.with_groups(groups)
