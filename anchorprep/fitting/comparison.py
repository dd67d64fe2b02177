"""What new anchors gain over the given ones, in a figure that `check` prints, and what they cost any class."""

from typing import NamedTuple

from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts import Yolo
from anchorprep.fitting.boxes_to_fit import BoxesToFit
from anchorprep.fitting.constants import MATCHED_OVERALL, MOST_CLASS_LOSS
from anchorprep.fitting.side_ratio import Matched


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
