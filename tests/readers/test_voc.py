import re

import pytest

from anchorprep import read
from tests.support import BOXES, assert_reads, assert_refused, summary, write, write_images, write_voc

AT_EDGE = ("two", "ant", 0, 5, 20, 30)


def swap(old, new):
    return lambda text: text.replace(old, new)


def test_origin():
    assert assert_reads(write_voc()).voc_origin == 1
    assert assert_reads(write_voc(boxes=[*BOXES, AT_EDGE], origin=0), [*BOXES, AT_EDGE]).voc_origin == 0
    assert_reads(write_voc(origin=0), voc_origin=0)
    assert summary("kmeans", write_voc(), "-k", 1)["voc_origin"] == 1


def test_an_invalid_box_says_nothing_of_the_origin():
    assert_reads(write_voc(boxes=[*BOXES, ("one", "ant", -1, 9, -5, 30)]), skipped={"inverted": 1})


def test_a_split_takes_origin_and_classes_from_the_whole_folder():
    write_voc(boxes=[*BOXES, AT_EDGE], origin=0)
    annotations = assert_reads(write("voc/ImageSets/Main/train.txt", "\ufeffvoid\r\n\r\none\r\n"), BOXES[:2], images=2)
    assert (annotations.image_id.tolist(), annotations.classes) == (["void", "one"], ("ant", "bee", "grün"))


def test_a_per_class_list():
    write_voc()
    assert_reads(write("voc/ImageSets/Main/bee_train.txt", "one  1\ntwo -1\nvoid  0\n"), BOXES[:2], images=2)
    assert_refused(write("voc/ImageSets/Main/val.txt", "one\nthree\n"), r"val\.txt, line 2.*'three'")


@pytest.mark.parametrize(
    "edit",
    [
        swap("</xmax>", ".0</xmax>"),
        swap("</ymax>", ",00</ymax>"),
        lambda text: re.sub(r">([^<\n]+)<", "> \\1\n<", text),
        lambda text: re.sub("(<name>.*?</difficult>)(<bndbox>)(<xmin>.*?</xmin>)(.*?)(</bndbox>)", r"\2\4\3\5\1", text),
        swap("<annotation>", '<annotation xmlns="urn:x" verified="yes">'),
        swap("<xmin>", "<xmin><!-- left -->"),
        swap("<object>", "<object><part><name>leg</name><bndbox><xmin>0</xmin><xmax>3</xmax></bndbox></part>"),
        swap("<difficult>0</difficult>", ""),
        swap(">0</difficult>", ">Unspecified</difficult>"),
        swap(">0</difficult>", ">false</difficult>"),
        lambda text: re.sub("<filename>.*</filename>", "<filename>stale.jpg</filename>", text),
        swap(".jpg", ""),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f'<?xml version="1.0" encoding="GBK"?>{text}'.encode("gbk"),
        lambda text: f'<?xml version="1.0" encoding="ISO-8859-1"?>{text}'.encode("latin-1"),
        lambda text: f'<?xml version="1.0" encoding="UTF-16"?>{text}'.encode("utf-16"),
    ],
)
def test_forms_that_read_like_the_clean_file(edit):
    annotations = assert_reads(write_voc(edit))
    assert annotations.file_name.tolist() == ["one.jpg", "two.jpg", "void.jpg"] and not annotations.box_ignored.any()


def test_difficult_as_a_word():
    assert read(write_voc(swap("bee</name><difficult>0", "bee</name><difficult>True"))).box_ignored.sum() == 1


def test_image_ids_are_paths_within_the_annotation_folder():
    write_voc(folder="voc/Annotations/a")
    assert read(write_voc(folder="voc/Annotations/b")).image_id[2:4].tolist() == ["a/void", "b/one"]


def test_a_size_from_the_image():
    write_images("voc/JPEGImages", suffix=".png")
    assert_reads(write_voc(swap("<width>400", "<width>0")), repaired={"image_size": 2})


