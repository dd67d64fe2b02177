"""Compare each number of anchors in a range, and suggest one."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from anchorprep.annotations import Rows
from anchorprep.arrays import Mask, owners
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.kmeans import require_shapes
from anchorprep.detector.config import Config
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit, mean_iou
from anchorprep.fitting.fit import FitOptions, has_free_anchors

_HELD_OUT_SHARE = 0.2
_HELD_OUT_FIT_BINS = 1000  # enough, as the choice of images moves that score far more
_WORTHWHILE_GAIN = 0.01  # in mean IoU, for each further anchor


class SweepRow(Struct, frozen=True):
    k: int
    mean_iou: float
    held_out_iou: float | None


class Sweep(NamedTuple):
    rows: list[SweepRow]
    suggested_k: int


def usable_ks(ks: range, config: Config) -> list[int]:
    """The values of k that the config's levels can share equally."""
    if not has_free_anchors(config):
        raise InputError(f"--sweep compares free anchors, and {config.priors} has none; compare fits with -k instead")
    if not (usable := [k for k in ks if k % len(config.levels) == 0]):
        raise InputError(f"--sweep: no k in that range divides among the config's {len(config.levels)} levels")
    return usable


def sweep(config: Config, boxes: BoxesToFit, options: FitOptions, ks: range) -> Sweep:
    """Each k is fitted twice: on all boxes, and on most images, to be scored on the others."""
    shapes, bins = boxes.shapes, boxes.bins
    usable = usable_ks(ks, config)
    require_shapes(bins, usable[0])
    ks = range(ks.start, min(ks.stop, len(bins) + 1))
    is_held = _held_out(boxes.placed.rows, options.seed)
    most, held = bin_shapes(shapes.compress(~is_held, axis=1)), shapes.compress(is_held, axis=1)
    most = most.coarsened(_HELD_OUT_FIT_BINS)

    fit, tested = partial(options.free_anchors, config), [k for k in ks if is_held.any() and k <= len(most)]
    tasks = [partial(fit, bins, k) for k in ks] + [partial(fit, most, k) for k in tested]
    fits = boxes.workers.run(tasks, len(tasks), "fitting")
    on_all = {k: mean_iou(shapes, anchors) for k, anchors in zip(ks, fits)}
    held_out_iou = {k: mean_iou(held, anchors) for k, anchors in zip(tested, fits)}
    table = [SweepRow(k, score, held_out_iou.get(k)) for k, score in on_all.items()]
    return Sweep(table, _suggestion([row for row in table if row.k in usable]))


def _held_out(rows: Rows, seed: int) -> Mask:
    """Of the boxes that are not ignored, those in a random share of the images."""
    image = owners(rows.box_count)[~rows.box_ignored]
    with_boxes = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(image)))
    return np.isin(image, with_boxes[: int(len(with_boxes) * _HELD_OUT_SHARE)], kind="table")


def _suggestion(rows: list[SweepRow]) -> int:
    """The k after which further anchors no longer earn their keep, on held-out images where there are any."""
    held_out = {row.k: row.held_out_iou for row in rows if row.held_out_iou is not None}
    scores = held_out if len(held_out) == len(rows) else {row.k: row.mean_iou for row in rows}
    return max(scores, key=lambda k: scores[k] - _WORTHWHILE_GAIN * k)
