import numpy as np
from PIL import Image

from anchorprep import Encoder
from anchorprep.report.drawing import draw
from anchorprep.targets.assigner import Located
from tests import support
from tests.support import refusal, summary, write_coco


def test_the_photo_is_drawn_when_at_hand():
    document = support.coco(names=["ant", "bee", "grün"])
    document["categories"][0]["name"] = r"$\notmath{$ 猫"
    summary("encode", write_coco(document), "-c", "ssd300", "-o", "out")
    assert summary("show", "out", 1, "-o", "blank.png")["photo"] is None
    support.write_images("photos")
    assert summary("show", "out", 1, "--images", "photos", "-o", "black.png")["boxes"] == 2
    assert np.mean(Image.open("black.png")) < np.mean(Image.open("blank.png")) - 30
    assert "is an input" in refusal("show", "out", 1, "--images", "photos", "-o", "photos/one.jpg")
    assert summary("show", "out", 3, "-o", "empty.png")["targets"] == 0


def test_an_unknown_or_ambiguous_id():
    summary("encode", write_coco(), write_coco(path="again.json"), "-c", "yolov3", "-o", "out")
    assert "look like '1'" in refusal("show", "out", 9, "-o", "a.png")
    assert "--source 0 or --source 1" in refusal("show", "out", 2, "-o", "a.png")
    assert summary("show", "out", 2, "--source", 1, "-o", "a.png")["file_name"] == "two.jpg"


def test_boxes_cells_and_anchors_are_drawn_where_they_lie():
    encoder = Encoder("yolov2")
    targets = encoder.encode([[[100, 120, 160, 186]]])  # in the cell from 128 to 160, on the anchor of 60 × 66
    figure = draw("", np.zeros((416, 416, 3), np.uint8), Located(targets), ["ant"])
    whole, level = (
        [
            path.get_extents().extents.round().tolist()
            for each in axes.collections[skipped:]
            for path in each.get_paths()
        ]
        for axes, skipped in zip(figure.axes, (0, 2))  # past the grid's lines
    )
    assert whole == [[100, 120, 160, 186]]
    assert level == [[128, 128, 160, 160], [114, 111, 174, 177], [100, 120, 160, 186]]


def test_a_file_name_serves_for_an_id():
    summary("encode", write_coco(), write_coco(path="b.json"), "-c", "yolov3", "-o", "both")
    assert "pass '2' --source 0 or '2' --source 1" in refusal("show", "both", "two.jpg", "-o", "a.png")
    assert summary("show", "both", "two.jpg", "--source", 1, "-o", "a.png")["boxes"] == 1
