import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import anchorprep
from anchorprep import Encoder, InputError, box_iou, load_config
from anchorprep.detector.yaml_form import preset_names
from tests.support import ENVIRONMENT


def centred(x, y, w, h):
    return [x - w / 2, y - h / 2, x + w / 2, y + h / 2]


def test_a_centre_at_eight_and_a_half_cells():
    targets = Encoder(load_config("yolov3", size=608)).encode([[centred(8.5 * 32, 304, 116, 90 * np.e**0.1)]])
    assert (*targets.level, *targets.grid_x, *targets.grid_y, *targets.anchor) == (2, 8, 9, 0)
    np.testing.assert_allclose(targets.values, [[0.5, 0.5, 0, 0.1]], atol=1e-6)


def test_the_last_box_wins_and_the_first_is_rescued():
    boxes = [[centred(100, 100, 16, 30), centred(101, 101, 16, 30)]]
    targets = Encoder("yolov3", rescue=True).encode(boxes)
    assert (targets.box_status.tolist(), targets.anchor.tolist()) == (["rescued", "assigned"], [2, 1])
    for options in ({}, {"rescue": False, "rescue_iou": 0.1}, {"rescue_iou": 0.5}):
        assert Encoder(load_config("yolov3"), **options).encode(boxes).box_status.tolist() == ["lost", "assigned"]


@pytest.mark.parametrize("name", preset_names())
def test_boxes_that_augmentation_spoils(name):
    encoder = Encoder(load_config(name))
    bad = [[5, 5, 5, 50], [np.nan, 0, 9, 9], [0, 0, np.inf, 9], [-50, -50, -1, -1], [50, 50, 20, 20]]
    targets = encoder.encode(
        [bad, [], [[-20, 10, 90, 120], [0, 0, 99, 99]]], [[0] * 5, [], [7, 1]], [[0] * 5, [], [0, 1]]
    )
    assert targets.box_status.tolist() == ["skipped"] * 5 + ["assigned", "ignored"]
    assert {*targets.image} == {2} and {*targets.target_box} == {0} and {*targets.target_class} == {7}
    np.testing.assert_allclose(encoder.decode(targets), [[0, 10, 90, 120]] * len(targets.tx), atol=1e-3)
    assert len(encoder.encode([]).tx) == len(encoder.encode([[]]).tx) == 0


@pytest.mark.parametrize("name", preset_names())
def test_a_batch_equals_its_images_one_by_one(name):
    encoder, random = Encoder(load_config(name)), np.random.default_rng(0)
    images = [np.sort(random.uniform(0, 250, (count, 2, 2)), axis=1).reshape(-1, 4) for count in (700, 0, 3, 600)]
    whole, parts = encoder.encode(images), [encoder.encode([boxes]) for boxes in images]
    for column, values in whole.columns().items():
        np.testing.assert_array_equal(values, np.concatenate([getattr(part, column) for part in parts]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yolov3", centred(0.75 * 8, 4, 10 * 3, 13)),  # σ(t) + c, and p · eᵗ
        ("yolov4", centred((1.2 * 0.75 - 0.1) * 8, 4, 12 * 3, 16)),
        ("yolov5", centred((2 * 0.75 - 0.5) * 8, 4, 10 * 1.5**2, 13)),
        ("retinanet", centred(46 * np.log(3), 0, 46 * 3, 22)),
    ],
)
def test_raw_outputs_decode_as_in_the_trainer(name, expected):
    encoder = Encoder(load_config(name))
    outputs = np.zeros((2, len(encoder.anchors), 4))
    outputs[1, 0] = np.log(3), 0, np.log(3), 0
    boxes = encoder.decode(encoder.activate(outputs))
    np.testing.assert_allclose(boxes[1, 0], expected, atol=1e-4)
    np.testing.assert_allclose(boxes[0], encoder.anchors, atol=1e-3)


def test_anchor_counts():
    counts = [len(Encoder(load_config(name)).anchors) for name in ("tinyssd", "ssd300", "retinanet")]
    assert counts == [5444, 8732, 201600]


def test_misuse():
    encoder = Encoder(load_config("yolov3"))
    with pytest.raises(InputError, match="each image's boxes"):
        encoder.encode(np.zeros((3, 4)))
    with pytest.raises(InputError, match="`classes`"):
        encoder.encode([np.zeros((3, 4))], classes=[[1]])
    with pytest.raises(InputError, match="20,000"):
        encoder.encode([np.zeros((20_001, 4))])


def test_a_batchs_own_size():
    encoder, boxes = Encoder("retinanet"), [[[100, 900, 300, 1000]]]
    with pytest.raises(InputError, match=r"size=\(width, height\)"):
        encoder.encode(boxes)
    targets, anchors = encoder.encode(boxes, size=(800, 1088)), encoder.anchors_at((800, 1088))
    assert len(anchors) == 163_206 and box_iou(anchors[encoder.slots(targets)], boxes[0]).min() >= 0.5
    decoded = encoder.decode(targets.values, encoder.slots(targets), size=(800, 1088))
    np.testing.assert_allclose(decoded, boxes[0] * len(decoded), atol=1e-3)
    for name, size, message in (("retinanet", (800, 1066), "multiples of 32"), ("ssd300", 512, "300x300 alone")):
        with pytest.raises(InputError, match=message):
            Encoder(name).encode(boxes, size=size)


