"""The two recipes in Table 1 of the YOLOv2 paper, for comparison. Both give (2, k) anchors by area."""

import numpy as np

from anchorprep.arrays import Shapes
from anchorprep.boxes import best_anchors
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.fit import by_area, require_shapes
from anchorprep.clustering.objectives import Iou
from anchorprep.clustering.search import seed_anchors

_MOST_ROUNDS = 300  # mean updates under an IoU distance need not converge


def iou_means(bins: Bins, k: int, seed: int) -> Shapes:
    """Textbook k-means with the distance 1 − IoU: assign each box, move each anchor to its boxes' mean."""
    require_shapes(bins, k)
    shapes = bins.shapes
    anchors = shapes[:, seed_anchors(bins, Iou(), k, 1, np.random.default_rng(seed))[0]]
    for _ in range(_MOST_ROUNDS):
        owner, iou = best_anchors(shapes, anchors)
        weight = np.bincount(owner, bins.weight, k)
        if not weight.all():
            anchors[:, weight.argmin()] = shapes[:, iou.argmin()]
            continue
        previous, anchors = anchors, np.stack([np.bincount(owner, side * bins.weight, k) for side in shapes]) / weight
        if np.array_equal(previous, anchors):
            break
    return by_area(anchors)


def euclidean_means(bins: Bins, k: int, seed: int) -> Shapes:
    from sklearn.cluster import KMeans

    require_shapes(bins, k)
    points = bins.shapes.T
    return by_area(KMeans(k, n_init=10, random_state=seed).fit(points, sample_weight=bins.weight).cluster_centers_.T)


BASELINES = {"iou-mean": iou_means, "euclidean": euclidean_means}
