"""The one rule for photos, on the layouts that data sets have."""

import os

import pytest

import anchorprep
from anchorprep.photos.find import PhotoSearch
from tests.support import write, write_images, write_voc, write_yolo


def three(pattern):
    return [pattern.format(n) for n in range(3)]


def found(files, names, source="set/a.json", images=None, folders=()):
    """Each name's path within set/, or the cause of its fault."""
    for file in [source, *files]:
        write(file if file == source else f"set/{file}", "")
    photos = PhotoSearch(images, os.path.dirname(source), source).find(names, folders)
    here = os.path.abspath("set") + "/"
    return [(photo if isinstance(photo, str) else photo.cause).replace(here, "") for photo in photos]


@pytest.mark.parametrize(
    ("photos", "others", "names", "source"),
    [
        ("{}.jpg", None, "{}.jpg", "a.json"),
        ("any/where/{}.jpg", None, "{}.jpg", "a.json"),
        ("Images/{}.jpg", "annotations/{}.png", "{}.jpg", "annotations/a.json"),
        ("images/{}.png", "annotations/{}.png", "{}.png", "annotations/a.json"),
        ("photos/{}.png", "masks/{}.png", "{}.png", "a.json"),
        ("raw/{}.jpg", "images/{}.png", "{}.jpg", "a.json"),
        ("images/{}.JPEG", None, "{}.jpg", "a.json"),
        ("images/train/{}.jpg", "images/val/{}.jpg", "{}.jpg", "annotations/train.json"),
        ("val2017/{}.jpg", "train2017/{}.jpg", "{}.jpg", "annotations/instances_val2017.json"),
        ("train/{}.jpg", "images/{}.jpg", "{}.jpg", "train/a.json"),
        ("train_images/{}.png", "train_masks/{}.png", "{}.png", "train.json"),
        ("images/b/{}.jpg", "images/a/{}.jpg", "b/{}.jpg", "a.json"),
        ("images/{}.jpg", None, "C:/Users/x/data/{}.jpg", "a.json"),
        ("raw/{}.jpg", "images/{}.jpg", "../raw/{}.jpg", "annotations/a.json"),
        ("images/e\u0301{}.jpg", None, "\u00e9{}.jpg", "a.json"),
        ("{0}/{0}.jpg", None, "{}.jpg", "a.json"),
    ],
)
def test_the_photos_are_found_and_not_their_namesakes(photos, others, names, source):
    assert found(three(photos) + (three(others) if others else []), three(names), f"set/{source}") == three(photos)


@pytest.mark.parametrize("stand_in", ["masks/{}.png", "val/{}.jpg", "train/{}.png"])
def test_a_missing_photo_has_no_stand_in(stand_in):
    files = three("train/{}.jpg")[:2] + three(stand_in)
    assert found(files, three("{}.jpg"), "set/train.json") == ["train/0.jpg", "train/1.jpg", "missing from train"]


def test_another_cameras_folder_is_no_stand_in():
    assert all(cause.startswith("missing") for cause in found(three("cam2/{}.jpg"), three("cam1/{}.jpg")))


def test_two_names_never_lead_to_one_file():
    assert found(["images/0.jpg"], ["a/0.jpg", "b/0.jpg"])[0].startswith("missing")
    assert found([], ["0.jpg", "0.png"]) == ["images/0.jpg", "missing from images"]
    assert all(cause.startswith("missing") for cause in found(["1.bmp"], ["1.jpg", "1.png"]))


def test_two_folders_that_serve_equally_are_both_named():
    (cause,) = set(found(three("day/{}.jpg") + three("night/{}.jpg"), three("{}.jpg")))
    assert cause.startswith("found twice, in day and in night")
    assert found([], three("{}.jpg"), images="set/night") == three("night/{}.jpg")


def test_a_link_to_the_folder_is_no_second_folder():
    os.makedirs("set")
    os.symlink("day", "set/same")
    assert found(three("day/{}.jpg"), three("{}.jpg")) == three("day/{}.jpg")


def test_two_other_suffixes_are_not_chosen_between():
    assert found(["0.png", "0.bmp"], ["0.jpg"]) == ["found twice"]


@pytest.mark.parametrize(
    ("photos", "labels"), [("{}/0.jpg", "{}"), ("JPEGImages/{}/0.jpg", "Annotations/{}"), ("{}/img/0.jpg", "{}/xml")]
)
def test_the_labels_subfolders_tell_namesakes_apart(photos, labels):
    assert found(three(photos), ["0.jpg"] * 3, folders=three(labels)) == three(photos)


def test_photos_need_not_follow_the_labels_subfolders():
    assert found(three("raw/{}.jpg"), three("{}.jpg"), folders=three("class{}")) == three("raw/{}.jpg")


def photos_of(source):
    return [
        os.path.relpath(photo) if isinstance(photo, str) else None for photo in anchorprep.read(source).photo_paths()
    ]


def test_a_stale_filename_does_not_take_another_files_photo():
    write_voc(lambda text: text.replace("two.jpg", "one.jpg").replace("void.jpg", "IMG_7.jpg"))
    write_images("voc/JPEGImages", dict.fromkeys(["one", "IMG_7"], (9, 9)))
    assert photos_of("voc") == ["voc/JPEGImages/one.jpg", None, "voc/JPEGImages/IMG_7.jpg"]


@pytest.mark.parametrize("source", ["yolo", "yolo/labels"])
@pytest.mark.parametrize("folder", ["images", "Images", "photos"])
def test_masks_among_yolo_labels_are_no_photos(source, folder):
    write_yolo(images=f"yolo/{folder}")
    write_images("yolo/labels", suffix=".png")
    assert photos_of(source) == [f"yolo/{folder}/{name}.jpg" for name in ("one", "two", "void")]