@pytest.mark.parametrize("method", ["decode", "slots", "dense"])
def test_another_encoders_targets_are_refused(method):
    targets = Encoder("yolov3").encode([[[10, 10, 50, 50]]])
    getattr(Encoder(anchorprep.load_config("yolov3", size=608)), method)(targets)
    for name in ("yolov2", "yolov5"):
        with pytest.raises(anchorprep.InputError, match="another encoder's"):
            getattr(Encoder(name), method)(targets)


@pytest.mark.parametrize("name", ["yolov2", "yolov5", "tinyssd"])
def test_tensors_stay_tensors_with_their_gradients(name):
    torch, encoder = pytest.importorskip("torch"), Encoder(name)
    outputs = torch.randn(2, 3, 4, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)

    def boxes(values):
        return encoder.decode(encoder.activate(values), [0, 77, 500])

    np.testing.assert_allclose(boxes(outputs).detach(), boxes(outputs.detach().numpy()), atol=1e-3)
    assert torch.autograd.gradcheck(boxes, outputs)
    assert (boxes(outputs.bfloat16()).dtype, boxes(outputs.to("meta")).device.type) == (torch.float32, "meta")


def test_boxes_at_another_scale_are_refused_and_an_overhang_is_clipped():
    encoder = Encoder("yolov2")
    assert encoder.encode([[[300, -200, 460, 100]]]).box_xyxy.tolist() == [[300, 0, 416, 100]]
    for box in ([300, 0, 480, 100], [0, 300, 100, 480]):
        with pytest.raises(InputError, match="size="):
            encoder.encode([[box]])
        assert encoder.encode([[box]], size=608).box_xyxy.tolist() == [box]


def test_fractions_are_refused():
    with pytest.raises(InputError, match="fractions"):
        Encoder("tinyssd").encode([[[0.1, 0.08, 0.52, 0.92]], []])
    assert Encoder("yolov3").encode([[[0, 0, 1, 1], [5, 5, 30, 30]]]).has_target.all()


def test_a_skipped_box_gets_no_target_at_another_size():
    encoder = Encoder("yolov3")
    targets = encoder.encode([[[np.nan, 10, 50, 60], [10, 10, np.inf, 60], [100, 100, 150, 160]]])
    assert sum(level.objectness.sum() for level in encoder.dense(targets, size=512)) == 1


def check_gradients(name):
    import jax
    import torch

    encoder = Encoder(name)

    def right_edges(outputs):
        return encoder.decode(encoder.activate(outputs), [0, 7])[..., 2:].sum()

    start, step = np.full((2, 4), 0.3, np.float32), np.eye(8, dtype=np.float32).reshape(8, 2, 4) / 100
    slope = np.reshape([(right_edges(start + each) - right_edges(start - each)) * 50 for each in step], (2, 4))
    right_edges(tensor := torch.tensor(start, requires_grad=True)).backward()
    for gradient in (tensor.grad, jax.grad(right_edges)(start), jax.jit(jax.grad(right_edges))(start)):
        np.testing.assert_allclose(gradient, slope, rtol=0.02)


def test_decoded_boxes_keep_their_gradient_in_pytorch_and_jax():
    """In a process of its own, as JAX's threads could hang the tests that fork."""
    if not (find_spec("torch") and find_spec("jax")):
        pytest.skip("needs PyTorch and JAX")
    script = f"from {__name__} import *; [check_gradients(name) for name in ('yolov2', 'yolov5', 'ssd300')]"
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True)


def test_torchvisions_retinanet_finds_the_same_loss_by_itself():
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    model = torchvision.models.detection.retinanet_resnet50_fpn(weights_backbone=None, num_classes=3, min_size=128)
    photos, encoder = [torch.rand(3, 96, 128), torch.rand(3, 75, 128)], Encoder("retinanet")
    boxes = [torch.tensor([[8.0, 12, 60, 82], [100, 18, 104, 26]]), torch.tensor([[20.0, 10, 120, 60]])]
    labels = [{"boxes": own, "labels": torch.ones(len(own), dtype=torch.int64)} for own in boxes]
    images, resized = model.transform(photos, labels)
    size = images.tensors.shape[:1:-1]
    targets, anchors = encoder.encode([each["boxes"] for each in resized], size=size), encoder.anchors_at(size)
    matches = torch.full((2, len(anchors)), -1)  # each slot's box; −1 for background, and −2 for ignored
    matches[targets.ignore_image, targets.ignore_slots] = -2
    matches[targets.image, encoder.slots(targets)] = torch.from_numpy(targets.target_box).long()
    outputs = model.head(list(model.backbone(images.tensors).values()))
    ours = model.head.compute_loss(resized, outputs, [torch.from_numpy(anchors)] * 2, list(matches))
    torch.testing.assert_close(ours, model(photos, labels))
