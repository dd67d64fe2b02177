"""Fit a config's anchors in the form that its detector takes."""

from msgspec.structs import replace

from anchorprep.arrays import Shapes
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.fit import require_shapes
from anchorprep.config.model import Config
from anchorprep.fitting.recipe import Recipe
from anchorprep.targets.layouts.listed import in_groups
from anchorprep.targets.layouts.retinanet import RetinaNet
from anchorprep.targets.layouts.table import layout_of
from anchorprep.targets.layouts.yolo import Yolo
from anchorprep.targets.rules import validate


def refit(config: Config, bins: Bins, k: int, recipe: Recipe) -> Config:
    recipe.require_usable(config, k)
    layout = layout_of(config)
    if not isinstance(layout, RetinaNet):
        return with_fitted(config, recipe.free_anchors(config, bins, k))
    from anchorprep.clustering.pyramid import fit_pyramid

    sizes, ratios = layout.size_count(k), layout.ratio_count
    require_shapes(bins, sizes * ratios)
    pyramid = fit_pyramid(bins, layout.level_factors, sizes, ratios, recipe.shape_objective(config), recipe.seed)
    return validate(replace(layout.with_pyramid(*pyramid), fitted=True))


def with_fitted(config: Config, anchors: Shapes) -> Config:
    """Deal anchors, given by area, to the levels in equal groups."""
    levels, pairs = len(config.levels), [(width, height) for width, height in anchors.T.tolist()]
    return validate(replace(Yolo(config).with_groups(in_groups(pairs, [len(pairs) // levels] * levels)), fitted=True))
