import pytest

import anchorprep
from tests import support
from tests.support import refusal, summary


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


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("retinanet", ["--method", "euclidean"], "--method"),
        ("yolov3", ["--method", "euclidean", "--objective", "ratio"], "--method"),
        ("yolov3", ["-k", 4], "use 3 or 6"),
    ],
)
def test_what_cannot_be_fitted(source, config, options, message):
    assert message in refusal("kmeans", source, "-c", config, *options)


def test_python_refuses_such_a_k_too(source):
    with pytest.raises(anchorprep.InputError, match="use 3 or 6"):
        anchorprep.fit(anchorprep.read(source), "yolov3", k=4)


def test_sizes_and_ratios_follow_the_seed(source):
    command = ("kmeans", source, "-c", "retinanet", "--objective", "iou", "--seed")
    assert summary(*command, 3)["anchors"] == summary(*command, 3)["anchors"] != summary(*command, 4)["anchors"]
