import numpy as np
import pytest

import anchorprep
from anchorprep import Encoder, box_iou
from anchorprep.detector.placement import Placed
from tests import support
from tests.support import clusters, coco, run, summary, write, write_coco


def test_placed_iou_and_matched_against_the_whole_matrix(source):
    placed = Placed.of(annotations := anchorprep.read(source), anchorprep.load_config("ssd300").resizing)
    best = box_iou(placed.corners().T[~annotations.box_ignored], Encoder("ssd300").anchors).max(axis=1)
    found = summary("check", source, "-c", "ssd300")
    assert (found["placed_iou"], found["matched"]) == pytest.approx((best.mean(), (best >= 0.5).mean()), abs=1e-5)
    assert found["matched"] < found["recall"] and found["slots_per_image"] == 8732


@pytest.mark.parametrize(
    ("name", "box", "reason", "matched"),
    [
        ("yolov3", (101, 101, 141, 141), "slot_taken", 1),
        ("yolov5", (9, 9, 10, 400), "no_anchor_within_limit", 0.5),
        ("atss", (1.1, 1.1, 2, 2), "no_anchor_centre_inside", 0.5),
    ],
)
def test_each_lost_box_has_its_reason(name, box, reason, matched):
    source = write_coco(coco({"one": (416, 416)}, [("one", "ant", 100, 100, 140, 140), ("one", "ant", *box)]))
    found = summary("check", source, "-c", name)
    assert (found["lost_reasons"], found["matched"]) == ({reason: 1}, matched)
    assert (found["placed_iou"] is None) == (name != "atss")


def crowd():
    """Rows of equal boxes 6 px apart, which only a finer grid can part."""
    sizes = {str(image): (416, 416) for image in range(20)}
    boxes = [(image, "ant", x + int(image), 50, x + int(image) + 5, 55) for image in sizes for x in range(0, 300, 6)]
    return write_coco(coco(sizes, boxes))


def test_each_option_is_what_the_change_really_gives():
    summary("kmeans", crowd(), "-c", "yolov3", "-o", "a.yaml")
    found = summary("check", "set.json", "-c", "a.yaml")
    assert found["verdict"] == "warn" and [row["change"] for row in found["options"]] == ["larger_input"] * 2 + [
        "finer_level"
    ]
    larger, finer = found["options"][0], found["options"][-1]
    real = summary("check", "set.json", "-c", "a.yaml", "--size", larger["size"][0], "--keep-anchors")
    assert all(larger[key] == real[key] for key in ("lost", "recall", "mean_iou", "slots_per_image", "strides"))
    assert (finer["strides"], finer["lost"], finer["slots_per_image"]) == ([4, 8, 16, 32], 0, 10647 + 3 * 104**2)
    assert "A further level at stride 4" in run("check", "set.json", "-c", "a.yaml").out


def test_options_on_a_large_set_are_estimates(monkeypatch):
    exact = summary("check", crowd(), "-c", "yolov2")["options"]
    monkeypatch.setattr("anchorprep.fitting.boxes._SAMPLE_BOXES", 500)
    for estimate, row in zip(summary("check", "set.json", "-c", "yolov2")["options"], exact, strict=True):
        assert (
            estimate["estimated"] and not row["estimated"] and estimate["lost"] == pytest.approx(row["lost"], rel=0.05)
        )


def test_the_verdicts_and_the_gate_on_a_refit():
    source = clusters({(20, 40): 300})
    stock = run("check", source, "-c", "yolov3", "--fail-on-refit", "--json")
    assert stock.code == 1 and '"verdict": "refit"' in stock.out and "--fail-on-refit" in stock.err
    fitted, refit = (
        summary("kmeans", source, "-c", "yolov3", "-o", "a.yaml"),
        summary("check", source, "-c", "yolov3")["refit"],
    )
    assert (refit["anchors"], refit["mean_iou"]) == (fitted["anchors"], fitted["mean_iou"])
    assert refit["gain"] == pytest.approx(fitted["mean_iou"] - fitted["previous_mean_iou"], abs=2e-6)
    found = summary("check", source, "-c", "a.yaml", "--fail-on-refit")
    assert (found["verdict"], found["options"], found["refit"]["gain"]) == ("good", [], 0)
    assert '"verdict": "fail"' in run("check", source, "-c", "a.yaml", "--min-iou", 1, "--json").out


def test_boxes_that_no_anchor_overlaps_well_are_no_good_verdict():
    summary("kmeans", clusters({(1, 1): 200}), "-c", "ssd300", "-o", "a.yaml")
    found = summary("check", "set.json", "-c", "a.yaml")
    assert (found["verdict"], found["matched"]) == ("warn", 0)


