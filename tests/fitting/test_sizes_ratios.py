import numpy as np
import pytest

import anchorprep
from anchorprep.detector.placement import Placed
from anchorprep.fitting.boxes import Sample
from anchorprep.fitting.sizes_ratios import fit_sizes_and_ratios, placed_iou_measure
from tests.support import clusters, summary, two_classes, write

RETINANET = ("-c", "retinanet", "--size", 416, "--resize", "stretch")


def finest_level(source, *flags):
    summary("kmeans", source, *RETINANET, *flags, "-o", "a.yaml")
    return anchorprep.load_config("a.yaml").levels[0]


@pytest.mark.parametrize("name", ["retinanet", "ssd300", "tinyssd", "efficientdet", "atss"])
def test_the_searchs_measure_is_the_placed_iou_that_check_prints(source, name):
    config, annotations = anchorprep.load_config(name), anchorprep.read(source)
    measure = placed_iou_measure(config, Sample(Placed.of(annotations, config.resizing)))
    assert measure(config) == pytest.approx(anchorprep.score(annotations, config).placed_iou, abs=0.01)


def test_the_reason_gives_the_figures_that_check_prints():
    source = clusters({(14, 18): 400}, spread=0.3)
    reason = summary("kmeans", source, *RETINANET, "-o", "a.yaml")["refit_reason"]
    stock, fitted = summary("check", source, *RETINANET), summary("check", source, "-c", "a.yaml")
    assert stock["matched"] < 0.2 < 0.8 < fitted["matched"]
    assert f"placed IoU from {stock['placed_iou']:.1%} to {fitted['placed_iou']:.1%}" in reason
    assert f"matched share from {stock['matched']:.1%} to {fitted['matched']:.1%}" in reason


def test_sizes_and_ratios_are_kept_apart():
    level = finest_level(clusters({(14, 18): 100}))
    assert min(np.divide(level.sizes[1:], level.sizes[:-1])) == pytest.approx(1.2, abs=0.005)
    assert min(np.divide(level.ratios[1:], level.ratios[:-1])) == pytest.approx(1.5, abs=0.005)


@pytest.mark.parametrize(("wanted", "first_size"), [(1, 8), (500, 96)])
def test_the_first_size_is_from_1_to_12_strides(wanted, first_size):
    found = fit_sizes_and_ratios(
        anchorprep.load_config("retinanet"), 45, lambda tried: -abs(np.log(tried.levels[0].sizes[0] / wanted))
    )
    assert found.levels[0].sizes[0] == first_size


def test_a_rare_class_counts_as_much_as_a_common_one():
    finest_level(two_classes({(10, 10): 1000}, {(300, 20): 3}))
    assert summary("check", "set.json", "-c", "a.yaml")["by_class"][1]["mean_iou"] > 0.6


def test_anchors_stay_while_nearly_all_boxes_are_matched():
    found = summary("kmeans", clusters({(150, 260): 100}), *RETINANET)
    assert found["kept"] and "nearly all" in found["kept_reason"]


def test_anchors_that_fit_shapes_but_not_the_grid_are_told_to_refit():
    source = clusters({(50, 52): 400})
    levels = "".join(f"\n- {{stride: {s}, sizes: [{0.8 * s}], ratios: [1]}}" for s in (8, 16, 32, 64))
    rule = "priors: retinanet\ncoder: {type: offsets}\nmatcher: {type: iou, best_slot: all_ties}"
    found = summary("check", source, "-c", write("a.yaml", f"size: 416\nresize: stretch\n{rule}\nlevels:{levels}"))
    assert found["mean_iou"] > 0.85 and found["placed_iou"] < 0.5 and found["verdict"] == "refit"
