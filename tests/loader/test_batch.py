"""A batch as tensors, and the way back from its pixels to a score."""

import contextlib
import io

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import anchorprep
from anchorprep import Encoder, InputError, ShardDataset
from tests import support
from tests.support import summary, write_photographed


def encoded(*detector):
    summary("encode", write_photographed(6), "-c", *detector, "--with-images", "-o", "out")
    return ShardDataset("out")


@pytest.mark.parametrize("options", [{}, {"sizes": [192]}, {"hsv": (0, 0, 0.5)}])
@pytest.mark.parametrize("preset", ["yolov5", "retinanet"])
def test_boxes_go_back_to_their_photos_from_one_grid(preset, options):
    batch = next(encoded(preset, "--size", "256x128").batches(6, **options))
    back = np.vstack([batch.to_source(boxes, image) for image, boxes in enumerate(batch.boxes)])
    np.testing.assert_allclose(back, anchorprep.read("set.json").box_xyxy, atol=1e-3)
    decoded = batch.encoder.decode(batch.targets.values, batch.encoder.slots(batch.targets))
    np.testing.assert_allclose(decoded, batch.targets.box_xyxy[batch.targets.box_row], atol=1e-2)
    assert batch.to_source([[-9, -9, 999, 999]], 2).tolist() == [[0, 0, *Image.open("images/p2.png").size]]


def test_there_is_no_way_back_after_a_random_change():
    with pytest.raises(InputError, match="no way back"):
        next(encoded("yolov3").batches(6, flip=True)).to_source([], 0)


@pytest.mark.parametrize("opened", [str, Image.open, lambda path: np.asarray(Image.open(path))])
@pytest.mark.parametrize("preset", ["yolov5", "retinanet"])
def test_prepared_photos_are_the_stored_ones(preset, opened):
    stored = encoded(preset, "--size", "128x64").batch([1, 4])
    new = Encoder("out").prepare([opened(f"images/p{n}.png") for n in (1, 4)])
    np.testing.assert_array_equal(new.pixels, stored.pixels)
    np.testing.assert_allclose(new.to_source(stored.boxes[1], 1), stored.to_source(stored.boxes[1], 1), atol=1e-3)
    assert new.size == stored.size and [len(boxes) for boxes in new.boxes] == [0, 0]


def test_prepare_follows_the_shards_pixel_range_and_wants_a_list():
    summary("encode", support.write_deep([4095]), "-c", "yolov3", "--pixel-range", "0,4095", "-o", "out")
    assert Encoder("out").prepare(["images/d0.png"]).pixels.max() == 255
    with pytest.raises(InputError, match="--pixel-range"):
        Encoder("yolov3").prepare([np.full((9, 9), 300.0)])
    with pytest.raises(InputError, match=r"pass \[photo\]"):
        Encoder("out").prepare("images/d0.png")


def test_a_batch_as_tensors_still_serves_the_encoder():
    torch, batch = pytest.importorskip("torch"), encoded("yolov3").batch(range(6))
    moved = batch.to("cpu")
    assert moved.pixels.dtype == torch.uint8 and moved.classes[0].dtype == moved.targets.grid_x.dtype == torch.int64
    assert torch.equal(
        moved.encoder.dense(moved.targets)[1].box, torch.from_numpy(batch.encoder.dense(batch.targets)[1].box)
    )
    assert moved.encoder.slots(moved.targets).tolist() == batch.encoder.slots(batch.targets).tolist()
    np.testing.assert_array_equal(moved.to_source(moved.boxes[2], 2), batch.to_source(batch.boxes[2], 2))
    elsewhere = moved.to("meta")
    assert elsewhere.pixels.is_meta and elsewhere.targets.values.is_meta and elsewhere.boxes[0].is_meta


def test_the_score_is_cocoevals_with_the_sources_own_ids(source):
    document, random = support.random_coco(60), np.random.default_rng(0)
    for annotation in document["annotations"]:
        annotation |= {"area": 1, "iscrowd": annotation.get("iscrowd", 0)}
    summary("encode", source, "-c", "yolov5", "-o", "out")
    dataset, found, listed = ShardDataset("out"), {}, []
    for row, batch in enumerate(dataset.batches(1)):
        boxes = batch.to_source(batch.targets.box_xyxy, 0)
        boxes[:, 2:] += random.uniform(0, 25, (len(boxes), 2))
        found[row] = boxes, random.random(len(boxes)), batch.targets.box_class
        for (x, y, right, bottom), score, kind in zip(*(column.tolist() for column in found[row])):
            listed.append(
                {"image_id": row + 1, "category_id": kind + 1, "bbox": [x, y, right - x, bottom - y], "score": score}
            )
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(support.write_coco(document))
        reference = COCOeval(truth, truth.loadRes(listed), "bbox")
        reference.evaluate(), reference.accumulate(), reference.summarize()
    scored = dataset.evaluate(found)
    assert (scored.ap, scored.ap50) == pytest.approx(reference.stats[:2], abs=1e-4) and 0.1 < scored.ap < 0.9
    assert list(scored.by_class) == support.NAMES and np.mean(list(scored.by_class.values())) == pytest.approx(
        scored.ap
    )
    assert dataset.evaluate({}).ap == 0


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        ({6: ([], [], [])}, "row of the data set"),
        ({0: ([[0, 0, 5, 5]], [1], [3])}, "row 0: classes"),
        ({0: ([[0, 0, 5, 5]], [], [0])}, "one score"),
        ({0: ([[9, 9, 5, 5]], [1], [0])}, "corners"),
    ],
)
def test_mistaken_detections_are_named(detections, message):
    with pytest.raises(InputError, match=message):
        encoded("yolov3").evaluate(detections)
