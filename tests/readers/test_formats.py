"""Which format a source is in, and what is said of one that is in none."""

import gzip
import json
import os
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anchorprep import read
from tests.support import (
    BOXES,
    SIZES,
    assert_reads,
    assert_refused,
    coco,
    write,
    write_coco,
    write_images,
    write_voc,
    write_yolo,
)

KITTI = "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


@pytest.mark.parametrize("source", ["yolo", "yolo/labels", "yolo/images"])
def test_a_stray_xml_file_is_named_and_passed_over(source):
    write_voc(sizes={"one": SIZES["one"]}, folder=source)
    write_yolo()
    assert "passed over one.xml" in assert_reads(source).warnings[0]


def test_voc_has_a_folder_that_both_cover_equally():
    write_yolo(labels="voc/labels", images="voc/JPEGImages")
    write("voc/ImageSets/Main/train.txt", "one\ntwo")
    annotations = assert_reads(write_voc())
    assert (
        annotations.sources[0].format == "voc"
        and "labels/one.txt, labels/two.txt, labels/void.txt" in annotations.warnings[0]
    )


def test_a_folder_with_one_coco_file():
    write("export/README.txt", "Exported on 1 2 2020")
    write("export/meta.json", '{"task": "boxes", "images": 3}')
    write_images("export/images")
    write("export/annotations/instances_default.json.gz", gzip.compress(json.dumps(coco()).encode()))
    assert_reads("export")
    write_coco(path="export/valid/_annotations.coco.json")
    assert_refused("export", "several COCO files.*instances_default.json.gz, valid/_annotations")


def test_a_coco_file_outweighs_a_stray_but_not_its_own_original():
    sizes = SIZES | {str(number): (9, 9) for number in range(9)}
    write_voc(sizes={"one": SIZES["one"]})
    write_coco(coco(sizes), "voc/all.json")
    assert read("voc").sources[0].format == "coco"
    assert read(write_voc(sizes=sizes)).sources[0].format == "voc"


def test_one_file_through_two_sources():
    os.symlink(write_coco(), "link.json")
    write("voc/ImageSets/Main/a.txt", "one\nvoid")
    write("voc/ImageSets/Main/b.txt", "two")
    write_voc(), write_yolo()
    for sources in (["set.json", "link.json"], ["voc", "voc/ImageSets/Main/b.txt"], ["yolo", "./yolo/images"]):
        assert_refused(sources, "through both.*count twice")
    assert_reads(["voc/ImageSets/Main/a.txt", "voc/ImageSets/Main/b.txt"], BOXES)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.csv", "\ufefffilename,class,xmin,ymin,xmax,ymax\r\na.jpg,cat,1,2,3,4", "a table"),
        ("a.tsv", "Boxes\n\nfilename\tclass\txmin\tymin\txmax\tymax\n", "a table"),
        ("a.xml", '<?xml version="1.0"?>\n<annotations><version>1.1</version></annotations>', "CVAT's own XML"),
        ("a.txt", KITTI, "KITTI"),
        ("a.json", '[{"image": "a.jpg", "annotations": [{"label": "cat", "coordinates": {"x": 1}}]}]', "CreateML"),
        ("a.json", '{"version": "5", "shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("a.odgt", '{"ID": "a", "gtboxes": []}\n{"ID": "b", "gtboxes": []}\n', "JSON Lines"),
    ],
)
@pytest.mark.parametrize("as_folder", [False, True])
def test_formats_that_are_not_read(name, content, kind, as_folder):
    write_images("set", {"a": (9, 9)})
    path = write(f"set/{name}", content)
    assert_refused("set" if as_folder else path, f"looks like {kind}.*reads COCO JSON, Pascal VOC XML and YOLO")


def test_binary_formats_that_are_not_read():
    pq.write_table(pa.table({"x": [1]}), "a.parquet")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(write_coco())
    assert_refused("a.parquet", "Parquet table")
    assert_refused("a.zip", "zip archive")
    assert_refused(write("a.bin", "what is this"), "not JSON.*reads COCO JSON")
