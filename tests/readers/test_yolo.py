import os
import shutil
import sys

import pillow_heif
import pytest

import anchorprep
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
    assert_refused(source, "`train` points to s3.*does not exist")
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
    assert_refused("yolo", "found twice, in .*pictures", images="pictures")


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
    assert read(["set.json", "yolo"], classes=classes).box_class.tolist()[3:] == [4, 3, 5]


def test_boxes_per_label_file():
    write_yolo()
    write("yolo/labels/void.txt", "0 0.5 0.5 0.1 0.1\n" * 20_001)
    assert_refused("yolo", r"void\.txt: over the limit of 20,000")


@pytest.mark.parametrize("prefix", ["/content/drive/set/obj/", "C:\\Users\\me\\obj\\", "/elsewhere/pictures/", "obj/"])
def test_listed_paths_from_another_machine(prefix):
    folder = "yolo" if "pictures" in prefix else "yolo/obj"
    write_yolo(labels=folder, images=folder)
    annotations = assert_reads(write("yolo/train.txt", "".join(f"{prefix}{stem}.jpg\r\n" for stem in SIZES)))
    assert len(annotations.warnings) == (prefix != "obj/")


def test_a_listed_image_that_is_gone_is_counted_and_not_taken_for_a_namesake():
    write_yolo()
    write_images("yolo", {"gone": (9, 9)})
    listed = write("yolo/train.txt", "".join(f"images/{stem}.jpg\n" for stem in [*SIZES, "gone"]))
    assert "gone, with their labels: 1 (images/gone.jpg)" in assert_reads(listed).warnings[0]
    assert_refused(write(listed, "nowhere/a.jpg"), "neither the images")


def test_darknets_data_file_and_its_splits():
    write_yolo(labels="VOC/labels", images="VOC/JPEGImages", names=None)
    write("cfg/train.txt", "".join(f"VOC/JPEGImages/{stem}.jpg\n" for stem in SIZES))
    write("cfg/test.txt", "VOC/JPEGImages/two.jpg")
    write("cfg/my.names", "\n".join(NAMES))
    text = "# mine\nclasses= 3\ntrain  = /home/me/darknet/cfg/train.txt\n"
    text += "valid = cfg/test.txt\n#valid = old\nnames = cfg/my.names"
    assert_reads(write("cfg/my.data", text))
    assert read("cfg/my.data", split="val").file_name.tolist() == ["two.jpg"]


def test_paths_from_the_working_folder_and_empty_keys():
    write_yolo(labels="sets/a/labels", images="sets/a/images", names=None)
    data = write("repo/config/data/a.yaml", "path: ~\ntrain: ./sets/a/images\nval: null\ntest:\nnames: null\nnc: 3")
    assert read(data).classes == ("0", "1", "2")
    assert_refused(data, "no `val` split", split="val")


@pytest.mark.parametrize("stem", ["images", "labels", "JPEGImages"])
def test_an_image_named_like_a_folder(stem):
    boxes = [(stem, "ant", 10, 10, 50, 50), ("two", "ant", 10, 10, 50, 50)]
    write_yolo(sizes={stem: (100, 100), "two": (100, 100)}, boxes=boxes)
    for source in ("yolo", write("yolo/train.txt", f"images/{stem}.jpg\nimages/two.jpg")):
        assert_reads(source, boxes, images=2)


def test_labels_index_classes_that_are_digits_unless_those_came_from_the_labels():
    write_yolo(names=None)
    assert read("yolo", classes=["-", "0", "1"]).box_class.tolist() == [1, 0, 2]
    subset = read("yolo", classes=["1", "2"], subset=["1", "2"])
    assert (subset.box_class.tolist(), len(subset.skipped)) == ([0, 1], 1)


@pytest.mark.parametrize("rest", ["0.91 7", "0.91 1", "12 0.91"])
def test_a_trackers_rows_are_no_polygons(rest):
    assert_refused(write_yolo(f"{{}} {{}} {{}} {{}} {{}} {rest}\n".format), "track id")


def test_an_oriented_box_becomes_its_enclosing_box():
    def row(c, x, y, w, h):
        return f"{c} {x - w / 2} {y} {x} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2}\n"

    assert_reads(write_yolo(row), repaired={"box_from_polygon": 3})


def test_heif_is_read_with_its_plugin_and_named_without(monkeypatch):
    pillow_heif.register_heif_opener()
    write_images("yolo/images", suffix=".heif")
    assert_reads(write_yolo(images=None))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert_refused("yolo", "pip install pillow-heif")


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("ant\r\nbee\r\ngrün", ("ant", "bee", "grün")),
        ("images/one.jpg\n", ("0", "1", "2")),
        ("__ignore__\nant", ("0", "1", "2")),
    ],
)
def test_names_in_labels_txt(text, classes):
    write("yolo/labels.txt", text)
    assert anchorprep.read(write_yolo(names=None)).classes == classes


@pytest.mark.parametrize(
    "text",
    ["2 3 6 2 6 5 2 5 boat 0", "2 3 6 2 6 5 2 5 boat", "imagesource:GoogleEarth\ngsd:0.1\n2 3 6 2 6 5 2 5 boat 0"],
)
@pytest.mark.parametrize("has_image", [True, False])
def test_dota_is_named_with_its_converter(text, has_image):
    write("dota/labelTxt/one.txt", text)
    write_images("dota/images" if has_image else "elsewhere")
    assert_refused("dota", "DOTA labels.*DOTA2COCO")
