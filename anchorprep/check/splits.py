"""Whether a validation set differs from the training set enough to matter, and by more than chance."""

from collections.abc import Iterator

import numpy as np

from anchorprep.arrays import Floats, Shapes
from anchorprep.check.figures import Figures

_SIZE_FACTOR = 1.25  # a box this much larger on both sides overlaps its old anchor by under two thirds
_QUANTILES = {"a typical box": 0.5, "the lowest tenth": 0.1, "the highest tenth": 0.9}
_KOLMOGOROV_SMIRNOV = 1.95  # two samples of one distribution pass this once in a thousand times

_SHARE_FACTOR = 2
_DEVIATIONS = 4  # of a count from the one expected; more than usual, as boxes come in images and not one by one
_FEWEST_EXPECTED = 5
_CLASSES_NAMED = 5


def differences(train: Figures, train_shapes: Shapes, val: Figures, val_shapes: Shapes) -> list[str]:
    """A sentence for each difference."""
    found = list(_class_differences(train, val))
    for name, measure in (("size", _sizes), ("height over width", _ratios)):
        found += _shift(name, measure(train_shapes), measure(val_shapes))
    return found


def _sizes(shapes: Shapes) -> Floats:
    return np.sort(np.sqrt(shapes[0] * shapes[1]))


def _ratios(shapes: Shapes) -> Floats:
    return np.sort(shapes[1] / shapes[0])


def _shift(name: str, train: Floats, val: Floats) -> list[str]:
    """Of two ascending samples."""
    both = np.append(train, val)
    gap = np.abs(train.searchsorted(both, "right") / len(train) - val.searchsorted(both, "right") / len(val)).max()
    if gap > _KOLMOGOROV_SMIRNOV * np.sqrt(1 / len(train) + 1 / len(val)):
        for boxes, quantile in _QUANTILES.items():
            in_train, in_val = float(np.quantile(train, quantile)), float(np.quantile(val, quantile))
            if max(in_train / in_val, in_val / in_train) >= _SIZE_FACTOR:
                return [f"for {boxes}, box {name} is {in_val:.3g} in val and {in_train:.3g} in train"]
    return []


def _class_differences(train: Figures, val: Figures) -> Iterator[str]:
    in_train, in_val = ({group.name: group.boxes for group in split.by_class} for split in (train, val))
    expected = {name: boxes * val.trained / train.trained for name, boxes in in_train.items()}
    if unseen := [name for name in in_val if name not in in_train]:
        yield f"classes with boxes in val but none in train: {_named(unseen)}"
    if untested := [name for name, boxes in expected.items() if name not in in_val and boxes >= _FEWEST_EXPECTED]:
        yield f"classes with boxes in train but none in val: {_named(untested)}"
    if skewed := [name for name, boxes in in_val.items() if name in expected and _is_skewed(boxes, expected[name])]:
        yield f"classes whose share of the boxes differs over {_SHARE_FACTOR}-fold between the splits: {_named(skewed)}"


def _is_skewed(found: int, expected: float) -> bool:
    low, high = sorted((found, expected))
    return high >= _SHARE_FACTOR * low and high - low > _DEVIATIONS * (found + expected) ** 0.5


def _named(names: list[str]) -> str:
    others = len(names) - _CLASSES_NAMED
    return ", ".join(map(repr, names[:_CLASSES_NAMED])) + (f" and {others:,} more" if others > 0 else "")
