import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anchorprep import Encoder, InputError, ShardDataset
from tests import support
from tests.support import rows_of, summary, write, write_coco


@pytest.fixture
def dataset(source):
    summary("encode", source, "-c", "yolov3", "--rescue", "--shard-size", 16, "-o", "out")
    return ShardDataset("out")


def test_rows_are_the_shards_rows(dataset):
    assert (len(dataset), dataset.classes) == (60, ("ant", "bee", "grün"))
    for row, stored in zip(dataset, rows_of("out"), strict=True):
        assert {name: np.asarray(row[name]).tolist() for name in stored} == stored
    assert dataset[-1]["index"] == 59


@pytest.mark.parametrize("name", ["yolov5", "retinanet", "atss"])
def test_a_batch_is_what_the_encoder_gives(source, name):
    summary("encode", source, "-c", name, "--resize", "pad", "--shard-size", 16, "-o", "out")
    dataset = ShardDataset("out")
    rows = [dataset[index] for index in (41, 3, 17, 3, -1)]
    encoded = Encoder(dataset.config).encode(
        [row["box_xyxy"] for row in rows],
        [row["box_class"] for row in rows],
        [row["box_status"] == "ignored" for row in rows],
    )
    for column, values in dataset.collate(rows).targets.columns().items():
        np.testing.assert_array_equal(values, getattr(encoded, column))


def test_epochs_and_ranks(dataset):
    def epoch(**options):
        return np.concatenate([batch.index for batch in dataset.batches(8, shuffle=True, **options)]).tolist()

    assert sorted(epoch()) == list(range(60)) != epoch()
    assert epoch(seed=1) == epoch(seed=1) != epoch(seed=1, epoch=1)
    shares = [epoch(rank=rank, world_size=7) for rank in range(7)]
    assert {len(share) for share in shares} == {9} and set(np.ravel(shares)) == set(range(60))
    assert len(epoch(drop_last=True)) == 56


def test_leaving_out_rescues_equals_encoding_without_them(dataset, source):
    assert dataset.manifest.summary.rescued > 0
    summary("encode", source, "-c", "yolov3", "--no-rescue", "-o", "plain")
    ours, plain = (
        data.batch(range(60)).targets for data in (ShardDataset("out", rescued=False), ShardDataset("plain"))
    )
    for column, values in ours.columns().items():
        np.testing.assert_array_equal(values, getattr(plain, column))
    for rescued in (True, False):  # also where targets are assigned afresh
        batch = next(ShardDataset("out", rescued=rescued).batches(60, sizes=[416]))
        assert ("rescued" in batch.targets.box_status) == rescued


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda dataset: dataset.order(rank=2, world_size=2), "rank"),
        (lambda dataset: dataset.batches(0), "batch_size"),
        (lambda dataset: dataset.transform(np.zeros((9, 9), np.uint8), fill=256), "fill"),
    ],
)
def test_numbers_just_out_of_range(dataset, call, message):
    with pytest.raises(InputError, match=message):
        call(dataset)


def test_a_worker_is_sent_no_columns(dataset):
    assert dataset.batch(range(60)).targets.tx.tobytes()[:40] not in pickle.dumps(dataset)


def test_dense_rows_survive_pickling_as_a_worker_process_gets_them(dataset):
    levels = pickle.loads(pickle.dumps(ShardDataset("out", dense=True)))[0]["levels"]
    assert [level.box.shape for level in levels] == [(52, 52, 3, 4), (26, 26, 3, 4), (13, 13, 3, 4)]
    assert sum(level.objectness.sum() for level in levels) == len(dataset[0]["tx"])


def test_pixels_and_boxes_agree():
    summary("encode", write_coco(), "-c", "yolov5", "-o", "out")
    dataset, photo = ShardDataset("out"), Image.new("RGB", (250, 500))
    photo.paste("white", (25, 50, 75, 450))
    y, x = np.nonzero(dataset.transform(photo, 1)[..., 0] > 127)
    np.testing.assert_allclose([x.min(), y.min(), x.max() + 1, y.max() + 1], dataset[1]["box_xyxy"][0], atol=0.5)
    with pytest.raises(InputError, match=r"one\.jpg.*drawn on"):
        dataset.transform(photo, 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: os.remove("out/manifest.json"), "incomplete"),
        (lambda: os.remove("out/data/part-00002.parquet"), "part-00002.*missing"),
        (lambda: shutil.copy("out/data/part-00000.parquet", "out/data/part-00001.parquet"), "part-00001.*checksum"),
        (lambda: shutil.copy("out/data/part-00000.parquet", "out/data/part-00009.parquet"), "not in the manifest"),
        (lambda: edit_manifest('"format_version": 4', '"format_version": 5'), "version 5 is unknown"),
        (lambda: edit_manifest("data/part-00000", "../part-00000"), "damaged"),
        (lambda: edit_manifest('"rows": 16', '"rows": 15'), "do not add up"),
        (lambda: edit_manifest("373", "374"), "config was changed"),
    ],
)
def test_an_unsound_folder_is_rejected(dataset, damage, message):
    damage()
    with pytest.raises(InputError, match=message):
        ShardDataset("out")


