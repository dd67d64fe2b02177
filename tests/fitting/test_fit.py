"""When the default fit changes anchors, and when it keeps them."""

import numpy as np
import pytest

import anchorprep
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.placement import Placed
from anchorprep.detector.yaml_form import preset_names
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import fit_afresh
from anchorprep.runtime.workers import Workers
from tests import support
from tests.support import clusters, coco, refusal, run, summary, two_classes, write_coco


def test_without_a_config_it_is_plain_kmeans():
    source = clusters({(18, 22): 50, (60, 66): 50, (107, 175): 50, (252, 113): 50, (313, 293): 50})  # YOLOv2's own
    found = summary("kmeans", source)
    assert (found["kept"], found["size"], found["spare"]) == (False, [416, 416], [False] * 5)
    assert found["anchors"] == summary("kmeans", source, "-k", 5, "--objective", "iou")["anchors"]
    assert "previous" not in run("kmeans", source).out
    assert summary("kmeans", source, "-c", "yolov2")["kept"]
    assert summary("kmeans", source, "--anchors", "18,22, 60,66, 107,175, 252,113, 313,293")["kept"]


def test_one_level_is_plain_kmeans_at_the_configs_size():
    source = clusters({(20, 40): 100, (50, 20): 100}, spread=0.3)
    found = summary("kmeans", source, "-c", "yolov2", "--size", 608)
    assert found["anchors"] == summary("kmeans", source, "--size", 608, "--objective", "iou")["anchors"]


def test_too_few_shapes_leave_spares_unless_k_is_given():
    assert summary("kmeans", write_coco())["spare"].count(True) == 2
    assert "only 3 distinct box shapes" in refusal("kmeans", "set.json", "-k", 4)


@pytest.mark.parametrize(("side", "kept"), [(96, True), (94, False)])
def test_the_margin_is_five_points_of_mean_iou(side, kept):
    found = summary("kmeans", clusters({(100, 100): 9}, spread=0), "--anchors", f"100,{side}")
    assert found["kept"] == kept and found["anchors"] == [[100, side if kept else 100]]
    assert f"mean IoU from {side}.0% to 100.0%" in found["kept_reason" if kept else "refit_reason"]


def test_an_anchor_in_no_mask_is_reason_enough():
    source = clusters({(10, 14): 8, (23, 27): 30, (81, 82): 30, (344, 319): 30}, spread=0)
    flags = ("-c", "yolov4-tiny", "--anchors", "10,14, 10,15, 23,27, 81,82, 135,169, 344,319")
    assert "takes the matched share from 91.8% to 100.0%" in summary("kmeans", source, *flags)["refit_reason"]


def pairs_in_one_cell(*sides, ants=20):
    """Large boxes that the stock anchors fit badly; and two bees in one cell, which only two anchors can part."""
    sizes = {str(image): (416, 416) for image in range(ants)}
    boxes = [(image, "ant", 0, 0, 300, 40 + int(image) / 20) for image in sizes]
    boxes += [("0", "bee", 204 - w / 2, 204 - h / 2, 204 + w / 2, 204 + h / 2) for w, h in sides]
    return sizes, boxes


def test_near_copies_are_used_where_a_class_would_lose_boxes_without_them():
    found = summary("kmeans", write_coco(coco(*pairs_in_one_cell((18, 28), (27, 24)))), "-c", "yolov3", "-o", "a.yaml")
    assert {(18, 28), (27, 24)} <= set(map(tuple, found["anchors"]))
    assert summary("check", "set.json", "-c", "a.yaml")["recall"] == 1


def test_a_refit_that_costs_a_class_its_recall_is_not_taken():
    source = write_coco(coco(*pairs_in_one_cell((30, 30), (40, 40))))
    found = summary("kmeans", source, "--anchors", "30,30, 40,40")
    assert found["kept"] and "but the recall of 'bee' from 100.0% to 50.0%" in found["kept_reason"]


