import json

import msgspec
import pytest

import anchorprep
from anchorprep.detector.yaml_form import dump_config
from tests.support import run, summary, write, write_yolo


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


@pytest.mark.parametrize(
    "keys",
    ["subset: [grün, ant]", "classes: [wasp, grün, bee, ant]", "classes: [bee, ant]\nsubset: [ant]", "classes: [ant]"],
)
@pytest.mark.parametrize("has_names", [True, False])
def test_a_configs_classes_count_as_on_the_command_line(source, keys, has_names):
    if not has_names:
        source, keys = write_yolo(names=None), "classes: [x, y, z]\nsubset: [z, x]"
    config = write("a.yaml", dump_config(anchorprep.load_config("yolov3")) + keys)
    checked = run("check", source, "-c", config, "--val", source, "--json")
    annotations = anchorprep.read(source)
    assert json.loads(msgspec.json.encode(anchorprep.score(annotations, config, val=annotations))) == json.loads(
        checked.out
    )
    if checked.code:
        with pytest.raises(anchorprep.InputError, match="lacks"):
            anchorprep.fit(annotations, config)
    else:
        summary("kmeans", source, "-c", config, "-o", "b.yaml")
        assert anchorprep.fit(annotations, config) == anchorprep.load_config("b.yaml")


@pytest.mark.parametrize("option", ["subset", "classes"])
@pytest.mark.parametrize("value", [[0], 0, [None], [b"ant"]])
def test_classes_are_chosen_by_name(source, option, value):
    with pytest.raises(anchorprep.InputError, match="by their names"):
        anchorprep.read(source, **{option: value})
