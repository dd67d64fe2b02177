import re
from math import exp, log, sqrt

import pytest

from anchorprep.detector.yaml_form import preset_names
from tests.support import coco, refusal, rows_of, run, summary, write_coco

BOX = ("--box", "48,240,195,371", "--image-size", "353x500")


@pytest.mark.parametrize("preset", preset_names())
def test_the_targets_are_those_of_the_shards(preset):
    write_coco(coco({"one": (353, 500)}, [("one", "ant", 48, 240, 195, 371)]))
    summary("encode", "set.json", "-c", preset, "-o", "out")
    (row,), targets = rows_of("out"), summary("explain", "-c", preset, *BOX)["targets"]
    for name in ("level", "grid_y", "grid_x", "anchor", "tx", "ty", "tw", "th", "iou"):
        assert [target[name] for target in targets] == pytest.approx(row[name], abs=1e-5)


@pytest.mark.parametrize("preset", preset_names())
def test_it_fits_on_a_screen_and_each_formula_comes_to_its_result(preset):
    lines = run("explain", "-c", preset, *BOX).out.splitlines()
    assert len(lines) <= 32 and max(map(len, lines)) <= 100
    worked = [found for line in lines if (found := re.match(r"   t?[xywh] = (?:σ\(t\) = )?(.*?) = ([-\d.]+)", line))]
    assert len(worked) == 8
    for formula, result in (each.groups() for each in worked):
        python = formula.translate(str.maketrans({"·": "*", "−": "-", "½": "0.5", "²": "**2", "√": "sqrt"}))
        assert eval(python, {"ln": log, "exp": exp, "sqrt": sqrt}) == pytest.approx(float(result), rel=1e-3, abs=2e-3)


def test_the_raw_output_and_a_lost_boxs_reason():
    assert "= 0.7500; raw t = ln(0.7500 / 0.2500) = 1.0986" in run("explain", "-c", "yolov2", "--box", "0,0,48,48").out
    assert "no target: no_anchor_within_limit" in run("explain", "-c", "yolov5", "--box", "0,0,600,4").out


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ("1,2,3", "four numbers"),
        ("50,50,20,20", "corners"),
        ("0,0,900,9", "--image-size"),
        (".1,.1,.5,.5", "fractions"),
    ],
)
def test_mistakes_are_named(box, message):
    assert message in refusal("explain", "-c", "yolov2", "--box", box)
