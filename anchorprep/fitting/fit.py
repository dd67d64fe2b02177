"""The entry point of every fit: propose anchors for a detector, and take them only if they are clearly better."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.arguments import require_choice, whole_number
from anchorprep.arrays import Shapes
from anchorprep.boxes import best_anchors
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import BASELINES, fit_bins, require_shapes
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, Pair, SideRatio
from anchorprep.detector.layouts import RetinaNet, Yolo, anchor_shapes, in_groups, layout_of
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit, ratio_objective
from anchorprep.fitting.forms import form_of, level_factors, require_fittable
from anchorprep.fitting.sizes_ratios import fit_pyramid, fit_sizes_and_ratios, placed_iou_measure
from anchorprep.fitting.yolo import (
    MATCHED_OVERALL,
    NEAR_COPY_IOU,
    Matched,
    fit_levels,
    matching_every_class,
    pairs_of,
    room_for,
    rounded,
    with_spares,
    within,
)

# A refit must add this much to the figure that judges it. Smaller gains were lost among the seeds in training.
MARGIN = 0.05
# The most recall that any class may lose in a refit
MOST_CLASS_LOSS = 0.02

METHODS = ("best", "iou-mean", "euclidean")
OBJECTIVES = ("training", "iou", "ratio")

_MOST_IOU_OF_DISTINCT = 0.9  # beyond this, two anchors are one shape

_SHAPE_BINS = 2000


class FitOptions(Struct, frozen=True):
    method: str = "best"  # or one of the baselines
    objective: str = "training"
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice(self.method, "method", METHODS)
        require_choice(self.objective, "objective", OBJECTIVES)
        whole_number(self.seed, "seed")

    @property
    def objective_name(self) -> str:
        """The baselines know only IoU."""
        return self.objective if self.method == "best" else "iou"

    def shape_objective(self, config: Config) -> Objective:
        """What free anchors are clustered by. For training, it is what the config's matcher goes by."""
        is_yolov5 = self.objective_name == "training" and isinstance(config.matcher, SideRatio)
        return ratio_objective(config) if is_yolov5 or self.objective_name == "ratio" else Iou()

    def require_usable(self, config: Config, k: int | None) -> None:
        layout = layout_of(config)
        if self.method != "best" and (not isinstance(layout, Yolo) or self.objective == "ratio"):
            raise InputError(f"--method {self.method} fits free anchors by its own distance; leave it out here")
        if k is None:
            return
        if not 1 <= k <= limits.ANCHORS:
            raise InputError(f"k must be from 1 to the limit of {limits.ANCHORS}, not {k}")
        require_fittable(config, k)

    def free_anchors(self, config: Config, bins: Bins, k: int) -> Shapes:
        """(2, k) anchors of any shape, by area, as a config stores them."""
        if self.method == "best":
            return rounded(fit_bins(bins, k, self.shape_objective(config), self.seed))

        return rounded(BASELINES[self.method](bins, k, self.seed))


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


class Gain(NamedTuple):
    figure: str
    before: float
    after: float

    @property
    def points(self) -> float:
        return self.after - self.before

    def __str__(self) -> str:
        return f"{self.figure} from {self.before:.1%} to {self.after:.1%}"


def matches_nearly_all(config: Config, boxes: BoxesToFit) -> bool:
    """Then closer anchors train no better. YOLOv2 to v4 match any box with its best anchor, so this tells nothing."""
    if isinstance(config.matcher, SideRatio):
        return Matched.of(config, boxes.shapes, boxes.classes).is_enough
    return not config.matches_by_shape and boxes.on_the_grid(config)[1] >= MATCHED_OVERALL


def gains(given: Config, found: Config, boxes: BoxesToFit) -> list[Gain]:
    """The figure that judges a refit of this kind of detector, and then any that only informs."""
    if isinstance(given.matcher, SideRatio):
        lowest = (Matched.of(config, boxes.shapes, boxes.classes).by_class.min() for config in (given, found))
        return [Gain("the lowest best possible recall of a class", *map(float, lowest))]
    if not given.matches_by_shape:
        return list(map(Gain, ("placed IoU", "the matched share"), boxes.on_the_grid(given), boxes.on_the_grid(found)))
    by_iou = Gain("mean IoU", boxes.mean_iou(given), boxes.mean_iou(found))
    if not Yolo(given).unused:
        return [by_iou]
    # The boxes that prefer an anchor in no mask get no target, however well the other anchors fit them.
    matched = Gain("the matched share", boxes.on_the_grid(given)[1], boxes.on_the_grid(found)[1])
    return sorted([by_iou, matched], key=lambda gain: -gain.points)


def class_loss(given: Config, found: Config, boxes: BoxesToFit) -> Gain | None:
    """That of the class which loses most recall, if it loses more than a refit may cost."""
    before, after = boxes.recall_by_class(given), boxes.recall_by_class(found)
    worst = int((after - before).argmin())
    loss = Gain(f"the recall of {boxes.class_names[worst]!r}", float(before[worst]), float(after[worst]))
    return loss if -loss.points > MOST_CLASS_LOSS else None


def fit_by_shape(config: Config, bins: Bins, k: int, options: FitOptions) -> Config:
    layout, objective = layout_of(config), options.shape_objective(config)
    if isinstance(layout, Yolo):
        return layout.with_groups(in_groups(pairs_of(options.free_anchors(config, bins, k)), room_for(config, k)))
    if isinstance(layout, RetinaNet):
        form = form_of(config, k)
        sizes, ratios = len(form.sizes), len(form.ratios)
        require_shapes(bins, sizes * ratios)
        return form.build(*fit_pyramid(bins, level_factors(config), sizes, ratios, objective, options.seed))

    coarse = bins.coarsened(_SHAPE_BINS)

    def mean_similarity(tried: Config) -> float:
        return float(best_anchors(coarse.shapes, anchor_shapes(tried), objective.similarity)[1] @ coarse.share)

    return fit_sizes_and_ratios(config, k, mean_similarity)
