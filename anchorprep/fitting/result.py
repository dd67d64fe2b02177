"""A fit's anchors beside those that the config had. docs/ci.md describes each field."""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations, Reading
from anchorprep.boxes import best_anchors
from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts import anchor_shapes
from anchorprep.detector.placement import Resize, Size
from anchorprep.fitting.boxes import BoxesToFit, ratio_figures
from anchorprep.fitting.fit import FitOptions
from anchorprep.fitting.strategy import Fit
from anchorprep.fitting.sweep import SweepRow
from anchorprep.fitting.yolo import pairs_of
from anchorprep.targets.outcome import anchor_set, mean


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
    sizes: list[list[float]] | UnsetType = UNSET
    ratios: list[list[float]] | UnsetType = UNSET
    anchor_shares: list[float]
    mean_iou: float
    previous_mean_iou: float
    placed_iou: float | UnsetType = UNSET
    matched: float | UnsetType = UNSET
    fitness: float | UnsetType = UNSET
    best_possible_recall: float | UnsetType = UNSET
    previous_fitness: float | UnsetType = UNSET
    previous_best_possible_recall: float | UnsetType = UNSET
    spare: list[bool]
    kept: bool
    kept_reason: str | None
    refit_reason: str | None
    trainer: str | None = None  # if the config is a model file
    next_steps: Sequence[str] = ()


def compare(annotations: Annotations, boxes: BoxesToFit, previous: Config, options: FitOptions, fit: Fit) -> Fitted:
    shapes, fitted = boxes.shapes, fit.config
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
        previous_mean_iou=boxes.mean_iou(previous),
        spare=_spare(fit),
        kept=fit.kept,
        kept_reason=fit.reason if fit.kept else None,
        refit_reason=None if fit.kept else fit.reason,
    )
    if (levels := fitted.levels)[0].sizes:
        sizes, ratios = [list(level.sizes) for level in levels], [list(level.ratios) for level in levels]
        result = replace(result, sizes=sizes, ratios=ratios)
    if not fitted.matches_by_shape:
        placed_iou, matched = boxes.on_the_grid(fitted)
        result = replace(result, placed_iou=placed_iou, matched=matched)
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


def _spare(fit: Fit) -> list[bool]:
    anchors = pairs_of(anchor_shapes(fit.config))
    return [fit.working is not None and anchor not in fit.working for anchor in anchors]
