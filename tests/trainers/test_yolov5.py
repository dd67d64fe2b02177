import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from msgspec.structs import replace

import anchorprep
from anchorprep import InputError, load_config
from anchorprep.trainers.yolov5 import _would_reverse
from tests.support import DATA, coco, refusal, run, summary, write, write_coco

ROWS = """
  - [10,13, 16,30, 33,23]  # P3/8
  - [30,61, 62,45, 59,119]  # P4/16
  - [116,90, 156,198, 373,326]  # P5/32"""
MODEL = f"""# Größe
nc: 3
anchors:{ROWS}

backbone:
  [[-1, 1, Focus, [16, 3]],
   [-1, 1, Conv, [16, 3, 2]],
   [-1, 1, MP, []],  # 2: stride 8
   [-1, 3, C3, [16]],
   [-1, 1, nn.MaxPool2d, [2, 2, 0]],
   [-1, 1, DownC, [16]]]  # 5: stride 32
head:
  [[-1, 1, nn.Upsample, [None, 2, 'nearest']],
   [[-1, 4], 1, Concat, [1]],
   [[3, 7, 5], 1, Detect, [nc, anchors]]]
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("[3, 7, 5]", "[5, 7, 3]"),  # the trainer turns rows that run against the strides
        ("[3, 7, 5], 1, Detect", "[3, 7, 5, 2, 4, 5], 1, IAuxDetect"),
    ],
)
def test_the_file_is_the_preset(old, new):
    preset = load_config("yolov7-tiny")
    assert load_config(write("m.yaml", MODEL.replace(old, new))) == replace(
        preset, drop=replace(preset.drop, report_only=False)
    )


@pytest.mark.parametrize(
    ("model", "trainer", "lost"),
    [
        (MODEL, "YOLOv7", {"too_oblong": 1, "too_small": 1}),
        (MODEL.replace("MP, []", "Conv, [8, 3, 2]").replace("DownC", "Focus"), "YOLOv5", {"too_small": 1}),
    ],
)
def test_each_trainer_drops_its_own_boxes(model, trainer, lost):
    boxes = [("one", "ant", 0, 0, 2, 9), ("one", "ant", 0, 0, 8, 160), ("one", "ant", 0, 0, 8, 159)]
    found = summary("check", write_coco(coco({"one": (640, 640)}, boxes)), "-c", write("m.yaml", model))
    assert (found["trainer"], found["lost_reasons"]) == (trainer, lost)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MP", "Wavelet", "past the module 'Wavelet'.*--strides 8,16,32"),
        ("[16, 3, 2]", "[16, 3, \"open('ran', 'w')\"]", "--strides"),
        (f"anchors:{ROWS}", "", "anchor-free"),
        (ROWS, " 3", "only a count.*--anchors"),
        ("[3, 7, 5]", "[7, 5]", "2 rows"),
        ("Detect, [nc, anchors]", "Classify, [nc]", "no Detect layer"),
        ("[-1, 3, C3, [16]]", "[-1, C3]", "layer 3 is not"),
    ],
)
def test_what_the_file_does_not_settle_is_refused(old, new, message):
    with pytest.raises(InputError, match=rf"m\.yaml.*{message}"):
        load_config(write("m.yaml", MODEL.replace(old, new)))
    assert not os.path.exists("ran")


@pytest.mark.parametrize("heads", ["[3, 7, 5]", "[5, 7, 3]"])
@pytest.mark.parametrize("k", [9, 6])
def test_writing_back_changes_the_anchors_alone(source, k, heads):
    original = "\ufeff" + MODEL.replace("[3, 7, 5]", heads).replace("\n", "\r\n")
    found = summary("kmeans", source, "-c", write("m.yaml", original), "-k", k, "--size", 320, "-o", "n.yaml")
    lines = zip(original.splitlines(True), Path("n.yaml").read_bytes().decode().splitlines(True), strict=True)
    assert [new.partition("]")[2] for old, new in lines if old != new] == [f"  # P{n}/{2**n}\r\n" for n in (3, 4, 5)]
    assert summary("check", source, "-c", "n.yaml")["anchors"] == found["anchors"]


def test_a_count_of_anchors_is_filled_in(source):
    write("m.yaml", MODEL.replace(ROWS, " 2  # to be evolved"))
    found = summary("kmeans", source, "-c", "m.yaml", "-o", "n.yaml")
    assert np.reshape(yaml.safe_load(Path("n.yaml").read_text())["anchors"], (6, 2)).tolist() == found["anchors"]
    assert (
        found["best_possible_recall"] > 0.98
        and len(anchorprep.fit(anchorprep.read(source), "m.yaml").levels[0].anchors) == 2
    )


def test_good_anchors_are_kept_byte_for_byte(source):
    assert summary("kmeans", source, "-c", write("m.yaml", MODEL), "-o", "n.yaml")["kept"]
    assert Path("n.yaml").read_text() == MODEL
    assert "trains at letterbox" in refusal("kmeans", source, "-c", "m.yaml", "--resize", "stretch", "-o", "n.yaml")
    assert "not an anchorprep config" in refusal(
        "kmeans", source, "-c", "m.yaml", "-o", "m.yaml", "--format", "anchorprep"
    )


def test_declared_classes_are_written_into_the_file(source):
    result = run("kmeans", source, "-c", write("m.yaml", MODEL.replace("nc: 3", "nc: 80")), "-o", "n.yaml")
    assert Path("n.yaml").read_text() == MODEL and "`nc` from 80 to 3" in result.err


def test_rows_that_the_trainer_would_reverse_are_not_written():
    levels = "[{stride: 8, mask: [1]}, {stride: 16, mask: [0]}]"
    write("a.yaml", f"size: 640\nresize: letterbox\nanchors: [[9, 9], [90, 90]]\nlevels: {levels}")
    assert "would reverse these rows" in refusal("export", "a.yaml", "--to", "yolov5")


def test_yolov7_judges_the_order_by_two_anchors_alone():
    rows = [[(50, 50), (5, 5)], [(60, 60), (70, 70)], [(200, 200), (40, 40)]]
    assert [_would_reverse(rows, [8, 16, 32], trainer) for trainer in ("YOLOv5", "YOLOv7")] == [False, True]


WITHOUT_COMMENTS = re.sub(r"  # P.*", "", MODEL)


@pytest.mark.parametrize(
    ("model", "edits"),
    [
        (MODEL, {"Detect": "Decoupled_Detect"}),
        (WITHOUT_COMMENTS, {"DownC, [16]": "Wavelet, [16]"}),  # the Concat settles it
        (WITHOUT_COMMENTS, {"nn.Upsample, [None, 2, 'nearest']": "CARAFE, [3, 5]"}),
        (WITHOUT_COMMENTS, {"DownC, [16]": "Wavelet, [64, 1]", "MP, []": "Wavelet, [16, 1]"}),  # one block, used twice
        (MODEL, {"C3, [16]": "CBAM, [16]", "MP, []": "Shuffle, [16, 2]"}),  # its arguments and the comments agree
    ],
)
def test_custom_blocks_are_read_where_the_file_leaves_one_answer(model, edits):
    for old, new in edits.items():
        model = model.replace(old, new)
    assert load_config(write("m.yaml", model)).levels == load_config("yolov5").levels


def test_otherwise_the_refusal_is_the_command_to_run(source):
    write("my model.yaml", WITHOUT_COMMENTS.replace("C3, [16]", "CBAM, [16]"))
    command = refusal("check", source, "-c", "my model.yaml").splitlines()[-1]
    assert command == "  anchorprep check set.json -c 'my model.yaml' --strides 8,16,32"
    assert summary(*shlex.split(command)[1:])["strides"] == [8, 16, 32]


PLAIN = (DATA / "cases/yolov5-odd-yaml/m.yaml").read_text().rpartition("head:")[
    0
] + "head: [[[2, 3, 4], 1, Detect, [nc, anchors]]]\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[nc, anchors]", "[80, anchors]", "line 7: the head has its own value in place of `nc`"),
        ("nc: 80", "count: &n 80\nnc: *n", "line 1: `nc` shares"),
        ("- [30,61", "- &middle [30,61", "line 4: `anchors` shares"),
        ("[nc, anchors]", "[nc, [[1, 2], [3, 4], [5, 6]]]", "other anchors"),
    ],
)
def test_values_that_cannot_be_rewritten_are_refused(source, old, new, message):
    assert message in refusal("kmeans", source, "-c", write("m.yaml", PLAIN.replace(old, new)), "-o", "n.yaml")


@pytest.mark.parametrize(
    ("head", "script", "weights"),
    [
        ("[2, 3, 4], 1, Detect", "train.py", "yolov5m.pt"),
        ("[2, 3, 4], 1, Segment", "segment/train.py", "yolov5m-seg.pt"),
        ("[2, 3, 4], 1, IDetect", "train.py", "WEIGHTS.pt"),
        ("[2, 3, 4, 2, 3, 4], 1, IAuxDetect", "train_aux.py", "WEIGHTS.pt"),
    ],
)
def test_the_command_has_the_models_own_script_and_weights(source, head, script, weights):
    text = PLAIN.replace("[2, 3, 4], 1, Detect", head).replace("3, 2]]]", "3, 2]], [-1, 1, C3, [64]]]")
    found = summary("kmeans", source, "-c", write("m.yaml", f"width_multiple: 0.75\n{text}"), "-o", "n.yaml")
    assert found["next_steps"] == [
        f"python {script} --data DATA.yaml --cfg n.yaml --weights {weights} --noautoanchor --img 640"
    ]
