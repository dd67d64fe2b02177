import os
from pathlib import Path

import numpy as np
import pytest

import anchorprep
from tests import support
from tests.support import clusters, refusal, run, summary, write


def test_the_written_config_is_ready_for_encode(source):
    fitted = summary("kmeans", source, "-c", "yolov3", "-k", 6, "--objective", "iou", "-o", "a.yaml")
    config = anchorprep.load_config("a.yaml")
    assert [list(pair) for level in config.levels for pair in level.anchors] == fitted["anchors"]
    assert fitted["anchor_levels"] == [0, 0, 1, 1, 2, 2] and config.classes == ("ant", "bee", "grün")
    assert fitted["previous_mean_iou"] == summary("check", source, "-c", "yolov3")["mean_iou"]
    assert summary("encode", source, "-c", "a.yaml", "-o", "out")["mean_iou"] == fitted["mean_iou"]
    assert "--keep-anchors" in refusal("check", source, "-c", "out", "--size", 608)
    assert (
        summary("kmeans", source, "-c", "a.yaml", "--size", 832, "--objective", "iou")["anchors"][0][0]
        > 1.5 * fitted["anchors"][0][0]
    )


def test_the_command_and_the_function_agree(source):
    wh = anchorprep.read(source).shapes((416, 416), "stretch").T
    np.testing.assert_allclose(summary("kmeans", source, "-k", 5)["anchors"], anchorprep.fit_anchors(wh, 5), atol=0.005)


def test_origin_and_subset_travel_with_the_config():
    support.write_voc(boxes=[*support.BOXES, ("two", "ant", 0, 5, 20, 30)], origin=0)
    summary("kmeans", "voc", "-k", 2, "--classes", "ant, bee", "-o", "a.yaml")
    later = summary("check", support.write_voc(origin=0, folder="val"), "-c", "a.yaml", "--max-skipped", 0)
    assert (later["voc_origin"], later["classes"], later["skipped"]) == (0, ["ant", "bee"], {"class_not_selected": 1})


def test_the_table_gives_pixels_and_cells():
    lines = run("kmeans", clusters({(48, 64): 3}, spread=0), "-k", 1).out.splitlines()
    assert lines[4].split() == ["Level", "Stride", "Width", "Height", "In", "cells", "Boxes"]
    assert lines[5].split() == ["0", "32", "48.00", "64.00", "1.50", "×", "2.00", "100.0%"]
    assert lines[-1] == "Mean IoU 100.00%"


def test_sizes_and_ratios_are_printed_as_such():
    lines = run("kmeans", clusters({(60, 60): 9}), "-c", "retinanet").out.splitlines()
    assert " ".join(lines[5].split()) == "0 8 32, 40, 50 0.5, 1, 2" and not lines[10]


@pytest.mark.parametrize(
    ("name", "last_step"),
    [
        ("yolov3", "anchorprep export 'my $a.yaml' --to darknet"),
        ("ssdlite", "anchorprep export 'my $a.yaml' --to torchvision"),
        ("tinyssd", "anchorprep encode set.json -c 'my $a.yaml' -o shards"),
        ("yolov5", "python train.py --data DATA.yaml --cfg MODEL.yaml --weights WEIGHTS.pt --noautoanchor --img 640"),
    ],
)
def test_what_to_do_next_is_printed_as_shell_lines(source, name, last_step):
    assert run("kmeans", source, "-c", name, "-o", "my $a.yaml").out.splitlines()[-1].startswith(f"  {last_step}")


@pytest.mark.parametrize("method", ["iou-mean", "euclidean"])
def test_the_papers_recipes_score_lower(source, method):
    assert summary("kmeans", source, "--method", method)["mean_iou"] < summary("kmeans", source, "-k", 5)["mean_iou"]


def test_yolov5_is_fitted_by_its_own_measure(source):
    by_ratio, by_iou = (summary("kmeans", source, "-c", "yolov5", "--objective", name) for name in ("ratio", "iou"))
    assert by_ratio["objective"] == "ratio" and by_ratio["fitness"] > by_iou["fitness"]


def test_retinanet_keeps_its_form(source):
    fitted = summary("kmeans", source, "-c", "retinanet", "--objective", "iou", "-o", "a.yaml")
    assert fitted["mean_iou"] > fitted["previous_mean_iou"]
    levels = anchorprep.load_config("a.yaml").levels
    np.testing.assert_allclose(levels[4].sizes, np.multiply(levels[0].sizes, 16), atol=0.1)
    assert summary("encode", source, "-c", "a.yaml", "-o", "out")["anchors"] == fitted["anchors"]


