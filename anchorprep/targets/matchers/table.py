"""The matcher that carries out each kind of rule."""

from anchorprep.detector.config import Adaptive, BestShape, Overlap, SideRatio
from anchorprep.targets.matchers.adaptive import AdaptiveMatcher
from anchorprep.targets.matchers.cells import BestShapeMatcher, SideRatioMatcher
from anchorprep.targets.matchers.overlap import OverlapMatcher
from anchorprep.targets.matchers.pairs import Matcher
from anchorprep.targets.priors import Priors


def matcher_for(rule: BestShape | SideRatio | Overlap | Adaptive, priors: Priors) -> Matcher:
    match rule:
        case BestShape():
            return BestShapeMatcher(rule, priors)
        case SideRatio():
            return SideRatioMatcher(rule, priors)
        case Overlap():
            return OverlapMatcher(rule, priors)
        case Adaptive():
            return AdaptiveMatcher(rule, priors)
