"""A fit's anchors beside those that the config had. docs/ci.md describes each field."""

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations, Reading
from anchorprep.arrays import Shapes
from anchorprep.clustering.objectives import best_anchors
from anchorprep.config.model import Config, SideRatio
from anchorprep.fitting.recipe import Recipe
from anchorprep.fitting.sweep import SweepRow
from anchorprep.placement import Resize, Size
from anchorprep.scoring.figures import anchor_set, anchor_shapes, mean, mean_iou, ratio_figures


class Fitted(Reading, frozen=True, kw_only=True):
    """The result of `kmeans`. Fields that are unset do not apply, and are left out of its JSON."""

    sweep: list[SweepRow] | UnsetType = UNSET
    suggested_k: int | UnsetType = UNSET
    method: str
    objective: str
    size: Size
    resize: Resize
    anchors: list[list[float]]
    anchor_levels: list[int]
    strides: list[int | None]
    anchor_shares: list[float]
    mean_iou: float
    previous_mean_iou: float
    fitness: float | UnsetType = UNSET
    best_possible_recall: float | UnsetType = UNSET
    previous_fitness: float | UnsetType = UNSET
    previous_best_possible_recall: float | UnsetType = UNSET


def compare(annotations: Annotations, shapes: Shapes, previous: Config, fitted: Config, recipe: Recipe) -> Fitted:
    anchors, objective = anchor_shapes(fitted), recipe.objective_for(previous)
    owner, iou = best_anchors(shapes, anchors)
    result = Fitted(
        **asdict(annotations.reading()),
        **asdict(anchor_set(fitted)),
        method=recipe.method,
        objective=objective,
        anchor_shares=(np.bincount(owner, minlength=anchors.shape[1]) / len(owner)).round(6).tolist(),
        mean_iou=mean(iou),
        previous_mean_iou=mean_iou(shapes, anchor_shapes(previous)),
    )
    if objective != "ratio" and not isinstance(previous.matcher, SideRatio):
        return result
    after, before = ratio_figures(shapes, fitted), ratio_figures(shapes, previous)
    return replace(
        result,
        fitness=after.fitness,
        best_possible_recall=after.best_possible_recall,
        previous_fitness=before.fitness,
        previous_best_possible_recall=before.best_possible_recall,
    )