def test_small_is_split_where_most_boxes_are():
    found = summary("check", clusters({(5, 5): 30, (12, 12): 20, (50, 50): 40}), "-c", "yolov3")
    assert [(group["name"], group["boxes"]) for group in found["by_small_size"]] == [
        ("under 8²", 30),
        ("8² to 16²", 20),
    ]
    assert "small (under 8²)" in run("check", "set.json", "-c", "yolov3").out
    assert summary("check", clusters({(5, 5): 30, (50, 50): 40}), "-c", "yolov3")["by_small_size"] == []


@pytest.mark.parametrize(
    ("shapes", "name", "difference"),
    [
        ({(20, 40): 150}, "ant", None),
        ({(10, 20): 150}, "ant", "for a typical box, box size is"),
        ({(40, 20): 150}, "ant", "height over width"),
        ({(20, 40): 150}, "bee", "in val but none in train: 'bee'"),
    ],
)
def test_val_is_scored_apart_and_compared(shapes, name, difference):
    summary("kmeans", clusters({(20, 40): 300}), "-c", "yolov3", "-o", "a.yaml")
    val = clusters(shapes, name=name, path="val.json", seed=1)
    found, alone = summary("check", "set.json", "-c", "a.yaml", "--val", val), summary("check", val, "-c", "a.yaml")
    assert found["boxes"] == 300 and found["val"].items() <= alone.items()
    assert found["verdict"] == ("warn" if difference else "good")
    assert difference in found["val_differences"][0] if difference else found["val_differences"] == []
    assert "Train" in run("check", "set.json", "-c", "a.yaml", "--val", val).out


def test_val_is_held_to_the_gates_and_may_be_a_data_files_own_split():
    support.write_yolo(labels="yolo/labels/a", images="yolo/images/a")
    support.write_yolo(sizes={"one": (400, 300)}, labels="yolo/labels/b", images="yolo/images/b")
    write("yolo/labels/b/gone.txt", "0 0.5 0.5 0.1 0.1")
    data = write("yolo/data.yaml", "train: images/a\nvalidation: images/b\nnc: 3")
    assert summary("check", data, "--val", data, "-c", "yolov3")["val"]["images"] == 1
    assert "in --val" in run("check", data, "--val", data, "-c", "yolov3", "--max-skipped", 0).err


def test_class_shares_that_differ_by_more_than_chance():
    def split(path, bees):
        names = np.random.default_rng(0).choice(["ant", "bee"], 400, p=[1 - bees, bees])
        sizes = {str(image): (99, 99) for image in range(400)}
        return write_coco(coco(sizes, [(image, name, 0, 0, 20, 40) for image, name in zip(sizes, names)]), path)

    def differences(bees):
        return summary("check", split("a.json", 0.05), "--val", split("b.json", bees), "-c", "yolov3")[
            "val_differences"
        ]

    assert differences(0.08) == [] and "2-fold between the splits: 'bee'" in differences(0.4)[0]
    assert "in train but none in val: 'bee'" in differences(0)[0]


def test_a_class_that_gets_few_targets_is_never_good():
    sizes = {str(image): (416, 416) for image in range(400)}
    boxes = [(image, "ant", 0, 0, 20, 40) for image in sizes] + [("0", "bee", 1, 0, 21, 40)]
    found = summary("check", write_coco(coco(sizes, boxes[::-1])), "-c", "yolov2", "--anchors", "20,40")
    assert (found["verdict"], found["reason"]) == ("warn", "only 0.0% of the boxes of 'bee' get a target")
    assert found["options"] == []  # too few are lost for a table of changes


def test_a_gate_accepts_a_steady_share_of_lost_boxes():
    summary("kmeans", crowd(), "-c", "yolov3", "-o", "a.yaml")
    command = ("check", "set.json", "-c", "a.yaml")
    assert summary(*command)["reason"].endswith("% of the boxes get no target")
    assert summary(*command, "--min-recall", 0.7)["verdict"] == "good"


def test_a_refit_that_loses_fewer_boxes_is_the_first_option():
    source = clusters({(9, 12): 60, (90, 90): 40})
    found = summary("check", source, "-c", "yolov4-tiny")
    assert (found["lost"], found["options"][0]["change"], found["options"][0]["lost"]) == (60, "refit", 0)


def test_val_is_scored_by_the_same_rules(source):
    found = summary("check", source, "-c", "yolov3", "--rescue", "--val", source)
    assert found["rescued"] > 0 and found.items() >= found["val"].items()


def test_the_refit_of_yolov5_has_its_own_figures():
    source = clusters({(300, 3): 50, (60, 60): 50})
    found, fitted = (summary(command, source, "-c", "yolov5", "--size", 416) for command in ("check", "kmeans"))
    assert (found["best_possible_recall"], found["refit"]["best_possible_recall"]) == (0.5, 1)
    assert found["refit"]["fitness"] == fitted["fitness"]
