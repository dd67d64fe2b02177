import re

import pytest
import yaml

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
    summary("kmeans", source, "-c", "yolov3", "-k", 6, "-o", "a.yaml")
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
    [("yolov3", "torchvision"), ("ssd300", "torchvision"), ("retinanet", "darknet"), ("yolov2", "keras")],
)
def test_what_a_trainer_cannot_express_is_refused(config, trainer):
    assert trainer in refusal("export", config, "--to", trainer)


@pytest.mark.parametrize(
    ("preset", "trainer"),
    [
        ("yolov2", "darknet"),
        ("yolov4", "darknet"),
        *(("yolov5", name) for name in ("yolov5", "mmdet", "mmyolo", "keras")),
    ],
)
def test_pasting_an_export_back_gives_the_same_figures(source, preset, trainer):
    summary("kmeans", source, "-c", preset, "-o", "a.yaml")
    pasted = summary("check", source, "-c", preset, "--anchors", export("a.yaml", trainer))
    assert pasted == summary("check", source, "-c", "a.yaml")
