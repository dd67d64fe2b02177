"""Sets with an XML file for each class of a photo."""

import anchorprep
from tests.support import BOXES, NAMES, assert_reads, write_images, write_voc


def write_by_class():
    for name in NAMES:
        write_voc(boxes=[box for box in BOXES if box[1] == name], folder=f"voc/labels/{name}")


def test_the_files_of_one_photo_are_one_image():
    write_by_class()
    write_images("voc/images")
    assert "merged" in assert_reads("voc").warnings[0]


def test_without_photos_they_stay_apart_with_a_warning():
    write_by_class()
    assert "one.jpg" in assert_reads("voc", images=9).warnings[0]


def test_a_folders_own_photo_is_not_its_neighbours():
    write_by_class()
    write_images("voc/labels/ant")
    assert_reads("voc", images=9)


def test_files_with_the_same_classes_stay_apart():
    for split in ("a", "b"):
        write_voc(folder=f"voc/{split}", sizes={"one": (400, 300)})
    write_images("voc/images")
    assert len(anchorprep.read("voc").image_id) == 2
