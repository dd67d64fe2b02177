import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from tests import support
from tests.support import summary, write_coco


@pytest.mark.parametrize("name", ["yolov2", "yolov5", "retinanet"])
def test_the_source_comes_back(name):
    document = support.random_coco(30)
    for record in (*document["categories"], *document["annotations"]):
        record["category_id" if "bbox" in record else "id"] *= 10
    counts = summary("encode", write_coco(document), "-c", name, "--shard-size", 7, "-o", "out")
    summary("decode", "out", "-o", "back.json")
    back = COCO("back.json")
    assert (back.dataset["categories"], list(back.imgs)) == (document["categories"], list(range(1, 31)))
    for found, given in zip(back.dataset["annotations"], document["annotations"], strict=True):
        assert all(found[key] == given.get(key, 0) for key in ("id", "image_id", "category_id", "iscrowd"))
        np.testing.assert_allclose(found["bbox"], given["bbox"], atol=0.005)
    assert (
        summary("decode", "out", "-o", "back.json", "--only-targets")["boxes"] == counts["assigned"] + counts["rescued"]
    )


def test_clashing_ids_are_renumbered():
    other = write_coco(support.coco(names=["grün", "bee", "ant"]), "other.json")
    summary("encode", write_coco(), other, "-c", "yolov3", "-o", "out")
    summary("decode", "out", "-o", "back.json")
    back = json.loads(Path("back.json").read_text())
    assert [(image["id"], image["source_image_id"]) for image in back["images"]][2:4] == [(3, "3"), (4, "1")]
    assert [annotation["category_id"] for annotation in back["annotations"]] == [2, 1, 3] * 2


@pytest.mark.parametrize("ids", [[70, 5, 12], ["b", "007", "7"]])
def test_images_keep_their_own_ids(ids):
    document = support.coco()
    for record in (*document["images"], *document["annotations"]):
        key = "image_id" if "bbox" in record else "id"
        record[key] = ids[record[key] - 1]
    summary("encode", write_coco(document), "-c", "yolov3", "-o", "out")
    summary("decode", "out", "-o", "back.json")
    assert [image["id"] for image in json.loads(Path("back.json").read_text())["images"]] == ids
