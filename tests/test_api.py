import json

import msgspec
import pytest

import anchorprep
from anchorprep.detector.yaml_form import dump_config
from tests.support import run, snapshot, summary, write, write_photographed, write_yolo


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


def test_saving_a_config_and_writing_shards_give_the_commands_bytes():
    annotations = anchorprep.read(write_photographed(5))
    anchorprep.save_config(anchorprep.fit(annotations, "yolov3", k=3), "ours.yaml")
    summary("kmeans", "set.json", "-c", "yolov3", "-k", 3, "-o", "theirs.yaml")
    assert snapshot(".")["ours.yaml"] == snapshot(".")["theirs.yaml"]
    written = anchorprep.write_shards(annotations, "ours.yaml", "ours", with_images=True, shard_size=2)
    printed = summary("encode", "set.json", "-c", "ours.yaml", "-o", "theirs", "--with-images", "--shard-size", 2)
    assert snapshot("ours") == snapshot("theirs") and (written.shards, written.targets) == (3, printed["targets"])
    with pytest.raises(anchorprep.InputError, match="overwrite=True"):
        anchorprep.save_config("yolov3", "set.json")