@pytest.fixture
def mixed():
    """A wide image and a tall one, whose inputs differ."""
    summary("encode", write_coco(), "-c", "retinanet", "--size", "448x256", "-o", "mixed")
    return ShardDataset("mixed")


def test_a_row_has_its_own_input_and_a_batch_has_one_for_all(mixed):
    assert [(row["input_width"], row["input_height"]) for row in mixed][:2] == [(352, 256), (224, 448)]
    batch = mixed.batch([0, 1])
    assert (batch.images["input_width"].tolist(), batch.images["input_height"].tolist()) == ([352] * 2, [448] * 2)
    padded = mixed.encoder.encode([mixed[0]["box_xyxy"], mixed[1]["box_xyxy"]], size=(352, 448))
    assert batch.encoder.slots(batch.targets).tolist() == mixed.encoder.slots(padded).tolist()
    assert len(batch.encoder.anchors) == len(mixed.encoder.anchors_at((352, 448))) != len(mixed.encoder.anchors)


def test_shards_that_changed_since_they_were_opened_are_refused():
    command = ("encode", support.write_photographed(3), "-c", "yolov3", "--with-images", "-o", "out", "--overwrite")
    summary(*command)
    dataset = ShardDataset("out")
    sent, before = pickle.dumps(dataset), dataset[0]["pixels"]
    os.utime("out/data/part-00000.parquet", (0, 0))
    np.testing.assert_array_equal(dataset[0]["pixels"], before)
    shutil.copy("images/p1.png", "images/kept.png")
    Image.open("images/kept.png").rotate(180).save("images/p1.png")
    summary(*command)
    for use in (lambda: dataset[0], lambda: pickle.loads(sent)):
        with pytest.raises(InputError, match="changed since it was opened"):
            use()


@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_transform_follows_the_shards_exif(exif):
    photo, tags = Image.new("RGB", (400, 300)), Image.Exif()
    photo.paste("white", (0, 0, 100, 150))
    tags[0x0112] = 3
    photo.save("one.jpg", exif=tags)
    summary("encode", write_coco(), "-c", "yolov3", "--exif", exif, "-o", "out")
    box = support.white_box(ShardDataset("out").transform(Image.open("one.jpg"), 0))
    assert box == ([312, 208, 416, 416] if exif == "apply" else [0, 0, 104, 208])


def test_deep_photos_beside_the_shards_are_judged_as_a_set():
    summary("encode", support.write_deep([900, 900, 65_535]), "-c", "yolov3", "-o", "out")
    assert ShardDataset("out", images="images")[0]["pixels"].max() == 4
    support.write_deep([900, 900, 4095])
    with pytest.raises(InputError, match="--pixel-range=0,4095"):
        ShardDataset("out", images="images")[0]
    with pytest.raises(InputError, match="--pixel-range=0,900"):
        ShardDataset("out").transform(Image.open("images/d0.png"))


def test_the_loader_tells_two_cameras_apart_as_encode_does():
    for camera, size in (("a", (400, 300)), ("b", (500, 320))):
        support.write_voc(sizes={"one": size}, folder=f"voc/{camera}")
        support.write_images(f"photos/{camera}", {"one": size})
    summary("encode", "voc", "-c", "yolov3", "-o", "out")
    assert ShardDataset("out", images="photos").batch([0, 1]).pixels.shape == (2, 416, 416, 3)


def test_a_dense_batch_is_assigned_at_its_largest_sides(mixed):
    batch = mixed.batch([0, 1])
    padded = mixed.encoder.encode([mixed[0]["box_xyxy"], mixed[1]["box_xyxy"]], [[1, 0], [2]], size=(352, 448))
    assert batch.size == mixed.size == (352, 448)
    rows = ShardDataset("mixed", dense=True)
    for level, (found, expected) in enumerate(zip(mixed.encoder.dense(batch.targets), mixed.encoder.dense(padded))):
        for tensor, wanted, row in zip(found, expected, rows[1]["levels"][level]):
            np.testing.assert_array_equal(tensor, wanted)
            np.testing.assert_array_equal(tensor[1], row)
    photo = np.zeros((500, 250, 3), np.uint8)
    assert mixed.transform(photo).shape == (448, 224, 3)
    assert mixed.transform(photo, size=batch.size).shape == rows.transform(photo).shape == (448, 352, 3)
    assert mixed.transform(photo, size=(128, 128))[64, [63, 64], 0].tolist() == [0, 114]  # scaled, and then padded
    with pytest.raises(InputError, match="smaller"):
        mixed.encoder.dense(batch.targets, size=(352, 256))


def edit_manifest(old, new):
    write("out/manifest.json", Path("out/manifest.json").read_text().replace(old, new, 1))
