import json

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO

from anchorprep import read
from tests import support
from tests.support import BOXES, assert_reads, assert_refused, coco, with_extra, write, write_coco

EXTRA = [*BOXES, ("one", "ant", 3, 4, 33, 44)]


def changed(**tables):
    document = coco()
    for table, fields in tables.items():
        for record in document[table]:
            record |= {key: convert(record.get(key)) for key, convert in fields.items()}
    return write_coco(document)


@pytest.mark.parametrize("convert", [str, float, "i{}".format, lambda n: n + 2**53, lambda n: n + 2**70, lambda n: -n])
def test_ids_of_any_kind(convert):
    assert_reads(changed(images={"id": convert}, annotations={"image_id": convert, "id": convert}))


def test_text_ids_equal_numbers_only_when_written_alike():
    assert_reads(with_extra(image_id="1", category_id="1"), EXTRA)
    assert_reads(with_extra(image_id="001"), skipped={"unknown_image": 1})
    huge = changed(images={"id": lambda n: n + 2**70}, annotations={"image_id": lambda n: str(n + 2**70)})
    assert assert_reads(huge).image_id[0] == str(2**70 + 1)


@pytest.mark.parametrize(
    ("value", "expected"), [(None, [0, 1, 2]), (7, [7, 7, 7]), (2**63, [0, 1, 2]), ("x", [0, 1, 2])]
)
def test_annotation_ids_missing_or_repeated(value, expected):
    assert assert_reads(changed(annotations={"id": lambda _: value})).box_id.tolist() == expected


def test_category_ids_from_zero_with_gaps_unused_and_named_twice():
    document = coco(boxes=BOXES[:1])
    document["categories"] = [{"id": 90, "name": "bee"}, {"id": 2, "name": "bee"}, {"id": 0, "name": "all"}]
    assert assert_reads(write_coco(document), BOXES[:1]).classes == ("all", "bee", "bee#90")


@pytest.mark.parametrize(("flag", "crowd"), [(None, 0), (False, 0), (True, 1), ("0", 0), ("1", 1), (1.0, 1)])
def test_crowd_flags(flag, crowd):
    assert read(with_extra(iscrowd=flag)).box_ignored.sum() == crowd


def test_no_file_name():
    source = changed(images={"file_name": lambda _: None, "coco_url": lambda _: "http://example.org/a/1.jpg"})
    assert read(source).file_name[0] == "1.jpg"
    assert read(changed(images={"file_name": lambda _: None})).file_name[0] == ""


def test_numbers_as_text_and_sizes_as_floats():
    assert_reads(changed(images={"width": str, "height": float}, annotations={"bbox": lambda box: list(map(str, box))}))


def test_any_order_and_layout():
    document = {"extra": [{"a": 1}, {"a": 2}]} | {key: value[::-1] for key, value in reversed(coco().items())}
    assert_reads(write("a.json", json.dumps(document, indent="\t").replace("\n", "\r\n").encode("utf-8-sig")))


def test_nan_is_replaced_only_outside_text():
    document = coco(names=["ant", "bee", "grün", 'NaN " Infinity'])
    document["annotations"][0]["area"] = float("nan")
    assert assert_reads(write_coco(document)).classes[3] == 'NaN " Infinity'


def masks():
    pixels = np.zeros((300, 400), np.uint8, order="F")
    pixels[4:44, 3:33] = 1
    runs = np.diff(np.flatnonzero(np.diff(pixels.ravel("F"), prepend=1, append=1)), prepend=0)[1:]
    yield [[3, 4, 20, 9, 9, 20], [33, 44, 30, 30, 20, 40]]
    yield {"size": [300, 400], "counts": mask.encode(pixels)["counts"].decode()}
    yield {"size": [300, 400], "counts": runs.tolist()}


@pytest.mark.parametrize("box", [None, [], [0, 0, 0, 0]])
@pytest.mark.parametrize("segmentation", list(masks()), ids=["polygons", "compressed", "runs"])
def test_a_box_from_its_mask(box, segmentation):
    assert_reads(with_extra(bbox=box, segmentation=segmentation), EXTRA, repaired={"box_from_mask": 1})


@pytest.mark.parametrize("broken", [{"size": [0, 0], "counts": "1"}, {"size": [9, 9], "counts": "ooo"}, [[1]], "x"])
def test_a_broken_mask(broken):
    assert_reads(with_extra(bbox=[], segmentation=broken), skipped={"bad_coordinates": 1})


def test_unknown_image_or_category():
    assert_reads(with_extra(image_id=9), skipped={"unknown_image": 1})
    assert_reads(with_extra(category_id=None), skipped={"unknown_class": 1})


def test_an_image_listed_twice():
    document = coco()
    document["images"].append(dict(document["images"][0]))
    assert_reads(write_coco(document))
    document["images"][-1]["file_name"] = "other.jpg"
    assert_refused(write_coco(document), "id 1 belongs to two different images, 'one.jpg' and 'other.jpg'")


def test_ids_belong_to_their_source():
    annotations = assert_reads([write_coco(), write_coco(path="b.json")], BOXES * 2, images=6)
    assert (annotations.source.tolist(), annotations.image_id.tolist()) == ([0, 0, 0, 1, 1, 1], ["1", "2", "3"] * 2)


def test_normalised_and_rotated_boxes_are_refused():
    assert_refused(changed(annotations={"bbox": lambda box: [value / 500 for value in box]}), "normalised")
    assert_refused(changed(annotations={"bbox": lambda box: [*box, 45]}), "rotated")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(coco()["annotations"]), "results"),
        (json.dumps({"images": [], "annotations": [{"image_id": 1, "caption": "A bee."}]}), "captions"),
        (json.dumps(coco())[:-30], "cut short"),
        (json.dumps(coco()).replace(":", "=", 3), "not valid JSON at byte 9"),
        ("", "empty"),
        ('{"things": []}', "no `images` list"),
        ('{"images": {"1": {}}}', "not COCO.*images"),
        ('{"info": ' + "[" * 200_000, "nested"),
        (json.dumps(coco()).encode("utf-16"), "not UTF-8"),
        (json.dumps(coco(), ensure_ascii=False).encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_other_files_are_told_apart(content, message):
    assert_refused(write("a.json", content), rf"a\.json: .*{message}")


def test_a_pycocotools_object():
    held = COCO(with_extra(bbox=[], segmentation=[[3, 4, 33, 44, 9, 9]]))
    held.dataset["annotations"][0] |= {"bbox": np.array([8, 12, 100, 80]), "image_id": np.int64(1)}
    assert_reads(held, EXTRA, repaired={"box_from_mask": 1})


@pytest.mark.parametrize(
    ("fields", "ignored", "skipped"),
    [
        ({"ignore": 1}, 1, {}),
        ({"ignore": "0", "attributes": ["tall"]}, 0, {}),
        ({"attributes": {"rotation": 360, "occluded": True}}, 0, {}),
        ({"attributes": {"rotation": "-30"}}, 0, {"rotated": 1}),
    ],
)
def test_ignore_and_cvats_rotation(fields, ignored, skipped):
    annotations = read(with_extra(**fields))
    assert (annotations.box_ignored.sum(), annotations.skipped.counts()) == (ignored, skipped)


def test_corners_in_place_of_a_width_and_height():
    document = support.random_coco(30)
    for annotation in document["annotations"]:
        x, y, width, height = annotation["bbox"]
        annotation["bbox"] = [x, y, x + width, y + height]
    assert_refused(write_coco(document), "as the corners.*--force")
    assert read("set.json", force=True).repaired["clipped"] > 0
