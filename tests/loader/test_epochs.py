"""Batches with pixels: scaled, flipped and augmented."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

import anchorprep
from anchorprep import InputError, ShardDataset
from tests.support import ENVIRONMENT, summary, white_box, write_photographed


def encoded(*detector, images=True, suffix=".png"):
    flags = ["--with-images"] * images
    summary(
        "encode", write_photographed(12, suffix), "-c", *(detector or ("yolov3", "--size", 128)), *flags, "-o", "out"
    )
    return ShardDataset("out", images=None if images else "images")


def contents(batches):
    return [(batch.pixels.tobytes(), batch.targets.values.tobytes(), batch.size) for batch in batches]


def assert_in_agreement(dataset, batch):
    assert batch.pixels.shape == (len(batch.index), *batch.size[::-1], 3)
    np.testing.assert_allclose(list(map(white_box, batch.pixels)), batch.targets.box_xyxy, atol=1.5)
    boxes = batch.targets.box_xyxy[batch.targets.box_row]
    np.testing.assert_allclose(dataset.encoder.decode(batch.targets), boxes, atol=1e-3)


def crop(pixels, boxes, labels, random):
    left, top = random.integers(4, size=2)
    return pixels[top:-20, left:-9], boxes - [left, top] * 2, labels


@pytest.mark.parametrize("images", [True, False], ids=["shards", "folder"])
@pytest.mark.parametrize("options", [{}, {"flip": True}, {"sizes": [96, (160, 128)], "flip": True}, {"augment": crop}])
@pytest.mark.parametrize("resize", ["stretch", "letterbox", "pad", "shortest"])
def test_pixels_and_targets_agree(resize, options, images):
    dataset = encoded("yolov3", "--size", "192x128", "--resize", resize, images=images)
    for batch in dataset.batches(5, shuffle=True, **options):
        assert_in_agreement(dataset, batch)


@pytest.mark.parametrize(("suffix", "size"), [(".png", 96), (".jpg", 96), (".jpg", 100)])
def test_about_half_are_mirrored_and_not_the_same_ones_each_epoch(suffix, size):
    dataset = encoded("ssdlite", "--size", size, suffix=suffix)
    plain = dataset.batch(range(12)).pixels
    epochs = np.array([next(dataset.batches(12, flip=True, epoch=epoch)).pixels for epoch in range(10)])
    is_mirrored = (epochs == plain[:, :, ::-1]).all(axis=(2, 3, 4))
    assert np.array_equal(~is_mirrored, (epochs == plain).all(axis=(2, 3, 4)))
    assert 0.35 < is_mirrored.mean() < 0.65 and len(np.unique(is_mirrored, axis=0)) > 5


def test_an_epoch_depends_on_its_seed_alone():
    dataset = encoded()

    def epoch(**options):
        return dataset.batches(2, shuffle=True, sizes=[64, 96, 160], flip=True, augment=crop, **options)

    first = contents(epoch(jobs=1))
    assert first == contents(epoch(jobs=3))
    assert first != contents(epoch(seed=1)) and first != contents(epoch(epoch=1))
    sizes = [[batch.size for batch in epoch(rank=rank, world_size=2)] for rank in (0, 1)]
    assert sizes[0] == sizes[1] and len({size for *_, size in first}) > 1


def test_collecting_an_abandoned_epoch_waits_for_no_thread_and_leaves_none(monkeypatch):
    batches, before, joined = encoded().batches(2, jobs=2), set(threading.enumerate()), []
    next(batches)
    started = set(threading.enumerate()) - before
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", lambda thread: joined.append(thread))
        del batches
        for _ in range(100):  # until the batches that were being loaded ahead let go of it
            gc.collect()
            if not any(thread.is_alive() for thread in started):
                break
            time.sleep(0.05)
    assert started and not joined and not any(thread.is_alive() for thread in started)


def test_a_scaled_batch_says_where_its_sources_lie():
    dataset = encoded("yolov5", "--size", 128)
    batch = next(dataset.batches(12, sizes=[(256, 192)]))
    scale, pad = (np.stack([batch.images[f"{name}_{axis}"] for axis in "xyxy"], axis=1) for name in ("scale", "pad"))
    np.testing.assert_allclose(anchorprep.read("set.json").box_xyxy * scale + pad, batch.targets.box_xyxy, atol=1e-3)
    assert set(zip(batch.images["input_width"], batch.images["input_height"])) == {(256, 192)}


def test_each_image_has_random_numbers_of_its_own():
    drawn = []
    list(encoded().batches(5, augment=lambda *sample: (drawn.append(sample[3].random()), sample[:3])[1]))
    assert len(set(drawn)) == 12


@pytest.mark.parametrize(
    ("preset", "box", "stays"),
    [
        ("yolov3", [-50, 0, 1.5, 40], True),
        ("yolov3", [-50, 0, 0.5, 40], False),
        ("yolov5", [-5, 0, 2.5, 40], True),
        ("yolov5", [-5, 0, 2, 40], False),
        ("yolov5", [-50, 0, 5, 40], False),  # under a tenth of it is left
        ("yolov7", [0, 0, 4, 80], False),
        ("ssdlite", [-50, 0, 0.5, 40], False),
    ],
)
def test_slivers_are_dropped_as_the_trainer_drops_them(preset, box, stays):
    batches = encoded(preset, "--size", 128).batches(3, augment=lambda pixels, _, labels, __: (pixels, [box], labels))
    batch = next(batches)
    assert batch.targets.box_class.tolist() == ([0, 1, 2] if stays else [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 320}, "a list"),
        ({"sizes": []}, "a list"),
        ({"sizes": [100]}, "multiples of 32"),
        ({"jobs": 0}, "jobs"),
        ({"augment": 3}, "a function"),
        ({"augment": lambda pixels, *_: pixels}, "pixels, boxes and labels"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels / 255, boxes, labels)}, "uint8"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels, boxes, labels + 1)}, "labels"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels, boxes[:, ::-1], labels)}, "inverted"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels, boxes / 128, labels)}, "fractions"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels, boxes * np.nan, labels)}, "NaN"),
        ({"jitter": 0.5}, "jitter must be under"),
        ({"mosaic": 2}, "mosaic"),
        ({"hsv": 0.5}, "three gains"),
        ({"augment": lambda pixels, boxes, labels, _: (pixels, boxes[:0], labels)}, "one label for each box"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        list(encoded().batches(4, **options))


def test_without_pixels_only_sizes_can_vary():
    encoded(images=False)
    dataset = ShardDataset("out")
    batch = next(dataset.batches(12, sizes=[256]))
    assert batch.pixels is None
    np.testing.assert_allclose(batch.targets.box_xyxy, 2 * dataset.batch(range(12)).targets.box_xyxy, atol=1e-3)
    with pytest.raises(InputError, match="need pixels"):
        dataset.batches(4, flip=True)
    os.remove("images/p3.png")
    with pytest.raises(InputError, match=r"p3\.png"):
        ShardDataset("out", images="images")


@pytest.mark.parametrize("size", [64, 256])
def test_a_size_given_to_transform_scales(size):
    dataset = encoded()
    pixels = dataset.transform(Image.open("images/p0.png"), 0, size=size)
    assert pixels.shape == (size, size, 3)
    np.testing.assert_allclose(white_box(pixels), dataset[0]["box_xyxy"][0] * size / 128, atol=1)


def test_rows_collate_to_the_same_batch():
    dataset = encoded("retinanet", "--size", "192x128")
    assert contents([dataset.collate([dataset[row] for row in (3, 0, 7)])]) == contents([dataset.batch([3, 0, 7])])


RANDOM = {"shuffle": True, "sizes": [64, 96], "flip": True, "jitter": 0.2, "mosaic": 0.5, "hsv": (0.1, 0.5, 0.5)}


def test_each_pass_is_the_next_epoch():
    dataset = encoded()
    wanted, loader = (
        [contents(dataset.batches(5, epoch=n, **RANDOM)) for n in (3, 4, 5)],
        dataset.batches(5, epoch=3, **RANDOM),
    )
    assert [contents(loader), contents(loader)] == wanted[:2] and wanted[0] != wanted[1] and len(loader) == 3
    copied = pickle.loads(pickle.dumps(loader))
    assert contents(copied) == contents(loader) == wanted[2]
    loader.set_epoch(4)
    assert contents([next(loader) for _ in range(3)]) == wanted[1] and next(loader, None) is None
    assert contents([next(loader)]) == wanted[2][:1]


def test_the_sizes_and_augments_numbers_follow_the_epoch():
    drawn = []
    loader = encoded().batches(
        1, sizes=[64, 96, 128], augment=lambda *sample: (drawn.append(sample[3].random()), sample[:3])[1]
    )
    assert [batch.size for batch in loader] != [batch.size for batch in loader] and len(set(drawn)) == 24


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_in_one_batch_does_not_end_the_epoch(jobs, raised, seen):
    calls = iter(range(99))

    def failing_once(pixels, boxes, labels, random):
        if next(calls) == 0:
            raise raised
        return pixels, boxes, labels

    batches = iter(encoded().batches(4, augment=failing_once, jobs=jobs))
    with pytest.raises(seen):
        next(batches)
    assert [batch.index[0] for batch in batches] == [4, 8]


@pytest.mark.parametrize(("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_a_dataloader_gives_the_same_epochs(context, persistent):
    torch, dataset = pytest.importorskip("torch"), encoded()
    wanted, batches = [contents(dataset.batches(4, epoch=n, **RANDOM)) for n in range(4)], dataset.batches(4, **RANDOM)
    options = {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": persistent}
    loader = torch.utils.data.DataLoader(batches, batch_size=None, **options)
    first = next(iter(loader))  # a pass that is broken off counts too
    assert contents([first]) == wanted[0][:1] and first.pixels.base.is_shared()
    assert [contents(loader), contents(batches), contents(loader)] == wanted[1:]
    batches.set_epoch(1)
    assert contents(loader) == wanted[1]


def test_pytorch_may_be_imported_after_the_loader_is_made():
    pytest.importorskip("torch")
    encoded()
    script = """
import anchorprep
batches = anchorprep.ShardDataset("out").batches(4)
from torch.utils.data import DataLoader
print(len(list(DataLoader(batches, batch_size=None))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT) == b"3\n"


@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_lightning_gets_new_epochs_as_tensors(precision):
    torch, lightning, seen = pytest.importorskip("torch"), pytest.importorskip("lightning"), []

    class Model(lightning.LightningModule):
        def training_step(self, batch):
            seen.append(batch.pixels.numpy().tobytes())
            self.log("boxes", batch.encoder.dense(batch.targets)[0].objectness.sum(), on_epoch=True)

        def configure_optimizers(self):
            return None

    loader = torch.utils.data.DataLoader(encoded().batches(4, **RANDOM), batch_size=None, num_workers=1)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=2, accelerator="cpu", precision=precision, **quiet).fit(Model(), loader)
    assert len(set(seen)) == len(seen) == 6
