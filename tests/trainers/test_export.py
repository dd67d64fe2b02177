import re

import numpy as np
import pytest
import yaml

from anchorprep import Encoder
from tests.support import refusal, run, summary

FLAT = "10,13,  16,30,  33,23,  30,61,  62,45,  59,119,  116,90,  156,198,  373,326"
LEVELS = [[(10, 13), (16, 30), (33, 23)], [(30, 61), (62, 45), (59, 119)], [(116, 90), (156, 198), (373, 326)]]


def export(config, trainer, *flags):
    result = run("export", config, "--to", trainer, *flags)
    assert result.code == 0, result.err
    return result.out


def test_darknet_region_is_in_cells():
    assert "[region]\nanchors = 1.3221, 1.73145, 3.19275," in export("yolov2-voc", "darknet")
    assert "anchors = 1, 2.5\nnum=1" in export("yolov2", "darknet", "--anchors", "32,80")


def test_darknet_heads_run_in_each_versions_order():
    v3, v4 = export("yolov3", "darknet"), export("yolov4", "darknet")
    assert re.findall("mask = (.*)", v3) == re.findall("mask = (.*)", v4)[::-1] == ["6,7,8", "3,4,5", "0,1,2"]
    assert v3.count(f"anchors = {FLAT}\nnum=9") == 3
    assert re.findall("scale_x_y = (.*)", v4) == ["1.2", "1.1", "1.05"]


def test_darknet_states_the_filters(source):
    summary("kmeans", source, "-c", "yolov3", "-k", 6, "--objective", "iou", "-o", "a.yaml")
    assert export("a.yaml", "darknet").count("filters=16") == 3


def test_yolov5_is_fine_first():
    assert yaml.safe_load(export("yolov5", "yolov5")) == {"anchors": [list(sum(level, ())) for level in LEVELS]}


@pytest.mark.parametrize(("trainer", "order"), [("mmdet", -1), ("mmyolo", 1)])
def test_openmmlab(trainer, order):
    generator = eval(export("yolov3", trainer))
    assert (generator["base_sizes"], generator["strides"]) == (LEVELS[::order], [8, 16, 32][::order])


def test_keras_is_one_line():
    assert export("yolov3", "keras") == FLAT + "\n"


def test_paddle_takes_whole_pixels_and_never_zero():
    found = yaml.safe_load(export("yolov3-tiny", "paddle", "--anchors", "0.2,3.6, 40.4,50"))
    assert found == {"anchors": [[1, 4], [40, 50]], "anchor_masks": [[1], [0]]}


def test_rounding_is_otherwise_on_request():
    pasted = ("--anchors", "29.12,116.0, 200,300")
    assert "[29.12,116]" in export("yolov3-tiny", "yolov5", *pasted)
    assert "[29,116]" in export("yolov3-tiny", "yolov5", *pasted, "--round")


def test_torchvision_takes_a_tuple_per_level():
    found = eval(export("retinanet", "torchvision"), {"AnchorGenerator": dict})
    assert found["sizes"][::4] == ((32, 40, 50), (512, 645, 812)) and found["aspect_ratios"] == ((0.5, 1, 2),) * 5


@pytest.mark.parametrize(
    ("config", "trainer"),
    [
        ("yolov3", "torchvision"),
        ("ssd300", "detectron2"),
        ("retinanet", "effdet"),
        ("yolov4-tiny", "yolov5"),
        ("retinanet", "darknet"),
        ("yolov2", "keras"),
    ],
)
def test_what_a_trainer_cannot_express_is_refused(config, trainer):
    assert trainer in refusal("export", config, "--to", trainer)


@pytest.mark.parametrize(
    ("preset", "trainer"),
    [
        *((name, "darknet") for name in ("yolov2", "yolov4", "yolov4-tiny")),
        *(("yolov5", name) for name in ("yolov5", "mmdet", "mmyolo", "keras")),
        *((name, "torchvision") for name in ("retinanet", "faster-rcnn", "ssd300", "ssdlite")),
        ("retinanet", "detectron2"),
        ("retinanet", "mmdet"),
        ("atss", "mmdet"),
        ("efficientdet", "effdet"),
    ],
)
def test_pasting_an_export_back_gives_the_same_anchors(source, preset, trainer):
    fitted = summary("kmeans", source, "-c", preset, "--objective", "iou", "-o", "a.yaml")
    pasted = summary("check", source, "-c", preset, "--anchors", export("a.yaml", trainer))
    rounding = {("atss", "mmdet"): 0.011, ("retinanet", "mmdet"): 1.1}  # torchvision rounds half-sides, and mmdet not
    np.testing.assert_allclose(pasted["anchors"], fitted["anchors"], atol=rounding.get((preset, trainer), 1e-9))
    assert (pasted["anchor_levels"], pasted["size"]) == (fitted["anchor_levels"], fitted["size"])


