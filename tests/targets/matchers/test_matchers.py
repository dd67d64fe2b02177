"""The windowed, batched matchers against the plain ones."""

import numpy as np
import pytest
from msgspec.structs import replace

from anchorprep import Encoder, load_config
from anchorprep.detector.config import Overlap
from tests.support import coco, summary, write_coco
from tests.targets.matchers import plain

CASES = [
    ("yolov2", 96),
    ("yolov3", (160, 96)),
    ("yolov4", 128),
    ("yolov5", (256, 192)),
    ("tinyssd", (192, 128)),
    ("tinyssd", 64),
    ("ssd300", 300),
    ("retinanet", (288, 160)),
    ("retinanet", 32),
    ("faster-rcnn", (224, 96)),
    (replace(load_config("faster-rcnn"), matcher=Overlap("own_ties", 0.7, 0.3, min_iou=0.3)), (224, 96)),
    (replace(load_config("retinanet"), matcher=Overlap("own_ties", 0.5, 0.4)), (288, 160)),
    ("ssdlite", (320, 200)),
    ("efficientdet", (192, 160)),
    ("atss", (352, 224)),
    ("atss", (640, 32)),
]


def hard_boxes(random, size, on_grid):
    """Tiny, huge, thin and edge-touching boxes, and heaps of near twins."""
    count = random.integers(1, 14)
    sides = np.exp(random.uniform(np.log(0.05), np.log(2 * np.array(size)), (count, 2)))
    square = random.random(count) < 0.5
    sides[square] = sides[square, :1] * random.uniform(0.7, 1.4, (square.sum(), 2))
    centres = random.random((count, 2)) * size
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    boxes = np.vstack([boxes, boxes[:1] + random.normal(0, 0.3, (random.integers(20), 4))])
    boxes = ((boxes / 4).round() * 4 if on_grid else boxes).clip(0, np.tile(size, 2))
    return np.vstack([boxes[(boxes[:, 2:] - boxes[:, :2] > 0.01).all(axis=1)], [0, 0, size[0], size[1] - 0.3]])


@pytest.mark.parametrize("floor", [0, 0.2])
@pytest.mark.parametrize(("name", "size"), CASES)
def test_the_same_slots_as_the_plain_version(name, size, floor):
    encoder = Encoder(load_config(name, size=size), rescue_iou=floor)
    random = np.random.default_rng(int(floor * 10))
    images = [hard_boxes(random, encoder.config.size, on_grid=name != "atss" and n % 3 == 0) for n in range(24)]
    if name == "atss":  # its order among equally near cells is unspecified, so keep centres off the grid
        images = [boxes + random.random((len(boxes), 4)) * [0.004, 0.004, -0.004, -0.004] for boxes in images]
    targets = encoder.encode(images)
    slots, status = encoder.slots(targets), targets.box_status[targets.box_row]
    for image, boxes in enumerate(images):
        original, rescued, ignored = plain.assign(encoder, boxes, floor, encoder.config.size)
        for expected, wanted in ((original, "assigned"), (rescued, "rescued")):
            rows = (targets.image == image) & (status == wanted)
            assert sorted(zip(slots[rows], targets.target_box[rows])) == sorted(expected)
        assert targets.ignore_slots[targets.ignore_image == image].tolist() == sorted(ignored)
    np.testing.assert_allclose(encoder.decode(targets), targets.box_xyxy[targets.box_row], atol=2e-3)


@pytest.mark.parametrize("name", ["retinanet", "ssdlite", "efficientdet"])
def test_many_images_at_once_get_what_each_gets_alone(name):
    encoder, random = Encoder(load_config(name, size=192)), np.random.default_rng(0)
    images = [hard_boxes(random, (192, 192), on_grid=n % 3 == 0) for n in range(60)]
    together, alone = encoder.encode(images), [encoder.encode([boxes]) for boxes in images]
    for column in ("target_box", "level", "grid_y", "grid_x", "anchor", "iou", "ignore_slots"):
        assert getattr(together, column).tolist() == np.concatenate([getattr(each, column) for each in alone]).tolist()


def test_mmdets_rpn_forces_no_match_under_its_least_iou():
    boxes = [("one", "ant", 100, 100, 117, 117), ("one", "ant", 200, 200, 218, 218)]  # IoU 0.28 and 0.32 with 32 × 32
    source = write_coco(coco({"one": (800, 800)}, boxes))
    assert summary("check", source, "-c", "faster-rcnn")["lost"] == 0
    for paste, lost in (("scales=[8]", {"below_min_iou": 1}), ("scales=[8], min_pos_iou=0.1", {})):
        assert summary("check", source, "-c", "faster-rcnn", "--anchors", paste)["lost_reasons"] == lost
