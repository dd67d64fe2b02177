"""How to fit: by which method, for which objective, from which seed."""

from msgspec import Struct

from anchorprep import limits
from anchorprep.arguments import require_choice, whole_number
from anchorprep.arrays import Shapes
from anchorprep.clustering.bins import Bins
from anchorprep.clustering.kmeans import BASELINES, by_area, fit_bins
from anchorprep.clustering.objectives import Iou, Objective
from anchorprep.detector.config import Config, Pair, SideRatio
from anchorprep.detector.layouts import SMALLEST_ANCHOR, Yolo, layout_of
from anchorprep.errors import InputError
from anchorprep.fitting.forms import require_fittable
from anchorprep.scoring.figures import ratio_objective

METHODS = ("best", "iou-mean", "euclidean")
OBJECTIVES = ("training", "iou", "ratio")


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


def rounded(anchors: Shapes) -> Shapes:
    return by_area(anchors.round(2).clip(min=SMALLEST_ANCHOR))


def pairs_of(anchors: Shapes) -> list[Pair]:
    return [(width, height) for width, height in anchors.T.tolist()]
