"""Pixels and boxes follow the same tiles. Each photo is black, with a box whose colour is its class."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from anchorprep import ShardDataset
from anchorprep.loader.augmentation import change_colours
from tests.support import NAMES, coco, summary, write_coco

COLOURS = np.eye(3, dtype=int) * 255
RECIPES = [
    {"jitter": 0.3},
    {"scale": 0.5, "translate": 0.2},
    {"mosaic": 1},
    {"mosaic": 0.5, "scale": 0.5, "jitter": 0.2, "sizes": [96, 160]},
]


def painted(*detector, crowds=()):
    sizes = {str(n): (120 + 20 * n, 200 - 10 * n) for n in range(6)}
    boxes = [(stem, NAMES[int(stem) % 3], w // 4, h // 4, w * 2 // 3, h * 3 // 4) for stem, (w, h) in sizes.items()]
    for stem, name, *corners in boxes:
        photo = Image.new("RGB", sizes[stem])
        photo.paste(tuple(COLOURS[NAMES.index(name)].tolist()), corners)
        photo.save(f"{stem}.png")
    document = coco(sizes, boxes)
    for row in crowds:
        document["annotations"][row]["iscrowd"] = 1
    summary(
        "encode", write_coco(document), "-c", *(detector or ("yolov3", "--size", 128)), "--with-images", "-o", "out"
    )
    return ShardDataset("out")


def epochs(loader, count):
    return [batch for _ in range(count) for batch in loader]


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("resize", ["stretch", "letterbox", "shortest"])
def test_boxes_cover_their_objects_and_nothing_else(resize, recipe):
    loader = painted("yolov3", "--size", "160x128", "--resize", resize).batches(5, flip=True, **recipe)
    for batch in epochs(loader, 4):
        for pixels, boxes, classes in zip(batch.pixels, batch.boxes, batch.classes, strict=True):
            shown = np.moveaxis(pixels > 128, 2, 0)
            for (left, top, right, bottom), kind in zip(np.rint(boxes).astype(int), classes):
                assert shown[kind, top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0)].all()
            for (left, top, right, bottom), kind in zip(np.rint(boxes).astype(int), classes):
                shown[kind, max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
            assert shown.sum() <= 160  # a line that is under a pixel wide


def sides_and_centres(**recipe):
    dataset = painted()
    plain = dataset.batch([0]).boxes[0][0]
    boxes = np.array([batch.boxes[0][0] for batch in epochs(dataset.batches(6, **recipe), 150)])
    return (boxes[:, 2:] - boxes[:, :2]) / (plain[2:] - plain[:2]), (
        boxes[:, 2:] + boxes[:, :2] - plain[2:] - plain[:2]
    ) / 2


def test_scale_zooms_both_sides_alike_over_its_whole_range():
    zoom, _ = sides_and_centres(scale=0.4)
    np.testing.assert_allclose(zoom[:, 0], zoom[:, 1], atol=0.03)
    np.testing.assert_allclose([zoom.min(), zoom.max()], [0.6, 1.4], atol=0.04)


def test_translate_shifts_by_a_share_of_the_input():
    zoom, shift = sides_and_centres(translate=0.2)
    np.testing.assert_allclose(zoom, 1, atol=1e-5)
    np.testing.assert_allclose([shift.min(), shift.max()], [-25.6, 25.6], atol=1)


def test_jitter_moves_each_edge_on_its_own():
    zoom, _ = sides_and_centres(jitter=0.1)
    assert 1 / 1.2 - 0.01 < zoom.min() < 0.87 and 1.19 < zoom.max() < 1 / 0.8 + 0.01
    assert abs(np.corrcoef(*zoom.T)[0, 1]) < 0.3


@pytest.mark.parametrize("batch_size", [1, 6])
def test_a_mosaic_mixes_photos_however_small_the_batch(batch_size):
    batches = epochs(painted().batches(batch_size, mosaic=1), 10)
    assert max(len(set(classes.tolist())) for batch in batches for classes in batch.classes) == 3


def test_slivers_that_a_crop_leaves_go_as_in_the_trainer():
    batches = epochs(painted("yolov5", "--size", 128).batches(6, translate=0.9), 40)
    boxes = np.vstack([batch.targets.box_xyxy for batch in batches])
    sides = boxes[:, 2:] - boxes[:, :2]
    assert len(boxes) < 240 and sides.min() > 2 and sides.prod(axis=1).min() > 0.1 * 32 * 64


@pytest.mark.parametrize("options", [{"flip": True}, {"mosaic": 1}, {"augment": lambda *sample: sample[:3]}])
def test_crowd_boxes_never_become_targets(options):
    for batch in epochs(painted(crowds=[0, 3]).batches(6, **options), 3):
        assert 0 not in np.concatenate([batch.targets.target_class, *batch.classes])
        assert len(batch.targets.box_code) > sum(map(len, batch.boxes)) or "mosaic" in options


def test_augment_gets_classes_and_may_add_boxes():
    given = []

    def adding(pixels, boxes, labels, random):
        given.extend(labels.tolist())
        return pixels, np.vstack([boxes, [0, 0, 20, 20]]), np.append(labels, 2)

    batch = next(painted(crowds=[3]).batches(6, augment=adding))
    assert given == [0, 1, 2, -1, 1, 2]
    assert [each.tolist() for each in batch.classes] == [[0, 2], [1, 2], [2, 2], [2], [1, 2], [2, 2]]


def test_a_speck_in_the_corner_is_a_sliver_and_no_fraction():
    assert not next(painted().batches(6, augment=lambda pixels, *_: (pixels, [[0, 0, 0.4, 0.7]], [0]))).box_id.size


def test_each_gain_of_hsv_changes_its_own_quality():
    dataset = painted("yolov3", "--size", 128, "--resize", "letterbox")

    def red_and_grey(*gains):
        images = np.array([batch.pixels[0] for batch in epochs(dataset.batches(6, hsv=gains), 40)]).astype(int)
        return images[:, 64, 64], images[:, 0, 0]

    red, grey = red_and_grey(0, 0, 0.4)
    assert not red[:, 1:].any() and 68 <= grey.min() < 80 and 148 < grey.max() <= 160
    red, grey = red_and_grey(0, 0.7, 0)
    assert (grey == 114).all() and (red[:, 1] == red[:, 2]).all() and red[:, 1].max() > 40
    red, grey = red_and_grey(0.1, 0, 0)
    assert (grey == 114).all() and (red[:, 1] > red[:, 2] + 20).any() and (red[:, 2] > red[:, 1] + 20).any()


@pytest.mark.parametrize(("draw", "colour"), [(0.25, (116, 55, 169)), (0.5, (40, 100, 140))])
def test_hue_turns_by_a_share_of_a_circle(draw, colour):
    pixels = np.full((1, 1, 1, 3), (133, 73, 33), np.uint8)
    change_colours(pixels, (1, 0, 0), SimpleNamespace(uniform=lambda *_: np.array([[draw, 0, 0]])))
    np.testing.assert_allclose(pixels[0, 0, 0], colour, atol=1)


def test_what_no_photo_covers_is_grey():
    batch = next(painted("yolov3", "--size", 128, "--resize", "letterbox").batches(6, scale=0.1))
    assert (batch.pixels[0, :, :10] == 114).all()


def test_a_flip_mirrors_a_letterbox_with_its_odd_padding():
    dataset = painted("yolov5", "--size", 128)
    plain = dataset.batch([0]).pixels[0]  # the photo is 77 px wide, so one side has a pixel more of padding
    seen = {batch.pixels[0].tobytes() for batch in epochs(dataset.batches(6, flip=True), 8)}
    assert seen == {plain.tobytes(), plain[:, ::-1].tobytes()}
