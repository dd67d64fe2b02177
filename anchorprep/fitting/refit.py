"""The entry point of every fit: propose anchors for a detector, and take them only if they are clearly better."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from anchorprep.clustering.kmeans import fit_bins, require_shapes
from anchorprep.clustering.objectives import Iou
from anchorprep.detector.config import Config, Pair, SideRatio
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.rules import validate
from anchorprep.fitting.boxes_to_fit import BoxesToFit
from anchorprep.fitting.by_shape import fit_by_shape
from anchorprep.fitting.comparison import class_loss, gains, matches_nearly_all
from anchorprep.fitting.constants import MARGIN, NEAR_COPY_IOU
from anchorprep.fitting.forms import room_for
from anchorprep.fitting.levels import fit_levels, with_spares, within
from anchorprep.fitting.options import FitOptions
from anchorprep.fitting.side_ratio import matching_every_class
from anchorprep.fitting.sizes_ratios import fit_sizes_and_ratios, placed_iou_measure

_MOST_IOU_OF_DISTINCT = 0.9  # beyond this, two anchors are one shape


class Proposal(NamedTuple):
    config: Config
    working: Sequence[Pair] | None = None  # the anchors that are not spare; None if all work


class Fit(NamedTuple):
    config: Config  # with the new anchors, or with the given ones if they are kept
    kept: bool
    reason: str | None = None  # why they are kept or changed, unless the fit was asked for outright
    gain: float = 0  # in the figure that judged it
    working: Sequence[Pair] | None = None


def fit_config(
    config: Config, boxes: BoxesToFit, options: FitOptions, k: int | None = None, has_anchors: bool = True
) -> Fit:
    """Given a k, another objective, or no anchors to keep, this fits whatever the gain."""
    options.require_usable(config, k)
    count = k or sum(layout_of(config).counts)
    if options.objective_name != "training":
        found = validate(fit_by_shape(config, boxes.bins, count, options))
        return Fit(config, kept=True) if found == config else Fit(replace(found, fitted=True), kept=False)

    if k and len(config.levels) == 1 and config.matches_by_shape:
        require_shapes(boxes.bins, k)
    fit = _refit(config, boxes) if has_anchors and not k else _fit_outright(config, boxes, count, options.seed)
    # A fit by levels starts from the given anchors, so it goes on until `check` would accept the result.
    while not fit.kept and _is_by_levels(config) and not (again := _refit(fit.config, boxes)).kept:
        fit = fit._replace(config=again.config, working=again.working)
    return fit


def _refit(config: Config, boxes: BoxesToFit) -> Fit:
    """It takes no seed, so that `check` and every run of `kmeans` agree."""
    if matches_nearly_all(config, boxes):
        return Fit(config, True, "nearly all boxes meet the matcher's threshold")
    reason = ""
    for found, working in _proposals(config, boxes, sum(layout_of(config).counts), seed=0):
        gain, *others = gains(config, found, boxes)
        if gain.points < MARGIN:
            margin = f"a refit would take {gain}, short of the margin of {100 * MARGIN:g} points"
            return Fit(config, True, reason or margin)
        if (loss := class_loss(config, found, boxes)) is None:
            changes = ", and ".join(map(str, [gain, *others]))
            return Fit(replace(found, fitted=True), False, f"a refit takes {changes}", gain.points, working)
        reason = f"a refit would take {gain}, but {loss}"
    return Fit(config, True, reason)


def _fit_outright(config: Config, boxes: BoxesToFit, k: int, seed: int) -> Fit:
    proposals = list(_proposals(config, boxes, k, seed))
    harmless = (each for each in proposals if len(proposals) == 1 or not class_loss(config, each.config, boxes))
    found, working = next(harmless, proposals[0])
    return Fit(replace(found, fitted=True), kept=False, working=working)


def _proposals(config: Config, boxes: BoxesToFit, k: int, seed: int) -> Iterator[Proposal]:
    """Any after the first is for when the first costs a class its recall."""
    if not config.matches_by_shape:
        yield Proposal(validate(fit_sizes_and_ratios(config, k, placed_iou_measure(config, boxes.sample))))
    elif isinstance(config.matcher, SideRatio):
        clustered = _by_kmeans(config, boxes, k, seed, NEAR_COPY_IOU).config
        for start in [clustered, config] if k == sum(layout_of(config).counts) else [clustered]:
            yield Proposal(matching_every_class(start, boxes.shapes, boxes.classes, seed))
    else:
        yield _by_kmeans(config, boxes, k, seed, NEAR_COPY_IOU)
        if _is_by_levels(config):  # near-copies give boxes in one cell a slot each
            yield _by_kmeans(config, boxes, k, seed, _MOST_IOU_OF_DISTINCT)


def _by_kmeans(config: Config, boxes: BoxesToFit, k: int, seed: int, most_iou: float) -> Proposal:
    room = room_for(config, k)
    if len(room) > 1:
        working = fit_levels(config, boxes.sample.shapes, room, seed, most_iou)
    else:
        working = [within(fit_bins(boxes.bins, min(k, len(boxes.bins)), Iou(), seed), boxes.shapes)]
    return Proposal(validate(with_spares(config, working, room)), [pair for group in working for pair in group])


def _is_by_levels(config: Config) -> bool:
    return config.matches_by_shape and (len(config.levels) > 1 or isinstance(config.matcher, SideRatio))
