"""Every option changes what it should, so that none can be ignored unnoticed."""

import os
from pathlib import Path

import pytest

from anchorprep.runtime.workers import Workers
from tests import support
from tests.support import coco, refusal, rows_of, run, summary, write, write_coco

COMMANDS = {"kmeans": ["-k", 1], "check": ["-c", "yolov2"], "encode": ["-c", "yolov2", "-o", "out", "--overwrite"]}
ASSIGNING = ["check", "encode"]


@pytest.fixture(params=COMMANDS)
def command(request):
    return [request.param, *COMMANDS[request.param]]


def test_seed(source):
    def fitted(seed):
        return summary("kmeans", source, "--method", "iou-mean", "-k", 12, "--seed", seed)["anchors"]

    assert fitted(1) == fitted(1) != fitted(2)


@pytest.mark.parametrize("name", ASSIGNING)
def test_rescue_iou(name):
    twins = [("one", "ant", 92, 85, 108, 115), ("one", "ant", 93, 86, 109, 116)]  # next best anchor: IoU 0.42
    given = (name, write_coco(coco({"one": (416, 416)}, twins)), *COMMANDS[name], "-c", "yolov3")
    assert [summary(*given, "--rescue-iou", floor)["rescued"] for floor in (0.41, 0.43)] == [1, 0]
    flags = [], ["--rescue"], ["--rescue-iou", 0.1, "--no-rescue"]
    assert [summary(*given, *each)["lost"] for each in flags] == [1, 0, 1]


def test_difficult(command):
    folder = support.write_voc(lambda text: text.replace("bee</name><difficult>0", "bee</name><difficult>1"))
    assert [summary(*command, folder, *flags)["ignored"] for flags in ([], ["--difficult"])] == [1, 0]


def test_split(command):
    support.write_yolo(labels="yolo/labels/a", images="yolo/images/a")
    support.write_yolo(sizes={"one": (400, 300)}, labels="yolo/labels/b", images="yolo/images/b")
    data = write("yolo/data.yaml", "train: images/a\nval: images/b\nnc: 3")
    assert [summary(*command, data, *flags)["images"] for flags in ([], ["--split", "val"])] == [3, 1]


def test_force(command):
    source = write_coco(coco(boxes=[*support.BOXES, *(("one", "ant", 5, 5, 5, 9 + n) for n in range(4))]))
    assert "--force" in refusal(*command, source)
    assert summary(*command, source, "--force")["skipped"] == {"no_area": 4}


def test_voc_origin(command):
    folder = support.write_voc()
    found = [summary(*command, folder, *flags) for flags in ([], ["--voc-origin", 0])]
    assert [each["voc_origin"] for each in found] == [1, 0] and found[0]["mean_iou"] != found[1]["mean_iou"]


def test_classes_images_and_image_size(command):
    folder = support.write_yolo(images="photos")
    assert summary(*command, folder, "--images", "photos", "--classes", "bee")["skipped"] == {"class_not_selected": 2}
    assert summary(*command, folder, "--image-size", "400x300")["boxes"] == 3


def test_size_and_resize(command, source):
    found = summary(*command, source, "--size", "320x256", "--resize", "pad")
    assert (found["size"], found["resize"]) == ([320, 256], "pad")
    assert found["mean_iou"] != summary(*command, source, "--size", "320x256")["mean_iou"]


@pytest.mark.parametrize("name", ASSIGNING)
def test_keep_anchors(source, name):
    anchors = summary("kmeans", source, "-k", 2, "-o", "a.yaml")["anchors"]
    given = (name, source, *COMMANDS[name], "-c", "a.yaml", "--size", 608)
    assert "--keep-anchors" in refusal(*given)
    found = summary(*given, "--keep-anchors")
    assert (found["size"], found["anchors"]) == ([608, 608], anchors)


@pytest.mark.parametrize("name", ASSIGNING)
def test_pasted_anchors_and_their_units(source, name):
    found = summary(name, source, *COMMANDS[name], "--anchors", "1,2, 3,4", "--anchor-units", "cells")
    assert found["anchors"] == [[32, 64], [96, 128]]


def test_shard_size(source):
    assert summary("encode", source, "-c", "yolov3", "--shard-size", 25, "-o", "out")["shards"] == 3
    assert len(os.listdir("out/data")) == 3 and len(rows_of("out")) == 60


def test_jobs_reach_the_workers(command, source, monkeypatch):
    asked = []
    start = Workers.__init__
    monkeypatch.setattr(Workers, "__init__", lambda self, *a, **k: (asked.append(a), start(self, *a, **k))[1])
    summary(*command, source, "-j", 3)
    assert asked[0] == (3, None)


def test_verify_takes_images_and_several_sources_in_any_place():
    sources = [write_coco(), support.write_yolo(images="pictures")]
    summary("encode", *sources, "--images", "pictures", "-c", "yolov3", "-o", "out")
    assert summary("verify", "--against", *sources, "--images", "pictures", "out")["stale"] is False
    assert "--images" in refusal("verify", "out", "--against", *sources)


def test_decode_overwrite(source):
    summary("encode", source, "-c", "yolov3", "-o", "out")
    assert "--overwrite" in refusal("decode", "out", "-o", write("mine.json", "{}"))
    assert run("decode", "out", "-o", "mine.json", "--overwrite").code == 0
    assert "annotations" in Path("mine.json").read_text()


def test_crowd(command):
    document = coco()
    document["annotations"][0]["iscrowd"] = document["annotations"][1]["iscrowd"] = 1
    assert "pass --crowd" in run(*command, write_coco(document)).err
    document["annotations"][0]["ignore"] = 1
    assert [summary(*command, write_coco(document), *flags)["ignored"] for flags in ([], ["--crowd"])] == [2, 1]


@pytest.mark.parametrize("flag", ["--crowd", "--difficult"])
def test_verify_reads_as_encode_did(source, flag):
    folder = support.write_voc(lambda text: text.replace("bee</name><difficult>0", "bee</name><difficult>1"))
    summary("encode", source, folder, "-c", "yolov3", "-o", "out", flag)
    assert summary("verify", "out", "--against", source, folder)["stale"] is False


def test_the_folder_may_follow_the_sources_of_verify(source):
    summary("encode", source, "-c", "yolov3", "-o", "out")
    assert summary("verify", "--against", source, "out")["stale"] is False
    assert "give the encoded folder" in refusal("verify", "--against", source)


def test_sources_stand_on_one_side_of_val(source):
    other, third = write_coco(path="b.json"), write_coco(path="c.json")
    assert "both sides of --val" in refusal("check", source, f"--val={other}", "-c", "yolov3", third)
    assert summary("check", "--val", other, source, "-c", "yolov3")["val"]["images"] == 3
    assert summary("check", source, "--val", other, "--val", third, "-c", "yolov3")["val"]["images"] == 6


def test_help_groups_its_options_and_shows_no_python_types():
    out = run("encode", "--help").out
    assert out.index("Photos:") < out.index("--with-images", out.index("Photos:")) < out.index("Gates for CI:")
    assert "<list" not in out and "<str>" not in out
