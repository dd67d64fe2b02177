import numpy as np
import pytest

from anchorprep.check.splits import _shift


def sizes(count, factor=1.0):
    return np.geomspace(10, 100, count) * factor


@pytest.mark.parametrize(
    ("train", "val", "is_told"),
    [
        (sizes(3000), sizes(1000, 1.3), True),
        (sizes(3000), sizes(1000, 1 / 1.3), True),
        (sizes(3000), sizes(1000, 1.2), False),  # real, but too small to matter
        (sizes(3000), sizes(20, 1.3), False),  # large, but within chance
        (sizes(20), sizes(3000, 1.3), False),
        (sizes(100), sizes(100, 2), True),  # a gap of 0.30 between the distributions, where chance allows 0.28
        (sizes(100), sizes(100, 1.8), False),
    ],
)
def test_a_shift_is_told_if_it_matters_and_is_no_chance(train, val, is_told):
    assert bool(_shift("size", train, val)) == is_told
