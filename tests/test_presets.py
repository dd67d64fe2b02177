"""Each preset's anchors, written out as its trainer has them."""

from itertools import pairwise

import numpy as np
import pytest

from anchorprep import load_config
from anchorprep.detector.layouts import anchor_shapes
from anchorprep.detector.yaml_form import preset_names

V3 = {8: [10, 13, 16, 30, 33, 23], 16: [30, 61, 62, 45, 59, 119], 32: [116, 90, 156, 198, 373, 326]}
V4 = {8: [12, 16, 19, 36, 40, 28], 16: [36, 75, 76, 55, 72, 146], 32: [142, 110, 192, 243, 459, 401]}
P6 = {
    8: [19, 27, 44, 40, 38, 94],
    16: [96, 68, 86, 152, 180, 137],
    32: [140, 301, 303, 264, 238, 542],
    64: [436, 615, 739, 380, 925, 792],
}
V2_CELLS = [0.57273, 0.677385, 1.87446, 2.06253, 3.33843, 5.47434, 7.88282, 3.52778, 9.77052, 9.16828]
V2_VOC_CELLS = [1.3221, 1.73145, 3.19275, 4.00944, 5.05587, 8.09892, 9.47112, 4.84053, 11.2364, 10.0071]
PYRAMID = (8, 16, 32, 64, 128)

# Preset → the input's side, and each stride's widths and heights
LISTED = {
    "yolov2": (416, {32: np.multiply(V2_CELLS, 32)}),
    "yolov2-voc": (416, {32: np.multiply(V2_VOC_CELLS, 32)}),
    "yolov3": (416, V3),
    "yolov3-tiny": (416, {16: [10, 14, 23, 27, 37, 58], 32: [81, 82, 135, 169, 344, 319]}),
    "yolov4": (608, V4),
    "yolov4-tiny": (416, {16: [23, 27, 37, 58, 81, 82], 32: [81, 82, 135, 169, 344, 319]}),
    "yolov5": (640, V3),
    "yolov5-p6": (1280, P6),
    "yolov7": (640, V4),
    "yolov7-tiny": (640, V3),
    "atss": (800, {stride: [8 * stride] * 2 for stride in PYRAMID}),
    "efficientdet": (
        512,
        {
            stride: np.outer(4 * stride * 2 ** (np.arange(3) / 3), [1, 1, 1.4, 0.7, 0.7, 1.4]).ravel()
            for stride in PYRAMID
        },
    ),
}
# Preset → the input's short side, the strides, and each level's sizes and ratios
BY_SIZES = {
    "retinanet": (
        800,
        PYRAMID,
        [(32, 40, 50), (64, 80, 101), (128, 161, 203), (256, 322, 406), (512, 645, 812)],
        [(0.5, 1, 2)] * 5,
    ),
    "faster-rcnn": (800, (4, 8, 16, 32, 64), [(32,), (64,), (128,), (256,), (512,)], [(0.5, 1, 2)] * 5),
    "ssd300": (
        300,
        (8, 16, 32, 64, 100, 300),
        list(pairwise([0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05])),
        [(2,), (2, 3), (2, 3), (2, 3), (2,), (2,)],
    ),
    "ssdlite": (320, (16, 32, 64, 128, 256, 512), list(pairwise([0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1])), [(2, 3)] * 6),
    "tinyssd": (
        256,
        (8, 16, 32, 64, None),
        [(0.2, 0.272), (0.37, 0.447), (0.54, 0.619), (0.71, 0.79), (0.88, 0.961)],
        [(1, 2, 0.5)] * 5,
    ),
}


def test_every_preset_is_here():
    assert sorted(LISTED | BY_SIZES) == preset_names()


@pytest.mark.parametrize("name", LISTED)
def test_listed_anchors(name):
    config, (side, levels) = load_config(name), LISTED[name]
    assert (min(config.size), config.strides) == (side, list(levels))
    np.testing.assert_allclose(anchor_shapes(config).T.ravel(), np.concatenate(list(levels.values())))


@pytest.mark.parametrize("name", BY_SIZES)
def test_sizes_and_ratios(name):
    config = load_config(name)
    sizes, ratios = [level.sizes for level in config.levels], [level.ratios for level in config.levels]
    assert (min(config.size), tuple(config.strides), sizes, ratios) == BY_SIZES[name]


@pytest.mark.parametrize("name", ["yolov5-p6", "yolov7", "yolov7-tiny"])
def test_those_without_golden_targets_have_the_rules_of_yolov5(name):
    def rules(config):
        return config.resize, config.matcher, config.coder, {level.scale_xy for level in config.levels}

    assert rules(load_config(name)) == rules(load_config("yolov5"))
