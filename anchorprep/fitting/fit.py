"""The entry point of every fit: propose anchors for a detector, and take them only if they are clearly better."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.arguments import require_choice, whole_number
from anchorprep.arrays import Shapes
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import BASELINES, fit_bins
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts import Yolo, in_groups, layout_of
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit, ratio_objective
from anchorprep.fitting.forms import require_fittable
from anchorprep.fitting.sizes_ratios import SizesRatiosStrategy, fit_by_shape
from anchorprep.fitting.strategy import Fit, Gain, Strategy
from anchorprep.fitting.yolo import BestShapeStrategy, SideRatioStrategy, pairs_of, room_for, rounded

METHODS = ("best", "iou-mean", "euclidean")
OBJECTIVES = ("training", "iou", "ratio")

# A refit must add this much to the figure that judges it. Smaller gains were lost among the seeds in training.
MARGIN = 0.05
# The most recall that any class may lose in a refit
MOST_CLASS_LOSS = 0.02
# A class with fewer boxes, and a smaller share of them, cannot veto a refit that saves most of the others.
FEW_BOXES, FEW_BOXES_SHARE = 50, 0.05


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
        return ratio_objective(config) if self.objective_name == "ratio" else Iou()

    def require_usable(self, config: Config, k: int | None) -> None:
        if self.method != "best" and (not has_free_anchors(config) or self.objective == "ratio"):
            raise InputError(f"--method {self.method} fits free anchors by its own distance; leave it out here")
        if k is None:
            return
        if not 1 <= k <= limits.ANCHORS:
            raise InputError(f"k must be from 1 to the limit of {limits.ANCHORS}, not {k}")
        require_fittable(config, k)

    def free_anchors(self, config: Config, bins: Bins, k: int) -> Shapes:
        """(2, k) cluster centres within the input, by area, as a config stores them."""
        if self.method == "best":
            anchors = fit_bins(bins, k, self.shape_objective(config), self.seed)
        else:
            anchors = BASELINES[self.method](bins, k, self.seed)
        longest = [max(config.size)] * 2 if config.resize == "shortest" else config.size
        return rounded(np.minimum(anchors, np.array(longest)[:, None]))


def has_free_anchors(config: Config) -> bool:
    """YOLO's may have any shapes. The others' are sizes × ratios."""
    return isinstance(layout_of(config), Yolo)


def fit_config(
    config: Config, boxes: BoxesToFit, options: FitOptions, k: int | None = None, has_anchors: bool = True
) -> Fit:
    """Given a k, another objective, or no anchors to keep, this fits whatever the gain."""
    options.require_usable(config, k)
    count, is_for_training = k or sum(layout_of(config).counts), options.objective_name == "training"
    if is_for_training and has_anchors and not k:
        return _settled(_refit(config, boxes), boxes)
    if has_free_anchors(config) and (k or not is_for_training or len(boxes.bins) >= count):
        centres = pairs_of(options.free_anchors(config, boxes.bins, count))
        found = Yolo(config).with_groups(in_groups(centres, room_for(config, count)))
    elif is_for_training:
        return fit_afresh(config, boxes, count, options.seed)
    else:
        found = fit_by_shape(config, boxes.bins, count, options.shape_objective(config), options.seed)
    if found == config:
        return Fit(config, kept=True)
    fit = Fit(validate(replace(found, fitted=True)))
    return _settled(fit, boxes) if is_for_training and not k else fit


def fit_afresh(config: Config, boxes: BoxesToFit, k: int, seed: int = 0) -> Fit:
    """The default fit's anchors, whatever they gain."""
    fit = next(_strategy(config, boxes).proposals(config, k, seed))
    return _settled(fit._replace(config=replace(fit.config, fitted=True)), boxes)


def _strategy(config: Config, boxes: BoxesToFit) -> Strategy:
    if isinstance(config.matcher, SideRatio):
        return SideRatioStrategy(boxes)
    return BestShapeStrategy(boxes) if config.matches_by_shape else SizesRatiosStrategy(boxes)


def _settled(fit: Fit, boxes: BoxesToFit) -> Fit:
    """Go on until `check` would accept the result."""
    may_move = not fit.kept and _strategy(fit.config, boxes).depends_on_given_anchors(fit.config)
    while may_move and not (again := _refit(fit.config, boxes)).kept:
        fit = fit._replace(config=again.config, working=again.working)
    return fit


def _refit(config: Config, boxes: BoxesToFit) -> Fit:
    """It takes no seed, so that `check` and every run of `kmeans` agree."""
    strategy = _strategy(config, boxes)
    if strategy.matches_nearly_all(config):
        return Fit(config, True, "nearly all boxes meet the matcher's threshold")
    fallback = None  # if no proposal spares every class
    for proposal in strategy.proposals(config, sum(layout_of(config).counts), seed=0):
        gains = strategy.gains(config, proposal.config)
        gain = gains[0]
        if gain.points < MARGIN and not gain.is_decisive:
            reason = f"a refit would take {gain}, short of the margin of {100 * MARGIN:g} points"
            return fallback or Fit(config, True, reason)
        changes = ", and ".join(map(str, gains))
        taken = Fit(
            replace(proposal.config, fitted=True), False, f"a refit takes {changes}", gain.points, proposal.working
        )
        if (loss := class_loss(config, proposal.config, boxes)) is None:
            return taken
        if fallback and not fallback.kept:
            continue
        saves_most = any(each.points > (1 - each.before) / 2 for each in gains)
        if gain.is_decisive or (saves_most and class_loss(config, proposal.config, boxes, counts_few=False) is None):
            fallback = taken._replace(reason=f"{taken.reason}, but {loss}")
        else:
            fallback = Fit(config, True, f"a refit would take {gain}, but {loss}")
    return fallback or Fit(config, kept=True)


def class_loss(given: Config, found: Config, boxes: BoxesToFit, counts_few: bool = True) -> Gain | None:
    """That of the class which loses most recall, if it loses more than a refit may cost."""
    before, after, sizes = boxes.recall_by_class(given), boxes.recall_by_class(found), np.bincount(boxes.classes)
    is_counted = counts_few | (sizes >= min(FEW_BOXES, FEW_BOXES_SHARE * sizes.sum()))
    lost = (before - after) * is_counted
    worst = int(lost.argmax())
    if lost[worst] <= MOST_CLASS_LOSS:
        return None
    return Gain(f"the recall of {boxes.class_names[worst]!r}", float(before[worst]), float(after[worst]))
