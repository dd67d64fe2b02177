import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from anchorprep.arrays import Growing, offsets_of, ranges, spans, stable_order


def test_ranges():
    assert ranges(np.array([5, 9, 1]), np.array([2, 0, 3])).tolist() == [5, 6, 1, 2, 3]


def test_spans_keep_runs_whole():
    assert list(spans(offsets_of(np.array([2, 1, 9, 0, 3])), 3)) == [slice(0, 2), slice(2, 3), slice(3, 5)]


@given(st.lists(st.integers(0, 5) | st.integers(0, 2**40)))
def test_stable_order_is_a_stable_argsort(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


def test_growing_keeps_its_values():
    column, values = Growing(np.empty((2, 1))), np.arange(20).reshape(2, 10)
    for part in np.split(values, [1, 1, 4], axis=1):
        column.extend(part)
    np.testing.assert_array_equal(column.values, values)
