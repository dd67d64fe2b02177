import numpy as np
import pytest
from msgspec.structs import replace

from anchorprep import Encoder, InputError, load_config
from anchorprep.config_files import load_detector
from anchorprep.detector.config import Overlap
from anchorprep.trainers.base import Paste
from tests.support import write

SIX = "10,14,  23,27,  37,58,  81,82,  135,169,  344,319"
NINE = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"


def pasted(preset, text, units=None, size=None):
    return load_detector(preset, size, paste=Paste(text, units)).config


@pytest.mark.parametrize(
    "text",
    [
        SIX,
        f"anchors = {SIX}\nclasses=80\nnum=6",
        f"[yolo]\nmask = 3,4,5\nanchors = {SIX}\nnum=6",
        "anchors:\n  - [10,14, 23,27, 37,58]  # P4/16\n  - [81,82, 135,169, 344,319]  # P5/32",
        "  - [10,14, 23,27, 37,58]\n  - [81,82, 135,169, 344,319]",
        "[[(81, 82), (135, 169), (344, 319)], [(10, 14), (23, 27), (37, 58)]]",
        "anchors = [[10,14], [23,27], [37,58], [81,82], [135,169], [344,319]]",
        "81 82 135 169 344 319\n10 14 23 27 37 58",
        "10 14\n23 27\n37 58\n81 82\n135 169\n344 319",
        "array([[ 10.,  14.],\n [ 23.,  27.], [37., 58.], [81., 82.], [135., 169.], [344., 319.]], dtype=float32)",
        "anchors: [[10,14], [23,27], [37,58], [81,82], [135,169], [344,319]]\nanchor_masks: [[3,4,5], [0,1,2]]",
    ],
)
def test_pasted_forms(text):
    assert pasted("yolov3-tiny", text) == load_config("yolov3-tiny")


def test_cells_are_those_of_each_level():
    assert [level.anchors for level in pasted("yolov3-tiny", "1,2, 3,4", "cells").levels] == [((16, 32),), ((96, 128),)]


def test_a_detect_layers_tensor_is_in_cells():
    rows = [[[w / level.stride, h / level.stride] for w, h in level.anchors] for level in load_config("yolov5").levels]
    assert pasted("yolov5", f"tensor({rows}, device='cuda:0')") == load_config("yolov5")


def test_autoanchors_last_line_gives_the_anchors_and_the_size():
    line = "\x1b[34m\x1b[1mAutoAnchor: \x1b[0mn=9, img_size=1280, metric_all=0.4/0.8-mean/best, past_thr=0.5-mean: "
    log = f"AutoAnchor: thr=0.25: 0.99 best possible recall\n{line}{NINE.replace('373', '999')}\n{line}{NINE}\nDone"
    assert pasted("yolov5", log) == load_config("yolov5", size=1280)
    assert pasted("yolov5", log, size=320).size == (320, 320)


def test_masks_and_the_size_are_followed():
    text = "[net]\nwidth=608\nheight=352\nletter_box=1\n"
    text += f"[yolo]\nmask=3,4,5\nanchors={SIX}\n[yolo]\nmask=1,2,3\nanchors={SIX}"
    config = pasted("yolov3-tiny", text)
    assert ([level.mask for level in config.levels], config.size, config.resize) == (
        [(1, 2, 3), (3, 4, 5)],
        (608, 352),
        "letterbox",
    )


def test_a_bare_list_keeps_the_configs_masks():
    assert pasted("yolov4-tiny", SIX) == load_config("yolov4-tiny")


def test_unequal_rows_stay_as_they_are():
    assert [len(level.anchors) for level in pasted("yolov3-tiny", "[[10,14], [40,50, 80,90, 200,300]]").levels] == [
        1,
        3,
    ]


def test_stock_settings_of_the_trainers_of_sizes_and_ratios():
    mmdet = (
        "anchor_generator=dict(type='AnchorGenerator', scales=[8], ratios=[0.5, 1.0, 2.0], strides=[4, 8, 16, 32, 64]),"
    )
    detectron2 = "SIZES: [[32], [64], [128], [256], [512]]  # one each\nASPECT_RATIOS: [[0.5, 1.0, 2.0]]"
    assert pasted("faster-rcnn", detectron2) == load_config("faster-rcnn")
    assert pasted("faster-rcnn", mmdet) == replace(
        load_config("faster-rcnn"), priors="mmdet", matcher=Overlap("own_ties", 0.7, 0.3, 0.3)
    )
    octaves = pasted("retinanet", "octave_base_scale=4, scales_per_octave=3, ratios=[0.5, 1, 2]")
    assert octaves.levels[0].sizes == (32, 40.317474, 50.796834)
    automl = pasted("efficientdet", "num_scales: 3\naspect_ratios: [1.0, 4.0]\nanchor_scale: 3")
    assert automl.levels[0].anchors == ((24, 24), (48, 12))


