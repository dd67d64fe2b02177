"""`--objective iou` and `ratio`, and `--method`: the optimum of a measure of shapes, whatever the grids."""

from anchorprep.boxes import best_anchors
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import require_shapes
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import RetinaNet, Yolo, anchor_shapes, in_groups, layout_of
from anchorprep.fitting.forms import form_of, level_factors, room_for
from anchorprep.fitting.options import FitOptions, pairs_of
from anchorprep.fitting.pyramid import fit_pyramid
from anchorprep.fitting.sizes_ratios import fit_sizes_and_ratios

_BINS = 2000


def fit_by_shape(config: Config, bins: Bins, k: int, options: FitOptions) -> Config:
    layout, objective = layout_of(config), options.shape_objective(config)
    if isinstance(layout, Yolo):
        return layout.with_groups(in_groups(pairs_of(options.free_anchors(config, bins, k)), room_for(config, k)))
    if isinstance(layout, RetinaNet):
        form = form_of(config, k)
        sizes, ratios = len(form.sizes), len(form.ratios)
        require_shapes(bins, sizes * ratios)
        return form.build(*fit_pyramid(bins, level_factors(config), sizes, ratios, objective, options.seed))

    coarse = bins.coarsened(_BINS)

    def mean_similarity(tried: Config) -> float:
        return float(best_anchors(coarse.shapes, anchor_shapes(tried), objective.similarity)[1] @ coarse.share)

    return fit_sizes_and_ratios(config, k, mean_similarity)
