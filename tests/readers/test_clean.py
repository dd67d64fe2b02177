"""What holds for every format."""

import gzip
import json
import math

import pytest

from anchorprep import read
from tests import support
from tests.support import (
    BOXES,
    assert_reads,
    assert_refused,
    coco,
    rows_of,
    run,
    summary,
    with_extra,
    write,
    write_coco,
)


@pytest.mark.parametrize(
    ("box", "reason"),
    [
        ([400, 5, 10, 10], "outside_image"),
        ([-30, 5, 30, 10], "outside_image"),
        ([5, 5, 0, 10], "no_area"),
        ([5, 5, 1e-9, 10], "no_area"),
        ([50, 5, -10, 10], "inverted"),
        ([math.nan, 5, 10, 10], "bad_coordinates"),
        ([5, 5, math.inf, -math.inf], "bad_coordinates"),
        ([5, None, 10, 10], "bad_coordinates"),
        ([5, "five", 10, 10], "bad_coordinates"),
        ([5, 10**400, 10, 10], "bad_coordinates"),
        ([5, 5, 10], "bad_coordinates"),
        (None, "bad_coordinates"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_one_bad_box_costs_only_itself(box, reason):
    skipped = assert_reads(with_extra(bbox=box), skipped={reason: 1}).skipped
    assert list(skipped.faults()) == [f"set.json, record 2: {reason}"]


def test_a_repeat_is_skipped_unless_its_class_differs():
    assert assert_reads(with_extra(bbox=[8, 12, 100, 80], category_id=2), skipped={"duplicate": 1}).box_id[0] == 1
    assert_reads(with_extra(bbox=[8, 12, 100, 80]), [*BOXES, ("one", "ant", 8, 12, 108, 92)])


@pytest.mark.parametrize(("past", "repaired"), [(0.01, None), (30, {"clipped": 1})])
def test_clipping(past, repaired):
    assert_reads(
        with_extra(bbox=[-past, 290, 9 + past, 10 + past]), [*BOXES, ("one", "ant", 0, 290, 9, 300)], None, repaired
    )


def test_a_centre_on_the_far_edge_and_an_image_without_boxes():
    summary("encode", with_extra(bbox=[390, 290, 20, 20]), "-c", "yolov2", "-o", "out")
    first, _, empty = rows_of("out")
    assert (first["grid_x"][1], first["grid_y"][1]) == (12, 12)
    assert (empty["image_id"], empty["box_id"], empty["tx"]) == ("3", [], [])


@pytest.mark.parametrize("size", [{"width": 0}, {"height": None}, {"width": "wide"}])
def test_a_missing_size(size):
    document = coco()
    document["images"][1] |= size
    source = write_coco(document, "set/a.json")
    assert "two" not in str(assert_reads(source, BOXES[:2], {"no_image_size": 1}, images=2).file_name)
    assert_reads(source, repaired={"image_size": 1}, image_size="250x500")
    support.write_images("elsewhere/deep", orientation=6)
    assert_reads(source, repaired={"image_size": 1}, images_folder="elsewhere")
    support.write_images("set", orientation=8)
    assert_reads(source, repaired={"image_size": 1})


def test_crowd_and_difficult_boxes():
    assert read(with_extra(iscrowd=1)).box_ignored.tolist() == [False, True, False, False]
    folder = support.write_voc(lambda text: text.replace("bee</name><difficult>0", "bee</name><difficult>1"))
    assert read(folder).box_ignored.tolist() == [True, False, False]
    assert not read(folder, difficult=True).box_ignored.any()


def test_class_names_are_trimmed_and_case_twins_kept_apart():
    document = coco()
    document["categories"][:2] = [{"id": 1, "name": " Bee\t"}, {"id": 2, "name": "bee "}]
    annotations = read(write_coco(document))
    assert annotations.classes == ("Bee", "bee", "grün")
    assert "differ only in case" in annotations.warnings[0]


def test_odd_file_names():
    sizes, boxes = {"ü.v1.2": (400, 300)}, [("ü.v1.2", *BOXES[0][1:])]
    assert assert_reads(support.write_voc(str, sizes, boxes, suffix=".XML"), boxes, images=1).image_id[0] == "ü.v1.2"
    document = coco(sizes, boxes)
    document["images"][0]["file_name"] = "a\\b\\ü.JPG"
    assert read(write_coco(document, "SET.JSON")).file_name[0] == "a/b/ü.JPG"


def test_litter_is_passed_over():
    for name in ("._one.xml", ".DS_Store", "__MACOSX/one.xml", ".ipynb_checkpoints/one.xml"):
        write(f"voc/Annotations/{name}", b"\0\5")
    assert_reads(support.write_voc())


def test_gzip():
    packed = gzip.compress(json.dumps(coco()).encode())
    assert_reads(write("a.json.gz", packed))
    assert_refused(write("a.json.gz", packed[:-20]), "gzip")


def test_fewer_shapes_than_k():
    assert "set.json: there are only 3 distinct box shapes, fewer than k = 5" in support.refusal(
        "kmeans", write_coco(), "-k", 5
    )
    assert summary("kmeans", "set.json")["spare"].count(True) >= 2  # without a k, the others are spare


def test_a_misread_convention_is_refused_unless_forced():
    document = coco()
    for annotation in document["annotations"][1:]:
        annotation["bbox"][2:] = 400, 450
    assert_refused(write_coco(document), "2 of 3 boxes.*2 clipped by over 2 px.*--force")
    assert read("set.json", force=True).repaired == {"clipped": 2}


def test_no_usable_box():
    assert_refused(write_coco(coco(boxes=[])), "no usable box")
    assert_refused(write_coco(coco(boxes=[("one", "ant", 5, 5, 5, 9)])), "no usable box.*no_area", force=True)


def test_the_first_skips_are_named_on_stderr():
    document = support.random_coco(10)
    for annotation in document["annotations"][:8]:
        annotation["bbox"][2] = 0
    lines = run("kmeans", write_coco(document)).err.splitlines()
    assert lines[0].endswith("set.json, record 1: no_area") and len(lines) == 6


def test_classes_across_sources_and_configs():
    later = support.write_voc(boxes=[("one", "bee", 1, 1, 9, 9), ("one", "aardvark", 1, 1, 9, 9)])
    annotations = read([write_coco(), later])
    assert (annotations.classes, annotations.box_class.tolist()) == (
        ("ant", "bee", "grün", "aardvark"),
        [1, 0, 2, 1, 3],
    )
    assert read("set.json", classes=["grün", "x", "bee", "ant"]).box_class.tolist() == [2, 3, 0]
    assert_refused("set.json", "lacks.*'grün'.*--classes", classes=["ant", "bee"])


def test_a_subset():
    assert assert_reads(write_coco(), BOXES[:1], {"class_not_selected": 2}, subset=["bee"]).classes == ("bee",)
    assert_refused("set.json", "no class 'bea'", subset=["bea"])


def test_boxes_per_image():
    boxes = [("one", "ant", n % 200, n // 200, n % 200 + 9, n // 200 + 9) for n in range(20_001)]
    assert summary("check", write_coco(coco(boxes=boxes[:20_000])), "-c", "yolov3")["boxes"] == 20_000
    assert_refused(write_coco(coco(boxes=boxes)), "20,001 boxes, over the limit")


def test_decomposed_accents_name_the_same_class():
    document = coco()
    document["categories"][2]["name"] = "gru\u0308n"
    folder = support.write_voc(lambda text: text.replace("grün", "gru\u0308n"))
    support.write_yolo(names=["ant", "bee", "gru\u0308n"])
    assert read([write_coco(document), folder, "yolo"]).classes == ("ant", "bee", "grün")
    assert_reads("set.json", classes=["ant", "bee", "gru\u0308n"])
