"""An output replaces only a file of its own kind."""

import os
import subprocess
from pathlib import Path

import pytest

from tests import support
from tests.support import ENVIRONMENT, PROGRAM, refusal, run, snapshot, summary, write
from tests.trainers.test_darknet import CFG
from tests.trainers.test_yolov5 import MODEL

CHECK = ("check", "set.json", "-c", "yolov3")
WRITERS = [
    (("kmeans", "set.json", "-o"), "a.yaml"),
    *((("kmeans", "set.json", "--plot"), f"a.{suffix}") for suffix in ("png", "svg", "pdf", "jpg")),
    ((*CHECK, "--report"), "a.html"),
    *((("decode", "out", "-o"), f"a.{suffix}") for suffix in ("json", "parquet", "csv")),
    (("show", "out", 1, "-o"), "a.png"),
]


@pytest.mark.parametrize(("command", "name"), WRITERS, ids=lambda value: value if isinstance(value, str) else value[0])
def test_its_own_kind_and_others(command, name):
    summary("encode", support.write_coco(), "-c", "yolov3", "-o", "out")
    summary(*command, name)
    own = Path(name).read_bytes()
    summary(*command, name)
    support.write_images(".", {"photo": (9, 9)}, ".png")
    for content in (Path("set.json").read_bytes(), b"train: images\nsize: 3\n", Path("photo.png").read_bytes()):
        assert "--overwrite" in refusal(*command, write(name, content)) and Path(name).read_bytes() == content
    summary(*command, name, "--overwrite")
    assert Path(name).read_bytes() == own


def test_a_config_replaces_only_one_of_the_same_detector(source):
    summary("kmeans", source, "-c", "yolov3", "--size", 608, "-o", "a.yaml")
    foreign = write("b.yaml", "augment:\n  size: 640\n  resize: letterbox\n")
    before = snapshot(".")
    for flags in (
        [],
        ["-c", "yolov3"],
        *(["-c", name, "--size", 608] for name in ("yolov3-tiny", "yolov4", "retinanet")),
    ):
        assert "--overwrite" in refusal("kmeans", source, *flags, "-o", "a.yaml")
    assert "--overwrite" in refusal("kmeans", source, "-o", foreign) and snapshot(".") == before
    for flags in (["-c", "a.yaml"], ["-c", "yolov3", "--size", 320, "-k", 6]):
        summary("kmeans", source, *flags, "-o", "a.yaml")


@pytest.mark.parametrize(
    ("name", "model", "edits"),
    [
        ("a.cfg", CFG, [("filters=16", "filters=32"), ("[net]", "[net]\nbatch=8"), ("# stock", "# mine")]),
        ("a.yaml", MODEL, [("C3, [16]", "C3, [32]"), ("# P3/8", "# mine"), (MODEL, "- a\n- b"), (MODEL, "{")]),
    ],
    ids=["darknet", "yolov5"],
)
def test_a_model_file_replaces_only_a_copy_of_itself(source, name, model, edits):
    command = ("kmeans", source, "-c", write(name, model), "-o", f"new-{name}")
    summary(*command, "-k", 12)
    summary(*command, "--classes", "ant")
    for old, new in edits:
        edited = model.replace(old, new)
        write(f"new-{name}", edited)
        assert "--overwrite" in refusal(*command) and Path(f"new-{name}").read_text() == edited


def test_nothing_replaces_an_input_or_spoils_data(source):
    summary("kmeans", source, "-o", "a.yaml")
    write("r.boxes.csv", "my,own,table")
    before = snapshot(".")
    for option in ("--report", "--markdown"):
        assert "is an input" in refusal("check", source, "-c", "a.yaml", option, "a.yaml", "--overwrite")
        assert "is an input" in refusal(*CHECK, option, source, "--overwrite")
    assert "a.yaml: exists" in refusal(*CHECK, "--markdown", "a.yaml")
    assert "r.boxes.csv: exists" in refusal(*CHECK, "--report", "r.html")
    assert snapshot(".") == before


def test_a_summary_replaces_only_a_summary(source, monkeypatch):
    def written():
        summary(*CHECK, "--markdown", "page")
        return Path("page").read_text()

    own = written()
    assert written() == own
    for earlier in ("# Build\nNo newline", own + "\n### Timing\n\n| a |\n", own + own):
        write("page", earlier)
        assert written() == f"{earlier}\n\n{own}"
    write("page", own)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "page")
    assert written() == f"{own}\n\n{own}"


def test_stdout_is_written_to_even_where_it_is_a_file(source):
    with open("log", "w") as log:
        print("before", file=log, flush=True)
        subprocess.run([*PROGRAM, *CHECK, "--markdown", "/dev/stdout"], env=ENVIRONMENT, stdout=log, check=True)
    text = Path("log").read_text()
    assert text.startswith("before\n## anchorprep") and text.endswith(" |\n")
    assert run(*CHECK, "--report", os.devnull).code == 0 and not os.path.exists("/dev/null.boxes.csv")


@pytest.mark.parametrize(
    "url", ["gs://bucket/x.png", "https://127.0.0.1/x.png", "S3://bucket/x.png", "s3:/bucket/x.png"]
)
def test_urls_that_are_not_served(source, url):
    for command in (
        ("encode", source, "-c", "yolov3", "-o"),
        ("kmeans", source, "--plot"),
        ("kmeans",),
        ("kmeans", source, "-c"),
        ("verify",),
    ):
        assert f"{url}: only local paths and s3://" in refusal(*command, url)
    assert os.listdir() == [source]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_stdout_holds_the_file_alone(source, flags):
    summary("kmeans", source, "-o", "a.yaml")
    result = subprocess.run(
        [*PROGRAM, "kmeans", source, "-o", "/dev/stdout", *flags], env=ENVIRONMENT, capture_output=True
    )
    assert result.stdout == Path("a.yaml").read_bytes() and b"boxes" in result.stderr
