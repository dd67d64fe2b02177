import json
from pathlib import Path

import pytest

from anchorprep import load_config
from anchorprep.detector.yaml_form import dump_config
from tests.support import BOXES, coco, refusal, run, summary, with_extra, write, write_coco


def test_figures_by_hand():
    boxes = [("one", "ant", 0, 0, 20, 20), ("one", "ant", 1, 1, 21, 21), ("one", "bee", 100, 100, 300, 150)]
    source = write_coco(coco({"one": (416, 416)}, boxes))
    found = summary("check", source, "-c", "yolov2", "--anchors", "20,20, 100,100")
    assert [found[key] for key in ("assigned", "rescued", "lost", "targets", "anchor_load")] == [2, 0, 1, 2, [1, 1]]
    assert found["mean_iou"] == pytest.approx((1 + 1 + 1 / 3) / 3)
    assert (found["recall"], found["best_possible_recall"]) == (2 / 3, 1)
    assert [(row["name"], row["boxes"], row["lost"]) for row in found["by_class"]] == [("ant", 2, 1), ("bee", 1, 0)]
    assert [(row["name"], row["recall"]) for row in found["by_size"]] == [("small", 0.5), ("large", 1)]


@pytest.mark.parametrize("name", ["yolov5", "ssd300", "retinanet"])
def test_check_and_encode_agree(source, name):
    encoded = summary("encode", source, "-c", name, "-o", "out")
    for key in ("shards", "up_to_date", "bad_images", "photo_folder", "reused_images", "changes"):
        del encoded[key]
    assert summary("check", source, "-c", name).items() >= encoded.items()


def test_the_refit_is_what_kmeans_gives(source):
    assert (
        summary("check", source, "-c", "yolov3")["refit"]["anchors"]
        == summary("kmeans", source, "-c", "yolov3")["anchors"]
    )


@pytest.mark.parametrize(
    ("gate", "passing", "failing"), [("--min-iou", 0.1, 0.99), ("--min-recall", 0.75, 0.8), ("--max-skipped", 1, 0)]
)
def test_gates(gate, passing, failing):
    with open(with_extra(bbox=[9, 13, 100, 80])) as file:
        document = json.load(file)
    document["annotations"].append({"image_id": 9})
    command = ("check", write_coco(document), "-c", "yolov2", "--json", gate)
    assert run(*command, passing).code == 0
    result = run(*command, failing)
    assert result.code == 1 and gate in result.err and json.loads(result.out)["failed"][0].startswith(gate)


def test_a_class_that_the_config_lacks_fails_the_check_with_a_report(source):
    write("a.yaml", dump_config(load_config("yolov3")) + "classes: [ant, bee]")
    result = run("check", source, "-c", "a.yaml", "--report", "r.html", "--markdown", "r.md")
    assert result.code == 1 and result.out.startswith("Fail: ")
    assert all("grün" in text for text in (result.err, Path("r.html").read_text(), Path("r.md").read_text()))
    assert "grün" in refusal("encode", source, "-c", "a.yaml", "-o", "out")
    known = write_coco(coco(boxes=BOXES[:2]), "known.json")  # it declares the class, but has no box of it
    assert summary("check", known, "-c", "a.yaml")["classes"] == ["ant", "bee"]
    assert run("check", known, "-c", "a.yaml", "--val", source).code == 1
