import io
import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from anchorprep import ShardDataset
from anchorprep.shards import images
from anchorprep.shards import write as writing
from tests import support
from tests.support import refusal, rows_of, run, snapshot, summary, white_box, write, write_photographed

ENCODE = ("encode", "set.json", "-c", "yolov5", "--size", 128, "--with-images", "-o")


@pytest.mark.parametrize(
    ("suffix", "flags", "kind"),
    [
        (".png", [], "PNG"),
        (".jpg", [], "JPEG"),
        (".jpg", ["--image-format", "png"], "PNG"),
        (".bmp", ["--image-format", "jpeg"], "JPEG"),
    ],
)
def test_pixels_and_boxes_agree_in_any_reader(suffix, flags, kind):
    write_photographed(5, suffix)
    summary(*ENCODE, "out", *flags)
    for row in rows_of("out"):
        image = Image.open(io.BytesIO(row["image"]["bytes"]))
        assert (image.format, image.mode, image.size) == (kind, "RGB", (128, 128))
        assert row["image"]["path"] == Path(row["file_name"]).stem + {"PNG": ".png", "JPEG": ".jpg"}[kind]
        np.testing.assert_allclose(white_box(np.asarray(image)), row["box_xyxy"][0], atol=1)
    assert json.loads(pq.read_table("out/data").schema.metadata[b"huggingface"])["info"]["features"]["image"] == {
        "_type": "Image"
    }


def test_shards_and_row_groups_are_cut_by_bytes_whatever_the_workers(monkeypatch):
    monkeypatch.setattr(writing, "_ROW_GROUP_BYTES", 3000)
    monkeypatch.setattr(writing, "_SHARD_BYTES", 10_000)
    write_photographed(40)
    summary(*ENCODE, "one", "-j", 1)
    summary(*ENCODE, "two", "-j", 2)
    assert snapshot("one") == snapshot("two")
    shards = [pq.ParquetFile(path) for path in sorted(Path("one/data").iterdir())]
    assert len(shards) > 2
    for shard in shards[:-1]:
        groups = [shard.read_row_group(n)["image_bytes"].to_pylist() for n in range(shard.num_row_groups)]
        assert all(sum(sizes[:-1]) < 3000 <= sum(sizes) for sizes in groups[:-1])
        assert sum(map(sum, groups)) - groups[-1][-1] < 10_000 <= sum(map(sum, groups))
    stored = [np.asarray(Image.open(io.BytesIO(row["image"]["bytes"]))) for row in rows_of("one")]
    np.testing.assert_array_equal(ShardDataset("one").batch(range(40)).pixels, stored)


def spoil_three():
    write_photographed(6)
    os.remove("images/p1.png")
    write("images/p2.png", Path("images/p2.png").read_bytes()[:90])
    Image.new("L", (9, 9)).save("images/p4.png")


def test_one_run_names_every_bad_photo_and_writes_nothing():
    spoil_three()
    message = refusal(*ENCODE, "out")
    assert all(word in message for word in ("p1.png", "p2.png", "p4.png", "3 of 6", "--skip-bad-images"))
    assert not os.path.exists("out")


def test_skipped_photos_are_accounted_for():
    spoil_three()
    found = summary(*ENCODE, "out", "--skip-bad-images")
    assert found["skipped"] == {"damaged_image": 1, "no_image": 1, "wrong_image_size": 1}
    assert (found["images"], found["boxes"], found["assigned"]) == (3, 6, 3)
    assert [image["image_id"] for image in found["bad_images"]] == ["2", "3", "5"]
    assert [row["file_name"] for row in rows_of("out")] == ["p0.png", "p3.png", "p5.png"]
    assert summary(*ENCODE, "out", "--skip-bad-images")["up_to_date"]
    assert not summary("verify", "out", "--against", "set.json")["stale"]


def test_without_any_photo_nothing_can_be_skipped(source):
    assert "no box is left" in refusal(*ENCODE, "out", "--skip-bad-images")
    assert "go with --with-images" in refusal("encode", source, "-c", "yolov3", "-o", "out", "--skip-bad-images")


