"""Fit a config's anchors in the form that its detector uses, and score them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import Summary
from anchorprep.arrays import Array
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.fit import by_area, fit_bins, require_shapes
from anchorprep.clustering.objectives import OBJECTIVES, best_anchors, ratio_fitness
from anchorprep.config.anchors import require_divisible, with_anchors
from anchorprep.config.model import Config, SideRatio
from anchorprep.config.rules import SMALLEST_ANCHOR, validate
from anchorprep.errors import InputError
from anchorprep.targets.priors import Priors


class Recipe(Struct, frozen=True):
    method: str = "best"  # or one of the baselines
    objective: str | None = None  # None: what the config's matcher goes by
    seed: int = 0

    def objective_for(self, config: Config) -> str:
        by_ratio = isinstance(config.matcher, SideRatio) and self.method == "best"
        return self.objective or ("ratio" if by_ratio else "iou")

    def fitter(self, config: Config) -> Callable[[Bins, int], Array]:
        """Bins and k → (2, k) free anchors."""
        if self.method == "best":
            return partial(fit_bins, objective=OBJECTIVES[self.objective_for(config)], seed=self.seed)
        from anchorprep.clustering.baselines import BASELINES

        return partial(BASELINES[self.method], seed=self.seed)


def require_fittable(config: Config, k: int, recipe: Recipe) -> None:
    if config.priors not in ("yolo", "retinanet"):
        raise InputError(
            f"{config.priors} anchors cannot be refitted: they follow from the detector's grids; score them with "
            "`anchorprep check`, or fit a YOLO or retinanet config"
        )
    if recipe.method != "best" and (config.priors != "yolo" or recipe.objective == "ratio"):
        raise InputError(f"--method {recipe.method} fits free anchors by its own distance; leave it out here")
    if not 1 <= k <= limits.ANCHORS:
        raise InputError(f"k must be from 1 to the limit of {limits.ANCHORS}, not {k}")
    levels, ratios = len(config.levels), len(config.levels[0].ratios)
    require_divisible(k, levels * (ratios or 1), f"{levels} levels" + f" × {ratios} ratios" * bool(ratios))


def refit(config: Config, bins: Bins, k: int, recipe: Recipe) -> Config:
    require_fittable(config, k, recipe)
    if config.priors == "yolo":
        return with_fitted(config, recipe.fitter(config)(bins, k))
    from anchorprep.clustering.pyramid import fit_pyramid

    strides, ratio_count = np.array([level.stride for level in config.levels]), len(config.levels[0].ratios)
    size_count, factors = k // len(strides) // ratio_count, strides / strides[0]
    require_shapes(bins, size_count * ratio_count)
    objective = OBJECTIVES[recipe.objective_for(config)]
    sizes, ratios = fit_pyramid(bins, factors, size_count, ratio_count, objective, recipe.seed)
    ratios = ratios.clip(0.01, 100).round(3)
    sizes = np.maximum(sizes, 2 * np.sqrt(max(ratios.max(), 1 / ratios.min())))  # half-sides are rounded
    levels = tuple(
        replace(level, sizes=tuple((sizes * factor).round(2).tolist()), ratios=tuple(ratios.tolist()))
        for level, factor in zip(config.levels, factors)
    )
    return validate(replace(config, levels=levels, fitted=True))


def rounded(anchors: Array) -> Array:
    return by_area(np.maximum(anchors.round(2), SMALLEST_ANCHOR))


def with_fitted(config: Config, anchors: Array) -> Config:
    return replace(with_anchors(config, [(w, h) for w, h in rounded(anchors).T.tolist()]), fitted=True)


def anchor_summary(config: Config) -> Summary:
    priors = Priors(config)
    return {
        "size": list(config.size),
        "resize": config.resize,
        "anchors": priors.shapes.T.round(6).tolist(),
        "anchor_levels": priors.level.tolist(),
        "strides": [level.stride for level in config.levels],
    }


def mean(values: Array) -> float:
    return round(float(values.mean(dtype=np.float64)), 7)


def mean_iou(shapes: Array, anchors: Array) -> float:
    return mean(best_anchors(shapes, anchors)[1])


def ratio_scores(shapes: Array, anchors: Array) -> Summary:
    """The two figures by which YOLOv5 judges anchors."""
    fitness = best_anchors(shapes, anchors, ratio_fitness)[1]
    return {"fitness": mean(fitness), "best_possible_recall": mean(fitness > 0)}
