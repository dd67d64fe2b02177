import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from anchorprep import match_anchors
from anchorprep.targets.matchers.greedy import _best_first, greedy, match_one_to_one
from anchorprep.targets.matchers.pairs import Candidates, Pairs
from tests.targets.matchers import plain

ANCHORS = [
    (0, 0.1, 0.2, 0.3),
    (0.15, 0.2, 0.4, 0.4),
    (0.63, 0.05, 0.88, 0.98),
    (0.66, 0.45, 0.8, 0.8),
    (0.57, 0.3, 0.92, 0.9),
]


def test_the_worked_example():
    assert match_anchors(ANCHORS, [(0.1, 0.08, 0.52, 0.92), (0.55, 0.2, 0.9, 0.88)], 0.5).tolist() == [-1, 0, 1, -1, 1]


def test_no_boxes_and_a_box_that_overlaps_nothing():
    assert match_anchors(ANCHORS, []).tolist() == [-1] * 5
    assert match_anchors(ANCHORS, [(2, 2, 3, 3)]).tolist() == [0, -1, -1, -1, -1]


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.sampled_from([0, 0.2, 0.5, 0.9])))
def test_offers_settle_on_the_greedy_result_despite_ties(iou):
    box, slot = iou.T.nonzero()
    taken = greedy(box, slot, iou[slot, box])
    assert dict(zip(slot[taken], box[taken])) == plain.greedy(iou)


def test_boxes_with_hundreds_of_near_equal_slots_fall_back_on_their_worse_ones():
    iou = np.random.default_rng(0).choice([0.48, 0.49], (400, 8)).astype(np.float32)
    iou[:3] = 0.5  # eight boxes want the same three slots

    def above(floors):
        box, slot = (iou >= floors).T.nonzero()
        return Pairs(box, np.stack([slot, slot]), slot, iou[slot, box])

    taken = match_one_to_one(Candidates(iou.max(axis=0), above), np.zeros(8, int), 0)
    assert dict(zip(taken.key, taken.box)) == plain.greedy(iou)


@pytest.mark.parametrize("seed", range(5))
def test_rounds_give_what_one_sort_gives(monkeypatch, seed):
    monkeypatch.setattr("anchorprep.targets.matchers.greedy._SORTED_AT_ONCE", 10)
    iou = np.random.default_rng(seed).integers(30, size=(40, 50)).astype(np.float32) / 30
    box, slot = iou.T.nonzero()
    taken = _best_first(Pairs(box, np.stack([slot, slot]), slot, iou[slot, box]))
    assert dict(zip(taken.key, taken.box)) == plain.greedy(iou)
