import pytest

from anchorprep import Encoder
from tests.support import write


@pytest.mark.parametrize(("width", "status"), [(39, "rescued"), (41, "lost")])
def test_no_box_is_rescued_past_what_the_activation_can_reach(width, status):
    """The square-root coder reaches four times its anchor."""
    config = write(
        "a.yaml",
        "size: 64\nresize: pad\ncoder: {type: cell, size: sqrt}\nlevels: [{stride: 64, anchors: [[10, 10], [40, 10]]}]",
    )
    targets = Encoder(config, rescue_iou=0).encode([[[0, 0, width, 10], [0, 20, 40, 30]]])
    assert targets.box_status.tolist() == [status, "assigned"]
