import os
import shutil

import pytest

from anchorprep import read
from tests.support import NAMES, SIZES, assert_reads, assert_refused, write, write_coco, write_images, write_yolo

YAML_NAMES = "\nnames: [ant, bee, grün]\n"


def test_images_and_labels_folders():
    assert assert_reads(write_yolo()).image_id.tolist() == ["one", "two", "void"]
    write("yolo/images/credits.txt", "Photos by the authors")
    write_images("yolo/labels", {"histogram": (9, 9)})
    for part in ("yolo", "yolo/labels", "yolo/images"):
        assert_reads(part)


def test_labels_beside_images_with_names_lists_and_notes():
    write_yolo(labels="yolo/obj", images="yolo/obj", names=None)
    write("yolo/obj.names", "\ufeffant\r\nbee\r\ngrün\r\n\r\n")
    write("yolo/README.txt", "Three insects in two pictures, and one without.")
    write_images("yolo", {"plot": (9, 9)})
    listed = write("yolo/train.txt", "".join(f"data/obj/{stem}.jpg\n" for stem in SIZES))
    assert_reads("yolo")
    assert_reads(listed)


def test_without_names_the_numbers_serve():
    assert read(write_yolo(names=None)).classes == ("0", "1", "2")
    assert_reads("yolo", classes=NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "train: images/a\nval: absent\ndownload: touch ran" + YAML_NAMES,
        "path: ../yolo\ntrain: [images\\a]\nnames:\n  0: ant\n  2: grün\n  1: bee",
        "path: /on/another/machine\ntrain: ../images/a" + YAML_NAMES,
        "train: list.txt\ndownload: !!python/object/apply:os.system [touch ran]" + YAML_NAMES,
    ],
)
def test_a_data_yaml(text):
    write_yolo(labels="yolo/labels/a", images="yolo/images/a", names=None)
    write("yolo/list.txt", "".join(f"./images/a/{stem}.jpg\n" for stem in SIZES))
    assert_reads(write("yolo/insects.yml", text))
    assert not os.path.exists("ran")


def test_splits():
    write_yolo(labels="yolo/valid/labels", images="yolo/valid/images", names=None)
    source = write("yolo/data.yaml", "train: s3://bucket/images\nval: valid/images" + YAML_NAMES)
    assert_reads(source, split="val")
    assert_reads("yolo/valid")
    assert_refused(source, "`train` points to /.*does not exist")
    assert_refused(source, "no `test` split", split="test")


def test_loosely_typed_rows_and_a_missing_label_file():
    write_yolo(lambda c, x, y, w, h: f"\r\n {c}.0\t{x:e}  {y} {w} {h} \r\n")
    os.remove("yolo/labels/void.txt")
    assert_reads("yolo")


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".webp", ".tif"])
def test_exif_rotation(suffix):
    write_images("yolo/images", suffix=suffix, orientation=6)
    assert_reads(write_yolo(images=None))


def test_polygons_among_boxes():
    def row(c, x, y, w, h):
        return f"{c} {x} {y} {w} {h}\n" if c == 0 else f"{c} {x - w / 2} {y} {x} {y - h / 2} {x + w / 2} {y + h / 2}\n"

    assert_reads(write_yolo(row), repaired={"box_from_polygon": 2})


def test_poses():
    write_yolo("{} {} {} {} {} 0.1 0.1 2 0.9 0.9 1\n".format)
    assert_reads(write("yolo/data.yaml", "train: images\nkpt_shape: [2, 3]" + YAML_NAMES))


def test_a_label_without_an_image_and_an_unreadable_image():
    write("yolo/labels/gone.txt", "\n0 0.5 0.5 0.1 0.1")
    skipped = assert_reads(write_yolo(), skipped={"no_image": 1}).skipped
    assert next(skipped.faults()).endswith("gone.txt, record 2: no_image")
    write("yolo/images/gone.jpg", "not a picture")
    assert_reads("yolo", skipped={"no_image_size": 1})


def test_a_short_or_unparsable_row():
    write_yolo()
    write("yolo/labels/void.txt", "0 0.5 0.5\n1 0.5 nan 0.1 0.1")
    assert_reads("yolo", skipped={"bad_coordinates": 2})


def test_images_elsewhere_or_nowhere():
    assert_refused(write_yolo(images="pictures/all"), "--images.*--image-size")
    assert_reads("yolo", images_folder="pictures")
    assert read("yolo", image_size="400x300").box_xyxy[0].round(3).tolist() == [8, 12, 108, 92]
    shutil.copytree("pictures/all", "pictures/again")
    assert_refused("yolo", "may belong to", images="pictures")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 120 80 40 30", "pixels"),
        ("0 10 10 90 10 50 70", "pixels"),
        ("ant 0.5 0.5 0.1 0.1", "class 'ant' is not a whole number"),
        ("0.5 0.5 0.5 0.1 0.1", "class '0.5' is not a whole number"),
        ("0 0.5 0.5 0.1 0.1 0.93", "six columns"),
        ("3 0.5 0.5 0.1 0.1", "class '3' is past the last one"),
        ("0 0.5 0.5 0.1 0.1 0.2 0.2 2", "kpt_shape"),
    ],
)
def test_refusals(row, message):
    write_yolo()
    write("yolo/labels/void.txt", f"\n{row}")
    assert_refused("yolo", rf"void\.txt, line 2: .*{message}")


def test_another_encoding_is_refused():
    write_yolo()
    write("yolo/labels/void.txt", "0 0.5 0.5 0.1 0.1".encode("utf-16"))
    assert_refused("yolo", r"void\.txt.*not UTF-8")


def test_a_folder_of_backgrounds_counts_but_an_unlabelled_split_does_not():
    write_images("yolo/images/backgrounds", {"sky": (9, 9)})
    write_images("yolo/test/images", {"unknown": (9, 9)})
    assert assert_reads(write_yolo(), images=4).file_name[0] == "backgrounds/sky.jpg"


def test_darknets_jpegimages_folder():
    assert_reads(write_yolo(images="yolo/JPEGImages"))


def test_numbers_stay_names_beside_a_source_with_names():
    classes = read([write_coco(), write_yolo(names=None)]).classes
    assert read("yolo", classes=classes).box_class.tolist() == [4, 3, 5]


def test_boxes_per_label_file():
    write_yolo()
    write("yolo/labels/void.txt", "0 0.5 0.5 0.1 0.1\n" * 20_001)
    assert_refused("yolo", r"void\.txt: over the limit of 20,000")
