"""The training objective, on boxes whose right anchors can be told by eye."""

import numpy as np
import pytest

import anchorprep
from anchorprep.detector.layouts.table import layout_of
from anchorprep.detector.yaml_form import preset_names
from tests import support
from tests.support import clusters, run, summary


def working(found):
    """Each working anchor's level and rounded shape."""
    rows = zip(found["anchor_levels"], found["anchors"], found["spare"])
    return [(level, *np.round(anchor, -1).tolist()) for level, anchor, is_spare in rows if not is_spare]


def test_each_kind_of_object_gets_one_anchor_on_the_level_that_suits_it():
    source = clusters({(20, 40): 300, (120, 100): 200, (300, 280): 100})
    found = summary("kmeans", source, "-c", "yolov3")
    assert working(found) == [(0, 20, 40), (1, 120, 100), (2, 300, 280)]
    assert (
        found["anchor_levels"] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
        and sum(share > 0 for share in found["anchor_shares"]) == 3
    )
    assert run("kmeans", source, "-c", "yolov3").out.count("spare") == 6


def test_large_objects_stay_off_the_finest_level():
    assert {level for level, *_ in working(summary("kmeans", clusters({(250, 300): 300}), "-c", "yolov3"))} == {2}


def test_an_explicit_k_gives_that_many_working_anchors():
    source = clusters({(20, 40): 300, (50, 20): 300})
    assert [level for level, *_ in working(summary("kmeans", source, "-c", "yolov3", "-k", 4))] == [0] * 4
    by_iou = summary("kmeans", source, "-k", 4, "--objective", "iou")
    assert summary("kmeans", source, "-k", 4)["anchors"] == by_iou["anchors"]


def test_near_copies_are_used_where_they_part_boxes_that_contest_a_slot():
    sizes = {str(image): (416, 416) for image in range(100)}
    pairs = [(image, "ant", 100, 100, 100 + side, 100 + side) for image in sizes for side in (26, 30)]
    together = summary("kmeans", support.write_coco(support.coco(sizes, pairs)), "-c", "yolov2")
    apart = summary("kmeans", support.write_coco(support.coco(sizes, pairs[::4] + pairs[3::4])), "-c", "yolov2")
    assert (len(working(together)), len(working(apart))) == (2, 1)


@pytest.mark.parametrize("name", ["yolov3", "yolov5", "retinanet", "faster-rcnn", "ssd300", "efficientdet", "atss"])
def test_no_size_is_abandoned_for_the_majority(name):
    source = clusters({(5, 6): 3000, (300, 320): 12}, spread=0.15)
    summary("kmeans", source, "-c", name, "-o", "a.yaml")
    assert summary("check", source, "-c", "a.yaml")["by_size"][-1]["mean_iou"] > 0.4


def test_grid_anchors_are_fitted_where_they_lie():
    source, flags = clusters({(14, 18): 400}, spread=0.3), ("-c", "retinanet", "--size", 416, "--resize", "stretch")
    summary("kmeans", source, *flags, "-o", "a.yaml")
    stock, fitted = summary("check", source, *flags), summary("check", source, "-c", "a.yaml")
    assert (stock["verdict"], stock["recall"]) == ("refit", 1) and stock["matched"] < 0.2 < 0.8 < fitted["matched"]
    finest = anchorprep.load_config("a.yaml").levels[0]
    assert min(np.diff(np.log(finest.sizes))) > 0.17 and min(np.diff(np.log(finest.ratios))) > 0.39


def test_anchors_that_fit_shapes_but_not_the_grid_are_told_to_refit():
    source = clusters({(50, 52): 400})
    levels = "".join(f"\n- {{stride: {s}, sizes: [{0.8 * s}], ratios: [1]}}" for s in (8, 16, 32, 64))
    support.write(
        "a.yaml",
        f"size: 416\nresize: stretch\npriors: retinanet\ncoder: {{type: offsets}}\n"
        f"matcher: {{type: iou, best_slot: all_ties}}\nlevels:{levels}",
    )
    found = summary("check", source, "-c", "a.yaml")
    assert found["mean_iou"] > 0.85 and found["placed_iou"] < 0.5 and found["verdict"] == "refit"


def test_yolov5_moves_only_the_level_whose_boxes_are_out_of_reach():
    stock = summary("kmeans", clusters({(20, 40): 300}), "-c", "yolov5")
    assert stock["kept"] and "Kept the anchors" in run("kmeans", "set.json", "-c", "yolov5").out
    found = summary("kmeans", clusters({(1.2, 20): 100, (20, 40): 300}), "-c", "yolov5")
    assert (
        found["anchors"][3:] == stock["anchors"][3:]
        and found["best_possible_recall"] == 1 > found["previous_best_possible_recall"]
    )


@pytest.mark.parametrize("name", preset_names())
def test_the_head_keeps_its_shape_and_a_second_fit_changes_nothing(name):
    source = clusters({(2, 14): 150, (12, 8): 150, (40, 30): 100}, spread=0.2)
    first = summary("kmeans", source, "-c", name, "-o", "a.yaml")
    assert layout_of(anchorprep.load_config("a.yaml")).counts == layout_of(anchorprep.load_config(name)).counts
    assert first["suitability"] > first["previous_suitability"] or first["kept"]
    assert summary("kmeans", source, "-c", "a.yaml", "-o", "b.yaml")["kept"]
    assert support.snapshot(".")["a.yaml"] == support.snapshot(".")["b.yaml"]
    assert summary("check", source, "-c", "a.yaml")["verdict"] != "refit"


@pytest.mark.parametrize("name", ["yolov3", "yolov5", "ssdlite"])
def test_the_order_of_images_and_boxes_does_not_matter(name, monkeypatch):
    monkeypatch.setattr("anchorprep.scoring.sample._BOXES", 200)
    document = support.random_coco(150)
    for annotation in document["annotations"][::3]:
        annotation["bbox"][2] = 1.5
    first = summary("kmeans", support.write_coco(document), "-c", name)
    for table in ("images", "annotations"):
        np.random.default_rng(0).shuffle(document[table])
    assert summary("kmeans", support.write_coco(document), "-c", name)["anchors"] == first["anchors"]
    assert not first["kept"] and summary("kmeans", "set.json", "-c", name, "--seed", 1)["anchors"] != first["anchors"]


@pytest.mark.parametrize("name", ["ssd300", "tinyssd", "atss", "efficientdet"])
def test_the_pure_objective_fits_the_other_forms_too(source, name):
    found = summary("kmeans", source, "-c", name, "--objective", "iou")
    assert found["mean_iou"] > found["previous_mean_iou"]


def test_ratio_follows_the_matchers_limit(source):
    text = (support.ROOT / "configs" / "yolov5.yaml").read_text()
    found = [
        summary(
            "kmeans",
            source,
            "-c",
            support.write("a.yaml", text.replace("limit: 4", f"limit: {limit}")),
            "--objective",
            "ratio",
            "-k",
            3,
            "-o",
            f"{limit}.yaml",
        )
        for limit in (4, 1.3)
    ]
    assert found[0]["anchors"] != found[1]["anchors"]
    assert found[1]["best_possible_recall"] == pytest.approx(summary("check", source, "-c", "1.3.yaml")["recall"])
