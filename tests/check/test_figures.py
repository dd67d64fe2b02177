"""Each of check's figures, worked out again from the shards."""

import numpy as np
import pytest

from anchorprep import ShardDataset
from tests.support import summary


@pytest.mark.parametrize("name", ["yolov3", "yolov5", "ssd300"])
def test_figures_agree_with_the_shards(source, name):
    flags = ("-c", name, "--rescue-iou", 0.3)
    found = summary("check", source, *flags)
    summary("encode", source, *flags, "-o", "out")
    targets = ShardDataset("out").batch(range(60)).targets
    status, per_box = targets.box_status, np.bincount(targets.box_row, minlength=len(targets.box_code))
    trained, anchors = status != "ignored", np.array(found["anchors"])
    wh = (targets.box_xyxy[:, 2:] - targets.box_xyxy[:, :2])[:, None].astype(float)
    shared = np.minimum(wh, anchors).prod(axis=2)
    iou = (shared / (wh.prod(axis=2) + anchors.prod(axis=1) - shared)).max(axis=1)
    ratio = np.minimum(wh / anchors, anchors / wh).min(axis=2).max(axis=1)[trained]

    def figures(boxes):
        boxes = boxes & trained
        return {
            "mean_iou": iou[boxes].mean(),
            "recall": (status[boxes] == "assigned").mean(),
            "rescued": (status[boxes] == "rescued").sum(),
            "lost": (status[boxes] == "lost").sum(),
            "targets_per_box": per_box[boxes].mean(),
        }

    def group(name, boxes):
        return pytest.approx({"name": name, "boxes": (boxes & trained).sum(), **figures(boxes)}, abs=1e-5)

    expected = figures(trained) | {
        "fitness": (ratio * (ratio > 0.25)).mean(),
        "best_possible_recall": (ratio > 0.25).mean(),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert found["level_load"] == np.bincount(targets.level, minlength=len(found["strides"])).tolist()
    shape = np.searchsorted(found["anchor_levels"], targets.level) + targets.anchor
    assert found["anchor_load"] == np.bincount(shape, minlength=len(anchors)).tolist()
    assert found["by_class"] == [group(name, targets.box_class == index) for index, name in enumerate(found["classes"])]
    size = np.digitize(wh.prod(axis=2)[:, 0], [32**2, 96**2])
    assert found["by_size"] == [group(name, size == index) for index, name in enumerate(["small", "medium", "large"])]