@pytest.mark.parametrize(
    ("preset", "text", "message"),
    [
        ("yolov3-tiny", "1,2, 3,4", "--anchor-units"),
        ("yolov3-tiny", "30,40, 50", "3 numbers"),
        ("yolov3-tiny", "30,-40, 50,60", "positive"),
        ("yolov3-tiny", "30,40, 50,60, 70,80", "use 2 or 4"),
        ("yolov3-tiny", "30,forty", "forty"),
        ("yolov3-tiny", "[[30,40], [50,60]", "brackets"),
        ("yolov3", "10,13, 16,30, 33,23, 300,300, 62,45, 59,119, 16,9, 56,98, 73,26", "levels are unclear"),
        ("yolov3", f"{NINE}, 400,400, 500,500, 600,600", "4 levels of 3, or 3 levels of 4"),
        ("yolov3", "- [10,14, 23,27]\n- [81,82, 135,169]", "for 2 levels, but the config has 3"),
        ("yolov3-tiny", "- [10,14, 23,27]  # P3/8\n- [81,82, 135,169]  # P4/16", "strides 8, 16"),
        ("yolov3-tiny", f"[yolo]\nmask=1,2,3\nanchors={SIX}", "for 1 level,"),
        ("yolov3-tiny", f"[yolo]\nmask=1,2,9\nanchors={SIX}", "some of the 6 anchors"),
        ("retinanet", SIX, "no plain list"),
        ("retinanet", "AnchorGenerator(sizes=((8, 16),), aspect_ratios=((1,),))", "for 1 level, but the config has 5"),
        ("retinanet", "SIZES: !!python/object/apply:eval ['[[x] for x in [32]]']\nASPECT_RATIOS: [[1]]", "written out"),
        ("yolov3", "AnchorGenerator(sizes=(8, 16, 32), aspect_ratios=(1,))", "-c retinanet"),
        ("ssd300", "DefaultBoxGenerator(aspect_ratios=[[2]] * 6, scales=[.1, .2, .3, .4, .5, .6, .7])", "ssdlite"),
    ],
)
def test_unclear_pastes_are_refused(preset, text, message):
    with pytest.raises(InputError, match=f"--anchors.*{message}"):
        pasted(preset, text)


@pytest.mark.parametrize(
    ("preset", "text", "sizes", "ratios"),
    [
        ("faster-rcnn", "rpn_head=dict(anchor_generator=dict(scales=[3, 6]))", (12, 24), (0.5, 1, 2)),
        ("faster-rcnn", "anchor_generator=dict(ratios=[1, 3])", (32,), (1, 3)),
        ("retinanet", "octave_base_scale=2", (16, 20.158737, 25.398417), (0.5, 1, 2)),
        ("faster-rcnn", "_BASE_: a.yaml\nMODEL:\n  ANCHOR_GENERATOR:\n    ASPECT_RATIOS: [[1, 3]]", (32,), (1, 3)),
        (
            "retinanet",
            "Ratios: [9]\nScales: [9]\nFinal\nRatios: [0.25, 4]\nScales: [0.5, 1]\nDone: 3",
            (16, 32),
            (0.25, 4),
        ),
        ("retinanet", "[anchor_parameters]\nsizes = 8 16 32 64 99\nratios = 1 3\nscales = 1 2", (8, 16), (1, 3)),
        ("faster-rcnn", "AnchorGenerator(sizes=(8, 16, 32, 64, 99), aspect_ratios=(1, 3))", (8,), (1, 3)),
        ("faster-rcnn", "AnchorGenerator(sizes=((8, 12),) * 5, aspect_ratios=((1, 3),) * 5)", (8, 12), (1, 3)),
        (
            "faster-rcnn",
            "anchor_sizes = ((8,), (16,), (32,), (64,), (99,))\naspect_ratios = ((1, 3),) * len(anchor_sizes)",
            (8,),
            (1, 3),
        ),
    ],
)
def test_the_finest_level_of_pasted_sizes_and_ratios(preset, text, sizes, ratios):
    finest = pasted(preset, text).levels[0]
    assert (finest.sizes, finest.ratios) == (sizes, ratios)


def test_calc_anchors_states_the_size_in_pixels_or_in_cells():
    assert pasted("yolov3", f" num_of_clusters = 9, width = 608, height = 352\n\nanchors = {NINE}").size == (608, 352)
    region = pasted("yolov2", " num_of_clusters = 2, width = 19, height = 11\nanchors = 1.5,2, 3,4")
    assert (region.size, region.levels[0].anchors) == ((608, 352), ((48, 64), (96, 128)))


@pytest.mark.parametrize(
    ("text", "trainer"),
    [("_BASE_: a.yaml", "detectron2"), ("YOLOv3Head:\n  anchor_masks: [[0]]", "paddle"), ("num_scales: 3", "effdet")],
)
def test_another_trainers_config_is_named_with_the_way_to_use_it(text, trainer):
    with pytest.raises(InputError, match=rf"config of {trainer}.*--anchors \"\$\(cat 'a b.yaml'\)"):
        load_config(write("a b.yaml", text))


def test_mmdets_anchors_by_hand():
    """w = stride · scale / √ratio and h = stride · scale · √ratio, round (column · stride, row · stride)."""
    rpn = Encoder(pasted("faster-rcnn", "scales=[8], ratios=[0.5, 1.0, 2.0]")).anchors_at((1088, 800))
    np.testing.assert_allclose(rpn[0], [-22.627417, -11.313708, 22.627417, 11.313708], atol=1e-4)
    # The last of 13 rows and 17 columns at stride 64 is centred on (1024, 768). torchvision's is on (1024, 732).
    np.testing.assert_allclose(rpn[-1], [842.98066, 405.96133, 1205.01934, 1130.03867], atol=1e-3)
    retina = Encoder(pasted("retinanet", "octave_base_scale=4, scales_per_octave=3")).anchors_at((1088, 800))
    # 7 rows and 9 columns at stride 128. The last square has the side 512 · 2^(2/3).
    np.testing.assert_allclose(retina[-4], [617.62533, 361.62533, 1430.37467, 1174.37467], atol=1e-3)


def test_an_mmdet_generator_with_other_centres_is_refused():
    assert pasted("atss", "octave_base_scale=8, scales_per_octave=1, center_offset=0.0").levels
    with pytest.raises(InputError, match="center_offset"):
        pasted("retinanet", "scales=[4], center_offset=0.5")