def test_a_sweep(source):
    swept = summary("kmeans", source, "-c", "yolov3-tiny", "--sweep", "1-8", "--plot", "a.svg", "-j", 1)
    scores = [row["mean_iou"] for row in swept["sweep"]]
    assert scores == sorted(scores) and scores[3] == summary("kmeans", source, "-k", 4)["mean_iou"]
    assert all(0.2 < row["held_out_iou"] != row["mean_iou"] for row in swept["sweep"])
    assert swept["suggested_k"] == len(swept["anchors"]) in (2, 4, 6, 8) and "<svg" in Path("a.svg").read_text()


def test_a_sweep_scores_each_k_on_images_that_it_was_not_fitted_on():
    sizes = {str(n): (416, 416) for n in range(5)}
    boxes = [(str(n), "ant", 0, 0, 10 * 2**n, 10 * 2**n) for n in range(5)]
    source = support.write_coco(support.coco(sizes, boxes))
    for seed in range(4):  # each holds out one square, which overlaps the next size by a quarter
        (row,) = summary("kmeans", source, "--sweep", "4-4", "--seed", seed)["sweep"]
        assert row["held_out_iou"] == pytest.approx(0.25, abs=0.01)


def test_a_sweep_stops_at_the_true_number_of_shapes():
    sizes = {str(n): (416, 416) for n in range(20)}
    boxes = [(stem, "ant", 0, 0, side + int(stem) / 10, side) for stem in sizes for side in (20, 80, 300)]
    assert (
        summary("kmeans", support.write_coco(support.coco(sizes, boxes)), "--sweep", "1-6", "-j", 1)["suggested_k"] == 3
    )
    assert [row["held_out_iou"] for row in summary("kmeans", support.write_coco(), "--sweep", "2-9")["sweep"]] == [
        None
    ] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-c", "yolov5", "-k", 5], "use 3 or 6"),
        (["-c", "yolov3", "-k", 5, "--objective", "iou"], "use 3 or 6"),
        (["-k", 1000], "limit of 128"),
        (["-c", "retinanet", "-k", 9], "5 levels × 3 ratios"),
        *((["-c", name, "-k", 10], "leave out -k") for name in ("ssd300", "tinyssd", "atss")),
        (["--plot", "a.txt"], ".png"),
    ],
)
def test_refusals(source, flags, message):
    assert message in refusal("kmeans", source, *flags)


def test_no_output_replaces_a_source(source):
    support.write_yolo()
    write("yolo/data.yaml", "train: images\nnc: 3")
    os.symlink(source, "link.yaml")
    summary("encode", source, "-c", "yolov2", "-o", "out")
    before = support.snapshot(".")
    for read, written in [(source, source), (source, "link.yaml"), ("yolo/data.yaml", "yolo/labels/one.txt")]:
        assert "is an input" in refusal("kmeans", read, "-k", 1, "-o", written, "--overwrite")
    assert "data set" in refusal("kmeans", source, "-o", "out/manifest.json")
    assert "not a file that decode wrote" in refusal("decode", "out", "-o", source)
    assert support.snapshot(".") == before


def test_a_fit_on_the_grid_shows_the_figures_that_judge_it(source):
    fitted = summary("kmeans", source, "-c", "retinanet", "--size", 128, "-o", "a.yaml")
    checked = summary("check", source, "-c", "a.yaml")
    assert (fitted["placed_iou"], fitted["matched"]) == (checked["placed_iou"], checked["matched"])
    assert f"Placed IoU {checked['placed_iou']:.2%}" in run("kmeans", source, "-c", "a.yaml").out


def test_a_sweep_needs_free_anchors(source):
    assert "compare fits with -k" in refusal("kmeans", source, "-c", "retinanet", "--sweep", "1-12")


def test_the_printed_encode_line_reads_the_same_boxes_and_stores_photos_where_there_are_any():
    folder = support.write_voc(lambda text: text.replace("bee</name><difficult>0", "bee</name><difficult>1"))
    command = ("kmeans", folder, "-k", 1, "--difficult", "--voc-origin", 0, "-o", "a.yaml")
    line = "anchorprep encode voc -c a.yaml -o shards --voc-origin 0 --difficult"
    assert summary(*command)["next_steps"][0] == line
    support.write_images("voc/JPEGImages")
    assert summary(*command)["next_steps"][0] == f"{line} --with-images"
    assert summary(*line.split()[1:], "--with-images")["ignored"] == 0
