import pytest

from tests import support
from tests.support import summary


@pytest.mark.parametrize("name", ["ssd300", "tinyssd", "atss", "efficientdet"])
def test_the_pure_objective_fits_the_other_forms_too(source, name):
    found = summary("kmeans", source, "-c", name, "--objective", "iou")
    assert found["mean_iou"] > found["previous_mean_iou"]


def test_ratio_follows_the_matchers_limit(source):
    text = (support.ROOT / "configs" / "yolov5.yaml").read_text()
    found = [
        summary(
            "kmeans",
            source,
            "-c",
            support.write("a.yaml", text.replace("limit: 4", f"limit: {limit}")),
            "--objective",
            "ratio",
            "-k",
            3,
            "-o",
            f"{limit}.yaml",
        )
        for limit in (4, 1.3)
    ]
    assert found[0]["anchors"] != found[1]["anchors"]
    assert found[1]["best_possible_recall"] == pytest.approx(summary("check", source, "-c", "1.3.yaml")["recall"])