def test_a_rotated_box():
    rotated = "<object><name>ant</name><robndbox><cx>9</cx></robndbox></object>"
    assert_reads(write_voc(swap("<filename>two", f"{rotated}<filename>two")), skipped={"rotated": 1})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (swap("bee</name>", "bee"), "malformed XML.*line 2"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>{}'.format, "entities"),
        (lambda text: '<!DOCTYPE a SYSTEM "a.dtd">' + text.replace("bee", "b&e;"), "entities"),
        (lambda text: text.replace("bee", "bée").encode("latin-1"), "encoding"),
        (swap("annotation>", "labels>"), "not Pascal VOC"),
        (swap("<size>", "<a>" * 5000), "malformed XML.*depth"),
        (lambda text: text + " " * (17 << 20) * ("bee" in text), "limit of 16 MiB"),
    ],
)
def test_refusals(edit, message):
    assert_refused(write_voc(edit), rf"one\.xml: .*{message}")


def test_the_images_at_hand_settle_a_doubtful_file_name():
    write_images("voc/JPEGImages", {"one": (400, 300), "DSC 2": (250, 500)}, suffix=".png")
    write_voc(lambda text: text.replace("one.jpg", "one").replace("two.jpg", "C:\\photos\\DSC 2.png"))
    assert read("voc").file_name.tolist() == ["one.png", "DSC 2.png", "void.jpg"]


@pytest.mark.parametrize("folder", ["set/{}", "set/{}/Annotations", "set/Annotations/{}2017"])
def test_split_folders_agree_on_classes_and_origin(folder):
    write_voc(boxes=[*BOXES, ("two", "ant", 0, 0, 9, 9)], origin=0, folder=folder.format("train"))
    write_voc(boxes=BOXES[:1], origin=0, folder=folder.format("valid"))
    write_voc(lambda text: text.replace("ant", "aphid"), folder=folder.format("notes"))
    write(f"{folder.format('test')}/broken.xml", "<annotation>")
    annotations = assert_reads(folder.format("valid"), BOXES[:1])
    assert (annotations.classes, annotations.voc_origin) == (("ant", "bee", "grün"), 0)


def test_fractions_mean_that_corners_count_from_0():
    boxes = [(image, name, *(corner - 0.25 for corner in corners)) for image, name, *corners in BOXES]
    assert assert_reads(write_voc(boxes=boxes, origin=0), boxes).voc_origin == 0


@pytest.mark.parametrize(("degrees", "kept"), [("0.0", BOXES), ("180", BOXES), ("40.5", BOXES[1:])])
def test_cvats_rotation(degrees, kept):
    attribute = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    folder = write_voc(lambda text: text.replace("bee</name>", f"bee</name>{attribute}"))
    assert_reads(folder, kept, skipped={"rotated": 1} if kept != BOXES else {})


def test_an_embedded_image_of_11_megabytes():
    assert_reads(write_voc(lambda text: text.replace("<size>", f"<imageData>{'A' * 11_000_000}</imageData><size>")))


def test_a_list_with_further_columns_finds_its_files_in_a_subfolder():
    write_voc(folder="pets/annotations/xmls")
    assert_reads(write("pets/annotations/trainval.txt", "one 1 1 1\ntwo 37 2 25\n"), images=2)


def test_gis_sidecars_are_passed_over():
    write("voc/images/one.tif.xml", '<?xml version="1.0"?><metadata/>')
    write("voc/images/one.tif.aux.xml", "<PAMDataset/>")
    assert_reads(write_voc())


@pytest.mark.parametrize(("neighbour", "classes"), [("train_x", 4), ("test_y", 3), ("train_y", 3)])
def test_a_parent_shares_classes_only_with_its_own_other_splits(neighbour, classes):
    write_voc(folder="test_x/xml")
    write_voc(boxes=[("one", "wasp", 5, 5, 20, 20)], folder=f"{neighbour}/xml")
    assert len(read("test_x/xml").classes) == classes
