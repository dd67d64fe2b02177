"""How to fit: by which method, for which objective, from which seed."""

from msgspec import Struct

from anchorprep import limits
from anchorprep.arguments import require_choice, whole_number
from anchorprep.arrays import Shapes
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.fit import by_area, fit_bins
from anchorprep.clustering.objectives import Objective, objective_named
from anchorprep.config.model import Config, SideRatio
from anchorprep.errors import InputError
from anchorprep.targets.layouts.base import SMALLEST_ANCHOR
from anchorprep.targets.layouts.table import layout_of
from anchorprep.targets.layouts.yolo import Yolo

METHODS = ("best", "iou-mean", "euclidean")
OBJECTIVES = ("iou", "ratio")


class Recipe(Struct, frozen=True):
    method: str = "best"  # or one of the baselines
    objective: str | None = None  # None: what the config's matcher goes by
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice(self.method, "method", METHODS)
        require_choice(self.objective or "iou", "objective", OBJECTIVES)
        whole_number(self.seed, "seed")

    def objective_for(self, config: Config) -> str:
        goes_by_ratio = isinstance(config.matcher, SideRatio) and self.method == "best"
        return self.objective or ("ratio" if goes_by_ratio else "iou")

    def shape_objective(self, config: Config) -> Objective:
        return objective_named(self.objective_for(config))

    def require_usable(self, config: Config, k: int) -> None:
        layout = layout_of(config)
        if not 1 <= k <= limits.ANCHORS:
            raise InputError(f"k must be from 1 to the limit of {limits.ANCHORS}, not {k}")
        layout.require_fittable(k)
        if self.method != "best" and (not isinstance(layout, Yolo) or self.objective == "ratio"):
            raise InputError(f"--method {self.method} fits free anchors by its own distance; leave it out here")

    def free_anchors(self, config: Config, bins: Bins, k: int) -> Shapes:
        """(2, k) anchors of any shape, by area, as a config stores them."""
        if self.method == "best":
            return rounded(fit_bins(bins, k, self.shape_objective(config), self.seed))
        from anchorprep.clustering.baselines import BASELINES

        return rounded(BASELINES[self.method](bins, k, self.seed))


def rounded(anchors: Shapes) -> Shapes:
    return by_area(anchors.round(2).clip(min=SMALLEST_ANCHOR))
