import msgspec

import anchorprep
from tests.support import summary


def test_fit_gives_the_config_that_kmeans_writes(source):
    summary("kmeans", source, "-c", "yolov3", "-k", 6, "--objective", "ratio", "--seed", 4, "-o", "a.yaml")
    fitted = anchorprep.fit(anchorprep.read(source), "yolov3", k=6, objective="ratio", seed=4)
    assert fitted == anchorprep.load_config("a.yaml")


def test_score_is_what_check_prints(source):
    score = anchorprep.score(anchorprep.read(source), "yolov2", rescue_iou=0.1)
    assert isinstance(score, anchorprep.Score) and score.rescued > 0
    assert msgspec.json.decode(msgspec.json.encode(score)) == summary(
        "check", source, "-c", "yolov2", "--rescue-iou", 0.1
    )
