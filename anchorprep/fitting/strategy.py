"""What the fit for each kind of detector provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anchorprep.detector.config import Config, Pair
from anchorprep.fitting.boxes import BoxesToFit

# Where a matcher has a threshold, the anchors stay while this share of the boxes meet it. It is autoanchor's test.
MATCHED_OVERALL = 0.98


class Fit(NamedTuple):
    config: Config  # with the new anchors, or with the given ones if they are kept
    kept: bool = False
    reason: str | None = None  # why they are kept or changed, unless the fit was asked for outright
    gain: float = 0  # in the figure that judged it
    working: Sequence[Pair] | None = None  # the anchors that are not spare; None if all work


class Gain(NamedTuple):
    figure: str
    before: float
    after: float
    is_decisive: bool = False  # the refit is taken, whatever the margin and the classes

    @property
    def points(self) -> float:
        return self.after - self.before

    def __str__(self) -> str:
        return f"{self.figure} from {self.before:.1%} to {self.after:.1%}"


class Strategy(ABC):
    def __init__(self, boxes: BoxesToFit) -> None:
        self.boxes = boxes

    def matches_nearly_all(self, config: Config) -> bool:
        """Then closer anchors train no better."""
        return False

    def depends_on_given_anchors(self, config: Config) -> bool:
        """Then a fit of the new anchors may find better ones again."""
        return False

    @abstractmethod
    def proposals(self, config: Config, k: int, seed: int) -> Iterator[Fit]:
        """Configs with k anchors. Any after the first is for when the first costs a class its recall."""

    @abstractmethod
    def gains(self, given: Config, found: Config) -> list[Gain]:
        """The figure that judges a refit, and then any that only informs."""
