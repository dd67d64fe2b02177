import numpy as np
import pytest

from anchorprep import InputError, box_iou
from anchorprep.boxes import shape_iou, side_ratio


def test_box_iou_by_hand():
    others = [[0, 0, 2, 2], [1, 1, 3, 3], [2, 0, 4, 2], [5, 5, 5, 5]]
    np.testing.assert_allclose(box_iou([[0, 0, 2, 2], [5, 5, 5, 5]], others), [[1, 1 / 7, 0, 0], [0, 0, 0, 0]])


def test_box_iou_takes_no_boxes_and_refuses_other_shapes():
    assert box_iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    with pytest.raises(InputError, match=r"\(N, 4\)"):
        box_iou([0, 0, 1, 1], [[0, 0, 1, 1]])


def test_shapes_by_hand():
    a, b = np.array([2.0, 8.0]), np.array([4.0, 2.0])
    assert (shape_iou(a, b), side_ratio(a, b)) == (4 / 20, 1 / 4)
