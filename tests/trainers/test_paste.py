import pytest

from anchorprep import InputError, load_config
from anchorprep.trainers.paste import with_pasted_anchors

TINY = load_config("yolov3-tiny")


@pytest.mark.parametrize(
    "text",
    [
        "10,14,  23,27,  37,58,  81,82,  135,169,  344,319",
        "anchors = 10,14, 23,27, 37,58, 81,82, 135,169, 344,319\nclasses=80\nnum=6",
        "anchors:\n  - [10,14, 23,27, 37,58]  # P4/16\n  - [81,82, 135,169, 344,319]  # P5/32",
        "[[(81, 82), (135, 169), (344, 319)], [(10, 14), (23, 27), (37, 58)]]",
        "344 319 10 14 135 169 23 27 81 82 37 58",
    ],
)
def test_pasted_forms(text):
    assert with_pasted_anchors(TINY, text) == TINY


def test_cells_are_those_of_each_level():
    config = with_pasted_anchors(TINY, "1,2, 3,4", "cells")
    assert [level.anchors for level in config.levels] == [((16, 32),), ((96, 128),)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2, 3,4", "--anchor-units"),
        ("30,40, 50", "3 numbers"),
        ("30,-40, 50,60", "positive"),
        ("30,40, 50,60, 70,80", "use 2 or 4"),
        ("30,forty", "forty"),
    ],
)
def test_unclear_pastes_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        with_pasted_anchors(TINY, text)
