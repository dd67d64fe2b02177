"""A config's figures beside what a refit would give: the result of `check`."""

from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations
from anchorprep.arrays import Shapes
from anchorprep.clustering.bins import bin_shapes
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.fitting.recipe import Recipe
from anchorprep.fitting.refit import refit
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.assignment import Outcome, outcome_of
from anchorprep.scoring.figures import Figures, anchor_shapes, figures, mean_iou, ratio_figures
from anchorprep.scoring.gates import Gates


class Refit(Struct, frozen=True, kw_only=True):
    anchors: list[list[float]]
    objective: str
    mean_iou: float
    fitness: float | UnsetType = UNSET
    best_possible_recall: float | UnsetType = UNSET
    gain: float


class Score(Figures, frozen=True, kw_only=True):
    """docs/ci.md describes each field."""

    refit: Refit | None
    no_refit_reason: str | UnsetType = UNSET
    failed: list[str]


class Review(NamedTuple):
    """A score, and the values for each box that a report draws on."""

    score: Score
    shapes: Shapes
    outcome: Outcome


def review(
    annotations: Annotations, config: Config, rescue_iou: float | None, gates: Gates, workers: Workers
) -> Review:
    placed = annotations.placed(config.resizing)
    outcome, shapes = outcome_of(placed, config, rescue_iou, workers), placed.shapes()
    found = figures(annotations, config, shapes, outcome)
    score = Score(**asdict(found), refit=None, failed=gates.failures(found))
    try:
        score = replace(score, refit=_refit(config, shapes, found))
    except InputError as error:
        score = replace(score, no_refit_reason=str(error).partition(";")[0])
    return Review(score, shapes, outcome)


def _refit(config: Config, shapes: Shapes, found: Figures) -> Refit:
    """What `kmeans` would give with the same config."""
    recipe = Recipe()
    fitted = refit(config, bin_shapes(shapes), len(found.anchors), recipe)
    anchors, objective = anchor_shapes(fitted), recipe.objective_for(config)
    iou = mean_iou(shapes, anchors)
    result = Refit(anchors=anchors.T.tolist(), objective=objective, mean_iou=iou, gain=round(iou - found.mean_iou, 7))
    if objective != "ratio":
        return result
    fitness, recall = ratio_figures(shapes, fitted)
    return replace(result, fitness=fitness, best_possible_recall=recall, gain=round(fitness - found.fitness, 7))