def test_a_changed_photo_makes_the_folder_out_of_date():
    write_photographed(3)
    summary(*ENCODE, "out")
    assert summary(*ENCODE, "out")["up_to_date"]
    Image.open("images/p1.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("images/p1.png")
    assert "--overwrite" in refusal(*ENCODE, "out")
    result = run("verify", "out", "--against", "set.json")
    assert result.code == 1 and "photos have changed" in result.err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xff\xd8 cut short", "does not decode"),
        (cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1].tobytes(), "input's size"),
    ],
    ids=["cut", "small"],
)
def test_verify_decodes_each_image(monkeypatch, data, message):
    monkeypatch.setattr(images, "_encoded", lambda *_: data)
    write_photographed(3)
    summary(*ENCODE, "out")
    result = run("verify", "out")
    assert result.code == 1 and message in result.err


def test_show_needs_no_photos_but_the_shards():
    write_photographed(3)
    summary(*ENCODE, "out")
    shutil.rmtree("images")
    assert summary("show", "out", 2, "-o", "a.png")["photo"].endswith("part-00000.parquet")


def test_bad_photos_are_grouped_by_cause_and_say_where_they_were_sought():
    write_photographed(9)
    for number in range(5):
        os.remove(f"images/p{number}.png")
    first, last = refusal(*ENCODE, "out").splitlines()[-2:]
    assert (
        first.endswith(f"5 missing from {os.path.abspath('images')}: p0.png, p1.png, p2.png and 2 more")
        and "5 of 9" in last
    )
    assert "--force" in refusal(*ENCODE, "out", "--skip-bad-images")
    assert summary(*ENCODE, "out", "--skip-bad-images", "--force")["photo_folder"] == os.path.abspath("images")


def test_a_size_that_is_two_pixels_off_is_a_repair():
    write_photographed(3)
    photo = Image.open("images/p1.png")
    photo.resize((photo.width + 2, photo.height - 1)).save("images/p1.png")
    assert summary(*ENCODE, "out")["repaired"] == {"image_size": 1} and summary(*ENCODE, "out")["up_to_date"]
    batch = ShardDataset("out").batch([1])
    np.testing.assert_allclose([white_box(batch.pixels[0])], batch.targets.box_xyxy, atol=1)


def test_stored_jpegs_keep_their_detail():
    write_photographed(1, ".jpg")
    size = Image.open("images/p0.jpg").size
    Image.effect_noise(size, 40).save("images/p0.jpg", quality=95)
    for name in ("jpeg", "png"):
        summary(*ENCODE, name, "--image-format", name)
    assert np.abs(ShardDataset("jpeg")[0]["pixels"].astype(int) - ShardDataset("png")[0]["pixels"]).mean() < 3.5


def test_turned_photos_are_counted_and_the_shards_remember_to_ignore_exif():
    support.write_yolo(images=None)
    support.write_images("yolo/images", orientation=6)
    command = ("encode", "yolo", "--with-images", "-c")
    assert "3 of 3 photos were turned" in run(*command, "yolov3", "-o", "turned").err
    assert "turned" not in run(*command, "yolov3", "-o", "stored", "--exif", "ignore").err
    summary(*command, "stored", "-o", "again")
    assert [rows_of(folder)[0]["width"] for folder in ("turned", "stored", "again")] == [400, 300, 300]
    assert not summary("verify", "stored", "--against", "yolo")["stale"]


def test_deep_photos_need_a_range_which_the_shards_pass_on():
    support.write_deep([4095, 200])
    assert "--pixel-range=0,4095" in refusal(*ENCODE, "out") and not os.path.exists("out")
    summary(*ENCODE, "out", "--pixel-range", "0,4095")
    summary("encode", "set.json", "-c", "out", "--with-images", "-o", "val")
    assert [row["pixels"].max() for row in ShardDataset("val")] == [255, 12]
    for wrong in ("9", "9,1", "0,inf"):
        assert "--pixel-range" in refusal(*ENCODE, "other", "--pixel-range", wrong)


def test_an_image_at_the_inputs_limit_loads():
    assert (
        images.decode_image(cv2.imencode(".jpg", np.zeros((16_384, 16_384), np.uint8))[1].tobytes()).shape[0] == 16_384
    )
