"""`anchorprep.fit` and `anchorprep.score`: what `kmeans` and `check` do, on annotations that are already read."""

from anchorprep.annotations import Annotations
from anchorprep.arguments import fraction, whole_number
from anchorprep.clustering.bins import bin_shapes
from anchorprep.config.model import Config
from anchorprep.detector import ConfigLike, load_config, with_sources
from anchorprep.errors import InputError
from anchorprep.fitting.recipe import Recipe
from anchorprep.fitting.refit import refit
from anchorprep.fitting.review import Score, review
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.gates import Gates
from anchorprep.targets.encoder import RESCUE_IOU
from anchorprep.targets.layouts.table import layout_of


def fit(
    annotations: Annotations, config: ConfigLike, *, k: int | None = None, objective: str | None = None, seed: int = 0
) -> Config:
    """The config with anchors for these boxes, and with their classes, as `kmeans -o` writes it."""
    loaded = _config_for(annotations, config)
    k = sum(layout_of(loaded).counts) if k is None else whole_number(k, "k", 1)
    bins = bin_shapes(annotations.placed(loaded.resizing).shapes())
    return refit(loaded, bins, k, Recipe(objective=objective, seed=seed))


def score(
    annotations: Annotations, config: ConfigLike, *, rescue: bool = True, rescue_iou: float = RESCUE_IOU
) -> Score:
    """How the config suits these boxes. The fields are the keys of `check --json`."""
    floor = fraction(rescue_iou, "rescue_iou") if rescue else None
    return review(annotations, _config_for(annotations, config), floor, Gates(), Workers()).score


def _config_for(annotations: Annotations, config: ConfigLike) -> Config:
    if not isinstance(annotations, Annotations):
        raise InputError(f"expected the Annotations that `anchorprep.read` gives, not {type(annotations)}")
    return with_sources(load_config(config), annotations)
