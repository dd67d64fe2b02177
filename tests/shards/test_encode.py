"""A second week: reused images, and the account of what changed."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from PIL import Image

from anchorprep.shards import images
from anchorprep.shards.destination import claim
from tests import support
from tests.shards.test_destination import DYING_PROGRAM, start_from, visible
from tests.support import DATA, ENVIRONMENT, refusal, run, snapshot, summary, write, write_coco, write_photographed

ENCODE = ("encode", "set.json", "-c", "yolov5", "--size", 128, "--with-images", "--shard-size", 4, "-j", 1, "-o")


@pytest.fixture
def a_week_later():
    """`old` lacks p0. Since then p3 has gone, p5 is another photo, p7's box has moved, and all ids are new."""
    document = json.loads(Path(write_photographed(10)).read_text())

    def without(gone, first_id):
        kept = [
            (image, box)
            for image, box in zip(document["images"], document["annotations"])
            if image["file_name"] != gone
        ]
        renumbered = [(image | {"id": n}, box | {"image_id": n}) for n, (image, box) in enumerate(kept, first_id)]
        write_coco(
            document | {"images": [pair[0] for pair in renumbered], "annotations": [pair[1] for pair in renumbered]}
        )

    without("p0.png", 1)
    summary(*ENCODE, "old")
    Image.open("images/p5.png").rotate(180).save("images/p5.png")
    document["annotations"][7]["bbox"][0] += 1
    without("p3.png", 2)
    summary(*ENCODE, "afresh")


def test_only_new_and_changed_photos_are_decoded_and_the_bytes_are_the_same(a_week_later, monkeypatch):
    decoded, decode = [], images.decode_photo
    monkeypatch.setattr(
        images, "decode_photo", lambda data, name, *rest: decoded.append(name) or decode(data, name, *rest)
    )
    assert summary(*ENCODE, "new", "--reuse", "old")["reused_images"] == 7
    assert list(map(os.path.basename, decoded)) == ["p0.png", "p5.png"]
    assert summary(*ENCODE, "old", "--overwrite")["reused_images"] == 7
    assert snapshot("new") == snapshot("old") == snapshot("afresh")


def test_encode_and_verify_tell_the_same_changes(a_week_later):
    changes = summary(*ENCODE, "new", "--reuse", "old")["changes"]
    assert changes == json.loads(run("verify", "old", "--against", "set.json", "--json").out)["changes"]
    assert changes["images"] == changes["photos"] == changes["boxes"] == {"added": 1, "removed": 1, "changed": 1}
    assert changes["first_files"] == {
        f"{kind}_{how}": [name]
        for kind, changed in (("images", "p7.png"), ("boxes", "p7.png"), ("photos", "p5.png"))
        for how, name in (("added", "p0.png"), ("removed", "p3.png"), ("changed", changed))
    }


def test_recall_before_and_after():
    boxes = [("one", "ant", 0, 0, 20, 20), ("one", "bee", 1, 1, 21, 21)]
    summary("encode", write_coco(support.coco(boxes=boxes[:1])), "-c", "yolov2", "-o", "out")
    out = run("encode", write_coco(support.coco(boxes=boxes)), "-c", "yolov2", "-o", "out", "--overwrite").out
    assert "Recall was 100.00%, and is 50.00%" in out and "Boxes added, first files: one.jpg" in out


def test_classes_are_compared_by_name():
    summary("encode", write_coco(), "-c", "yolov2", "-o", "out")
    changes = summary("encode", "set.json", "-c", "yolov2", "--classes", "grün,ant", "-o", "out", "--overwrite")[
        "changes"
    ]
    assert changes["by_class"] == [{"added": 0, "removed": 1, "changed": 0, "name": "bee"}]


