import json
import os
from pathlib import Path

import pytest

from tests import support
from tests.support import coco, refusal, run, summary, write, write_coco

ENCODE = ("encode", "set.json", "-c", "yolov3", "-o", "out")


def stamps():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in [Path("out"), *Path("out").rglob("*")]}


def test_a_rerun_writes_nothing(source):
    first, before = summary(*ENCODE), stamps()
    assert not first["up_to_date"]
    assert summary(*ENCODE) == summary(*ENCODE, "--overwrite") == first | {"up_to_date": True}
    assert "nothing was written" in run(*ENCODE).out and run(*ENCODE, "--min-iou", 1).code == 1
    assert stamps() == before


@pytest.mark.parametrize(
    "flags", [["--size", 608], ["--rescue"], ["--shard-size", 7], ["--classes", "ant"], ["--difficult"]]
)
def test_another_job_needs_overwrite(source, flags):
    summary(*ENCODE)
    assert "--overwrite" in refusal(*ENCODE, *flags)
    assert not summary(*ENCODE, *flags, "--overwrite")["up_to_date"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: write_coco(support.random_coco(60, seed=1)),
        lambda: os.remove("out/data/part-00000.parquet"),
        lambda: write("out/data/part-00000.parquet", Path("out/data/part-00000.parquet").read_bytes()[::-1]),
    ],
)
def test_other_boxes_or_a_damaged_shard_need_overwrite(source, change):
    summary(*ENCODE)
    change()
    assert "--overwrite" in refusal(*ENCODE)
    assert not summary(*ENCODE, "--overwrite")["up_to_date"] and run("verify", "out").code == 0


def changes(source):
    result = run("verify", "out", "--against", source, "--json")
    assert result.code == 1
    return json.loads(result.out)["changes"]


def test_what_changed():
    sizes = dict.fromkeys(["a", "b", "c", "d"], (400, 300))
    same, moved, renamed = ("a", "ant", 9, 9, 50, 50), ("b", "bee", 9, 9, 50, 50), ("b", "ant", 99, 99, 150, 150)
    support.write_voc(sizes=sizes, boxes=[("a", "bee", 5, 5, 20, 20), same, moved, renamed, ("c", "bee", 9, 9, 50, 50)])
    summary("encode", "voc", "-c", "retinanet", "-o", "out")
    assert summary("verify", "out", "--against", "voc")["changes"] is None

    os.remove("voc/Annotations/c.xml")
    now = [same, ("b", "bee", 9, 9, 50, 51), ("b", "wasp", 99, 99, 150, 150), ("e", "ant", 9, 9, 50, 50)]
    support.write_voc(sizes=dict.fromkeys(["a", "b", "d", "e"], (400, 300)), boxes=now)
    found = changes("voc")
    assert (found["images"], found["boxes"]) == (
        {"added": 1, "removed": 1, "changed": 2},
        {"added": 1, "removed": 2, "changed": 2},
    )
    assert [list(row.values()) for row in found["by_class"]] == [[1, 0, 0, "ant"], [0, 2, 1, "bee"], [0, 0, 1, "wasp"]]
    assert ["bee", "0", "2", "1"] in map(str.split, run("verify", "out", "--against", "voc").out.splitlines())


def test_new_ids_alone_change_no_box():
    summary("encode", write_coco(), "-c", "yolov3", "-o", "out")
    document = coco()
    for annotation in document["annotations"]:
        annotation["id"] += 10
    assert changes(write_coco(document))["by_class"] == []
    assert "No image or box differs" in run("verify", "out", "--against", "set.json").out


@pytest.mark.parametrize("edit", [{"bbox": [9, 12, 100, 80]}, {"category_id": 3}, {"id": 77}, {"image_id": 3}])
def test_one_edited_label_is_noticed_though_every_count_stays(edit):
    summary("encode", write_coco(document := coco()), *ENCODE[2:])
    document["annotations"][0] |= edit
    write_coco(document)
    assert "--overwrite" in refusal(*ENCODE)
    assert "set.json has changed" in run("verify", "out", "--against", "set.json").err


def test_what_another_release_wrote_is_not_up_to_date(source, monkeypatch):
    summary(*ENCODE)
    monkeypatch.setattr("anchorprep.shards.changes.__version__", "9.0.0")
    assert not summary(*ENCODE, "--overwrite")["up_to_date"]
