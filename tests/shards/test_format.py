import hashlib
import json
from pathlib import Path

import duckdb
import numpy as np
import pandas
import polars
import pyarrow.parquet as pq
import pytest

from anchorprep import Encoder, ShardDataset, box_iou, load_config
from tests.support import (
    DATA,
    NAMES,
    coco,
    refusal,
    rows_of,
    snapshot,
    summary,
    white_box,
    write,
    write_coco,
    write_photographed,
)


def test_a_row_by_hand():
    summary("encode", write_coco(), "-c", "yolov2", "--resize", "letterbox", "-o", "out")
    row = rows_of("out")[0]  # 400 × 300 becomes 416 × 312, with 52 above
    assert [row[name] for name in ("image_id", "file_name", "source", "width", "pad_y")] == ["1", "one.jpg", 0, 400, 52]
    assert (row["box_id"], row["box_class"], row["box_status"]) == ([1, 2], [1, 0], ["assigned"] * 2)
    np.testing.assert_allclose(row["box_xyxy"][1], [208, 208, 416, 364])
    assert [row[name][1] for name in ("target_box", "level", "grid_y", "grid_x", "anchor")] == [1, 0, 8, 9, 3]
    expected = [0.75, 0.9375, np.log(208 / 32 / 7.88282), np.log(156 / 32 / 3.52778)]
    np.testing.assert_allclose([row[name][1] for name in ("tx", "ty", "tw", "th")], expected, atol=1e-6)


def test_the_folder_opens_in_each_reader(source):
    targets = summary("encode", source, "-c", "retinanet", "--size", 256, "--shard-size", 25, "-o", "out")["targets"]
    assert sorted(snapshot("out")) == [*(f"data/part-0000{n}.parquet" for n in range(3)), "manifest.json"]
    assert sum(map(len, pq.read_table("out/data")["tx"])) == targets
    assert pandas.read_parquet("out/data")["tx"].map(len).sum() == targets
    assert polars.read_parquet("out/data")["tx"].list.len().sum() == targets
    assert duckdb.sql("select sum(len(tx)) from 'out/data/*.parquet'").fetchall() == [(targets,)]


def test_the_same_input_gives_the_same_bytes_wherever_it_lies(source, tmp_path):
    with open(source) as file:
        moved = write_coco(dict(reversed(json.load(file).items())), tmp_path / "elsewhere" / "other.json")
    summary("encode", source, "-c", "ssd300", "-o", "a")
    summary("encode", moved, "-c", "ssd300", "-o", tmp_path / "b")
    assert snapshot("a") == snapshot("b")


def test_what_format_version_1_wrote_still_opens():
    """These files are never written again: they stand for those that users hold."""
    folder = DATA / "version-1"
    assert summary("verify", folder / "shards", "--against", folder / "source.json")["stale"] is False
    dataset = ShardDataset(folder / "shards")
    assert dataset.config == load_config(folder / "anchors.yaml") == load_config(folder / "shards")
    stored = dataset.batch([0]).targets
    np.testing.assert_allclose(Encoder(dataset.config).encode([stored.box_xyxy]).values, stored.values, atol=1e-6)


@pytest.mark.parametrize("name", ["yolov3", "ssd300", "atss"])
def test_the_stored_iou_is_that_with_the_slots_anchor(source, name):
    summary("encode", source, "-c", name, "--resize", "stretch", "-o", "out")
    dataset = ShardDataset("out")
    targets = dataset.batch(range(60)).targets
    boxes, anchors = targets.box_xyxy[targets.box_row], dataset.encoder.anchors[dataset.encoder.slots(targets)]
    if name == "yolov3":  # shapes alone
        boxes, anchors = (np.hstack([0 * xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]) for xyxy in (boxes, anchors))
    np.testing.assert_allclose(targets.iou, box_iou(boxes, anchors).diagonal(), atol=1e-5)


def test_version_1_rows_gain_their_input_size_and_decode_as_they_did():
    dataset = ShardDataset(DATA / "version-1" / "shards")
    assert (dataset[0]["input_width"], dataset[0]["input_height"], dataset.size) == (640, 640, (640, 640))
    assert summary("decode", DATA / "version-1" / "shards", "-o", "back.json")["boxes"] == 3


def test_what_format_version_2_wrote_still_opens():
    folder = DATA / "version-2"
    assert summary("verify", folder / "shards", "--against", DATA / "version-1" / "source.json")["ap"] == 1
    assert ShardDataset(folder / "shards").size == (352, 448)


def test_a_folder_of_an_unknown_version_is_no_config_either(source):
    summary("encode", source, "-c", "yolov3", "-o", "out")
    write("out/manifest.json", json.dumps(json.loads(Path("out/manifest.json").read_text()) | {"format_version": 99}))
    assert "version 99 is unknown" in refusal("check", source, "-c", "out")


@pytest.mark.parametrize("version", [1, 2])
def test_older_versions_gain_the_new_columns(version):
    for row in ShardDataset(DATA / f"version-{version}" / "shards"):
        assert row["target_class"].tolist() == row["box_class"][row["target_box"]].tolist()
        assert [reason is None for reason in row["box_lost_reason"]] == (row["box_status"] != "lost").tolist()


def test_what_format_version_3_wrote_still_opens():
    dataset = ShardDataset(DATA / "version-3" / "shards")
    assert summary("verify", dataset.folder)["images"] == 2
    batch = dataset.batch([0, 1])
    np.testing.assert_allclose(list(map(white_box, batch.pixels)), batch.targets.box_xyxy, atol=1)


def test_a_lost_box_has_its_reason():
    boxes = [("one", "ant", 0, 0, 20, 20), ("one", "bee", 1, 1, 21, 21)]
    summary("encode", write_coco(coco(boxes=boxes)), "-c", "yolov2", "-o", "out")
    row = rows_of("out")[0]
    assert (row["box_status"], row["box_lost_reason"], row["target_class"]) == (
        ["lost", "assigned"],
        ["slot_taken", None],
        [1],
    )


@pytest.mark.parametrize(
    ("preset", "tx", "th"),
    [
        ("yolov3", "σ(t), after the sigmoid = centre x / stride − grid_x", "ln(h / anchor h)"),
        (
            "yolov5",
            "σ(t), after the sigmoid = (centre x / stride − grid_x − ½) / k + ½, with k = 2, 2, 2 by level",
            "σ(t), after the sigmoid = √(h / anchor h) / 2",
        ),
        ("tinyssd", "10 · (x − anchor x) / anchor w, of the centres", "5 · ln(1e-06 + h / anchor h)"),
    ],
)
def test_each_column_says_what_it_holds(preset, tx, th):
    summary("encode", write_coco(), "-c", preset, "-o", "out")
    said = {field.name: field.metadata[b"description"].decode() for field in pq.read_table("out/data").schema}
    assert all(said.values()) and (said["tx"], said["th"]) == (f"For each target: {tx}", f"For each target: {th}")


def test_hugging_face_sees_images_class_names_and_two_splits():
    datasets = pytest.importorskip("datasets")
    for split in ("train", "val"):
        summary("encode", write_photographed(3), "-c", "yolov3", "--with-images", "-o", split)
    loaded = datasets.load_dataset(
        "parquet", data_files={each: f"{each}/data/*" for each in ("train", "val")}, cache_dir="cache"
    )
    assert [loaded["val"].features[name].feature.names for name in ("box_class", "target_class")] == [NAMES] * 2
    assert loaded["train"][0]["image"].size == (416, 416)
    assert loaded["train"][1]["photo_sha256"] == hashlib.sha256(Path("images/p1.png").read_bytes()).hexdigest()
