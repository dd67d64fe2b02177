"""A fit's anchors beside those that the config had. docs/ci.md describes each field."""

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations, Reading
from anchorprep.arrays import Floats
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import BestShape, Config, SideRatio
from anchorprep.detector.layouts.table import anchor_shapes
from anchorprep.detector.placement import Resize, Size
from anchorprep.fitting.levels import SPARE_SHARE
from anchorprep.fitting.refit import Fit, Fitter
from anchorprep.fitting.sweep import SweepRow
from anchorprep.scoring.figures import mean_iou, ratio_figures
from anchorprep.targets.summary import anchor_set, mean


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
    spare: list[bool]
    suitability: float
    previous_suitability: float
    kept: bool
    kept_reason: str | None


def compare(annotations: Annotations, fitter: Fitter, fit: Fit) -> Fitted:
    shapes, previous, fitted, options = fitter.shapes, fitter.config, fit.config, fitter.options
    anchors, objective = anchor_shapes(fitted), options.objective_name
    owner, iou = best_anchors(shapes, anchors)
    shares = np.bincount(owner, minlength=anchors.shape[1]) / len(owner)
    result = Fitted(
        **asdict(annotations.reading()),
        **asdict(anchor_set(fitted)),
        method=options.method,
        objective=objective,
        anchor_shares=shares.round(6).tolist(),
        mean_iou=mean(iou),
        previous_mean_iou=mean(iou) if fit.kept else mean_iou(shapes, anchor_shapes(previous)),
        spare=_spare(fitted, shares),
        suitability=round(fit.suitability, 6),
        previous_suitability=round(fit.previous_suitability, 6),
        kept=fit.kept,
        kept_reason=fit.kept_reason,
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


def _spare(config: Config, shares: Floats) -> list[bool]:
    """Only where a box learns from its best anchor alone does an anchor without boxes of its own stand idle."""
    return [isinstance(config.matcher, BestShape) and share < SPARE_SHARE for share in shares.tolist()]