def test_masks_survive_darknet_and_paddle_and_two_heads_run_coarse_first():
    assert re.findall("mask = (.*)", export("yolov4-tiny", "darknet")) == ["3,4,5", "1,2,3"]
    assert "iou_thresh=0.213" in export("yolov4", "darknet") and "bias_match=1" in export("yolov2", "darknet")
    for trainer in ("darknet", "paddle"):
        assert export("yolov3-tiny", trainer, "--anchors", export("yolov4-tiny", trainer)).count("1,2,3") == 1


def test_the_syntax_of_the_trainers_of_sizes_and_ratios():
    assert yaml.safe_load(export("faster-rcnn", "detectron2"))["MODEL"]["ANCHOR_GENERATOR"] == {
        "SIZES": [[32], [64], [128], [256], [512]],
        "ASPECT_RATIOS": [[0.5, 1, 2]] * 5,
    }
    strides = [8, 16, 32, 64, 128]
    assert eval(export("atss", "mmdet")) == {
        "type": "AnchorGenerator",
        "strides": strides,
        "scales": [8],
        "ratios": [1],
    }
    effdet = eval(export("efficientdet", "effdet", "--size", "640x384"))
    assert (effdet["aspect_ratios"], effdet["image_size"]) == ([(1, 1), (1.4, 0.7), (0.7, 1.4)], (384, 640))
    assert [effdet[key] for key in ("min_level", "max_level", "num_scales", "anchor_scale")] == [3, 7, 3, 4]
    ssd300, ssdlite = (
        eval(export(name, "torchvision"), {"DefaultBoxGenerator": dict}) for name in ("ssd300", "ssdlite")
    )
    assert (ssd300["scales"], ssd300["steps"][-2:]) == ([0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05], [100, 300])
    assert "steps" not in ssdlite and "model.rpn.anchor_generator" in export("faster-rcnn", "torchvision")


@pytest.mark.parametrize(
    ("preset", "fitted_with", "trainer", "needed"),
    [
        *(("yolov3", "stretch", name, "letterbox") for name in ("yolov5", "mmdet", "mmyolo", "keras")),
        ("yolov3", "letterbox", "paddle", "stretch"),
        *(("retinanet", "pad", name, "shortest --size 1333x800") for name in ("torchvision", "detectron2", "mmdet")),
        ("ssd300", "pad", "torchvision", "stretch"),
        ("efficientdet", "stretch", "effdet", "pad"),
    ],
)
def test_anchors_fitted_under_another_resize_mode_are_refused(source, preset, fitted_with, trainer, needed):
    summary("kmeans", source, "-c", preset, "--resize", fitted_with, "--objective", "iou", "-o", "a.yaml")
    assert f"kmeans SOURCE -c CONFIG --resize {needed}`" in refusal("export", "a.yaml", "--to", trainer)
    summary("kmeans", source, "-c", "a.yaml", "--resize", *needed.split(), "-o", "a.yaml")
    export("a.yaml", trainer)


def test_keras_tiny_has_masks_of_its_own():
    assert "anchor 0 would get no target" in refusal("export", "yolov3-tiny", "--to", "keras")
    assert export("yolov4-tiny", "keras").startswith("10,14,  23,27")


@pytest.mark.parametrize(
    ("preset", "trainer"),
    [
        *(("yolov3", name) for name in ("darknet", "yolov5", "mmdet", "mmyolo", "keras", "paddle")),
        *(("retinanet", name) for name in ("torchvision", "detectron2", "mmdet")),
        ("ssdlite", "torchvision"),
        ("efficientdet", "effdet"),
    ],
)
def test_every_export_states_its_input(preset, trainer):
    result = run("export", preset, "--to", trainer, "--size", 896)
    assert "896" in result.out + result.err


def test_the_function_is_the_one_in_the_comment():
    for config, trainer in (("retinanet", "torchvision"), ("efficientdet", "effdet")):
        function = export(config, trainer, "--function")
        assert compile(function, "model.py", "exec").co_names[-1] == "build_model"
        expression = re.sub(r"(?m)^#.*", "", export(config, trainer))
        assert "".join(expression.split()) in "".join(function.split())  # it has the anchors
        assert function in re.sub(r"(?m)^# ?", "", export(config, trainer))
    assert "--function is for" in refusal("export", "yolov3", "--to", "darknet", "--function")


@pytest.mark.parametrize(
    ("preset", "flags"),
    [
        ("retinanet", []),
        ("retinanet", ["-k", 30]),
        ("faster-rcnn", ["-k", 30]),
        ("ssdlite", ["--size", "320x256"]),
        ("ssd300", []),
    ],
)
def test_the_built_model_has_the_fitted_anchors(source, preset, flags):
    torch = pytest.importorskip("torch")
    size = [] if "ssd" in preset else ["--size", 128]
    summary("kmeans", source, "-c", preset, "--objective", "iou", "-o", "a.yaml", *flags, *size)
    exec(export("a.yaml", "torchvision", "--function"), module := {})
    model, used = module["build_model"](4, weights_backbone=None).eval(), []
    getattr(model, "rpn", model).anchor_generator.register_forward_hook(lambda _, __, anchors: used.extend(anchors))
    with torch.no_grad():
        model([torch.zeros(3, 128, 128)])
    np.testing.assert_allclose(used[0], Encoder("a.yaml").anchors, atol=1e-3)
