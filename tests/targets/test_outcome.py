import numpy as np
import pytest

from anchorprep.targets.outcome import shard_starts
from tests.support import coco, rows_of, summary, write, write_coco


@pytest.mark.parametrize(("boxes", "images"), [(32, 4096), (33, 2048), (700, 128), (20_000, 4)])
def test_crowded_shards_are_halved(boxes, images):
    assert shard_starts(np.full(5000, boxes)).step == images


def test_a_box_too_thin_for_float32_is_lost_and_not_skipped():
    """In the middle of a very tall input, float32 cannot tell this box's top from its bottom."""
    boxes = [("one", "ant", 10, 500, 500, 500.002), ("one", "bee", 10, 0, 500, 1000)]
    config = write("tall.yaml", "size: [32, 16384]\nresize: letterbox\nlevels: [{stride: 32, anchors: [[9, 9]]}]")
    found = summary("encode", write_coco(coco({"one": (1000, 1000)}, boxes)), "-c", config, "-o", "out")
    assert (found["lost"], found["skipped"], rows_of("out")[0]["box_status"]) == (1, {}, ["lost", "assigned"])