@pytest.mark.parametrize("name", preset_names())
def test_the_head_keeps_its_shape_and_a_second_fit_changes_nothing(name):
    source = clusters({(2, 14): 150, (12, 8): 150, (40, 30): 100}, spread=0.2)
    first = summary("kmeans", source, "-c", name, "-o", "a.yaml")
    assert (summary("check", source, "-c", name)["verdict"] == "refit") != first["kept"]
    assert layout_of(anchorprep.load_config("a.yaml")).counts == layout_of(anchorprep.load_config(name)).counts
    assert summary("kmeans", source, "-c", "a.yaml", "-o", "b.yaml", "--seed", 3)["kept"]
    assert support.snapshot(".")["a.yaml"] == support.snapshot(".")["b.yaml"]


def test_a_fit_goes_on_until_check_would_accept_it():
    """Boxes take their level from the anchors at hand, so new anchors may send them to another."""
    source = two_classes({(9, 21): 10, (213, 127): 40, (400, 400): 40}, {(101, 63): 10})
    fit = fit_afresh(anchorprep.load_config("yolov3-tiny"), boxes_of(source, "yolov3-tiny"), 2)
    assert not anchorprep.score(anchorprep.read(source), fit.config).refit.gain


def boxes_of(source, preset):
    annotations = anchorprep.read(source)
    return BoxesToFit(Placed.of(annotations, anchorprep.load_config(preset).resizing), annotations.classes, Workers())


@pytest.mark.parametrize(("preset", "k"), [("yolov3", 9), ("yolov3", 6), ("yolov4-tiny", 6), ("yolov5", 9)])
def test_k_gives_the_cluster_centres_in_equal_groups_by_area(source, preset, k):
    config = anchorprep.load_config(preset)
    found = summary("kmeans", source, "-c", preset, "-k", k)
    centres = anchorprep.fit_anchors(anchorprep.read(source).shapes(config.size, config.resize).T, k)
    np.testing.assert_allclose(found["anchors"], centres, atol=0.005)
    assert len(set(np.bincount(found["anchor_levels"]))) == 1 and not any(found["spare"])


def test_a_sweep_delivers_what_it_shows(source):
    found = summary("kmeans", source, "-c", "yolov5", "--sweep", "3-6", "-j", 1)
    assert {row["k"]: row["mean_iou"] for row in found["sweep"]}[len(found["anchors"])] == found["mean_iou"]


def test_k_is_named_as_the_way_to_fit_anyway_and_as_a_risk():
    source = write_coco(coco(*pairs_in_one_cell((30, 30), (40, 40))))
    assert "pass -k 2" in run("kmeans", source, "--anchors", "30,30, 40,40").out
    counted = run("kmeans", source, "--anchors", "30,30, 40,40", "-k", 2)
    assert "safer without -k" in counted.out and "'bee' from 100.0% to 50.0%" in counted.err
    assert "safer" not in run("kmeans", source, "-k", 2).out


def test_a_class_of_a_few_boxes_cannot_veto_a_refit_that_saves_most_of_the_others():
    source = write_coco(coco(*pairs_in_one_cell((30, 30), (40, 40), ants=60)))
    found = summary("kmeans", source, "--anchors", "30,30, 40,40")
    assert not found["kept"] and "but the recall of 'bee'" in found["refit_reason"]


@pytest.mark.parametrize("name", ["yolov3", "yolov5", "ssdlite"])
def test_neither_the_seed_nor_the_order_of_boxes_matters(name, monkeypatch):
    monkeypatch.setattr("anchorprep.fitting.boxes._SAMPLE_BOXES", 200)
    document = support.random_coco(150)
    for annotation in document["annotations"][::3]:
        annotation["bbox"][2:] = [2.5, 1.5]
    first = summary("kmeans", write_coco(document), "-c", name)
    for table in ("images", "annotations"):
        np.random.default_rng(0).shuffle(document[table])
    assert summary("kmeans", write_coco(document), "-c", name, "--seed", 1)["anchors"] == first["anchors"]
    assert not first["kept"]