def test_the_markdown_keeps_names_as_text_and_each_splits_summary(a_week_later):
    os.rename("images/p0.png", "images/<b>_0.png")
    write("set.json", Path("set.json").read_text().replace("p0.png", "<b>_0.png"))
    for folder in ("new", "new", "val"):
        summary(*ENCODE, folder, "--reuse", "old", "--markdown", "week.md")
    text = Path("week.md").read_text()
    assert text.count("## anchorprep encode") == 2 and "| Photos | 1 | 1 | 1 |" in text
    assert "Photos changed, first files: p5.png" in text and "&#60;b&#62;&#95;0.png" in text


@pytest.mark.parametrize(
    "flags", [["--size", 160], ["--image-format", "jpeg"], ["--exif", "ignore"], ["--pixel-range", "0,9"]]
)
def test_images_of_other_settings_are_not_reused(a_week_later, flags):
    assert summary(*ENCODE, "new", "--reuse", "old", *flags)["reused_images"] == 0


def test_old_shards_that_do_not_serve_are_passed_over_with_a_note(a_week_later, monkeypatch):
    write("old/data/part-00000.parquet", Path("old/data/part-00000.parquet").read_bytes()[::-1])
    for number, (folder, note, reused) in enumerate(
        [
            ("old", "damaged shards", 4),
            ("absent", "has no manifest", 0),
            (DATA / "version-3/shards", "another release", 0),
        ]
    ):
        result = run(*ENCODE, f"new{number}", "--reuse", folder, "--json")
        assert note in result.err and json.loads(result.out)["reused_images"] == reused
        assert snapshot(f"new{number}") == snapshot("afresh")
    monkeypatch.setattr(images, "_LIBRARIES", "OpenCV 9")
    assert summary(*ENCODE, "other", "--reuse", "afresh")["reused_images"] == 0


def test_deep_photos_are_judged_as_a_set_though_they_are_reused():
    support.write_deep([900, 65_535])
    summary(*ENCODE, "old")
    support.write_deep([900, 65_535, 50])
    assert summary(*ENCODE, "new", "--reuse", "old")["reused_images"] == 2
    support.write_deep([900])
    assert "--pixel-range=0,900" in refusal(*ENCODE, "dark", "--reuse", "old")


def test_a_killed_run_that_reuses_its_own_folder_leaves_the_old_data_set_or_the_new(a_week_later):
    whole, seen = [snapshot("old"), snapshot("afresh")], set()
    for step in count(1):
        start_from("old")
        command = [sys.executable, "-c", DYING_PROGRAM, step, 9, *ENCODE, "out", "--overwrite"]
        if subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True).returncode == 0:
            break
        if not os.path.exists("out/manifest.json"):  # within the commit's renames, which the next claim undoes
            with claim("out", overwrite=False):
                pass
        seen.add(whole.index(visible()))
    assert seen == {0, 1}


@pytest.mark.parametrize("flags", [["--with-images"], []])
def test_verify_without_the_photos_says_so(flags):
    support.write_voc(lambda text: text.replace("one.jpg", "IMG_1.jpg"))
    support.write_images("elsewhere", suffix=".png")
    summary("encode", "voc", "-c", "yolov3", "--images", "elsewhere", "-o", "out", *flags)
    result = run("verify", "out", "--against", "voc")
    assert result.code == 1 and "without the photos" in result.err and "stale" not in result.err
    shutil.rmtree("voc")
    assert "stale" in run("verify", "out", "--against", support.write_voc(boxes=support.BOXES[:2])).err


def test_a_new_class_is_refused_with_the_line_that_admits_it():
    summary("kmeans", write_coco(), "-k", 1, "-o", "a.yaml")
    write_coco(support.coco(boxes=[*support.BOXES, ("one", "no: way", 1, 1, 9, 9)], names=[*support.NAMES, "no: way"]))
    line = "classes: [ant, bee, grün, 'no: way']"
    assert f"`{line}`" in refusal("encode", "set.json", "-c", "a.yaml", "-o", "out")
    assert f"`{line}`" in run("check", "set.json", "-c", "a.yaml").err
