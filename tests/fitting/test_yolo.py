"""k-means within each level, on boxes whose right anchors can be told by eye."""

import numpy as np
import pytest

from anchorprep.boxes import shape_iou
from tests.support import clusters, run, summary


@pytest.fixture(autouse=True)
def with_any_gain(monkeypatch):
    """These tests are about where anchors go, and not about whether they are worth it."""
    monkeypatch.setattr("anchorprep.fitting.fit.MARGIN", 1e-3)


def working(shapes, *flags):
    """Each working anchor's level and rounded shape."""
    found = summary("kmeans", clusters(shapes, spread=0.02), "-c", "yolov3", *flags)
    rows = zip(found["anchor_levels"], found["anchors"], found["spare"])
    assert not found["kept"]
    return [(level, *np.round(anchor, -1).tolist()) for level, anchor, is_spare in rows if not is_spare]


def test_each_kind_of_object_gets_one_anchor_and_a_level_takes_ten_strides():
    assert working({(20, 40): 90, (120, 100): 60, (300, 280): 30}) == [(0, 20, 40), (1, 120, 100), (2, 300, 280)]
    assert working({(70, 80): 50}) + working({(80, 90): 50}) == [(0, 70, 80), (1, 80, 90)]


def test_no_size_moves_to_a_coarser_level_than_the_given_anchors_have_it_on():
    given = "[[10,10, 50,50, 190,200], [250,250, 260,260, 270,270], [300,300, 350,350, 400,400]]"
    assert working({(200, 200): 50}, "--anchors", given) == [(0, 200, 200)]


@pytest.mark.parametrize(("height", "count"), [(40, 1), (50, 2)])
def test_shapes_are_near_copies_above_an_iou_of_045(height, count):
    assert len(working({(20, 20): 50, (20, height): 50})) == count


def test_one_kind_of_object_across_two_levels_goes_to_the_finer():
    assert working({(80, 80): 100}) == [(0, 80, 80)]


def test_spares_are_the_given_anchors_where_those_are_no_near_copies():
    found = summary("kmeans", clusters({(20, 40): 9}, spread=0), "-c", "yolov3")
    assert found["anchors"][:3] == [[10, 13], [33, 23], [20, 40]] and found["spare"][:3] == [True, True, False]
    assert found["anchors"][3:] == [[30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
    assert "near-copies would split one kind of object" in run("kmeans", "set.json", "-c", "yolov3").out


@pytest.mark.parametrize(("k", "size"), [(3, 416), (9, 64), (12, 256), (30, 416)])
def test_k_distinct_anchors_within_the_input_are_shared_equally(k, size):
    source = clusters({(20, 40): 50, (410, 410): 50}, spread=0.2)
    found = summary("kmeans", source, "-c", "yolov3", "-k", k, "--size", size)
    anchors = np.array(found["anchors"]).T
    assert np.bincount(found["anchor_levels"]).tolist() == [k // 3] * 3 and anchors.max() <= size
    assert np.triu(shape_iou(anchors[:, :, None], anchors[:, None]), 1).max() < 0.95


def test_with_shortest_spares_fit_the_short_side():
    found = summary("kmeans", clusters({(20, 40): 9}), "-c", "yolov3", "--resize", "shortest", "--size", "640x128")
    assert np.max(found["anchors"]) <= 128
