"""The manual's commands, Python blocks, CI job, JSON keys and links, and the examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from examples.shapes import draw_set
from tests.support import DATA, ENVIRONMENT, ROOT, run, summary, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def python(*arguments):
    environment = ENVIRONMENT | {"HF_HOME": os.path.abspath(".cache")}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_commands(page):
    """Those of anchorprep that need no other machine."""
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("anchorprep ") and "s3://" not in line:
            result = run(*shlex.split(line, comments=True)[1:])
            assert result.code == 0, f"{line}\n{result.err}"


@pytest.fixture
def project():
    """The files that the manual speaks of, after the README's commands."""
    draw_set(Path(), 48)
    shutil.copy(DATA / "cases/cfg-batch-one/net.cfg", "yolov4-tiny.cfg")
    write("mine.yaml", blocks(ROOT / "docs/config.md", "yaml")[0])
    run_commands(ROOT / "README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_python_run(project, page):
    run_commands(page)
    if code := "\n".join(blocks(page, "python")):
        if missing := [name for name in re.findall(r"(?m)^(?:import|from) (\w+)", code) if not find_spec(name)]:
            pytest.skip(f"needs {missing[0]}")
        python(write("page.py", code))


def test_the_ci_job_tells_the_second_week_what_changed(project):
    shutil.rmtree("shards")
    steps = yaml.safe_load(blocks(ROOT / "docs/ci.md", "yaml")[0])["jobs"]["encode"]["steps"]
    script = "".join(step["run"] for step in steps if "anchorprep " in step.get("run", "") and "if" not in step)
    script = f'anchorprep() {{ {shlex.quote(sys.executable)} -m anchorprep "$@"; }}\n{script}'
    for week in ("first.md", "second.md"):
        subprocess.run(["bash", "-ec", script], env=ENVIRONMENT | {"GITHUB_STEP_SUMMARY": write(week, "")}, check=True)
        shutil.copy("photos/train-1.jpg", "photos/train-2.jpg")
    told = Path("second.md").read_text()
    assert all(
        words in told for words in ("48 images were reused", "files: train-2.jpg", "Nothing has changed", "By class")
    )


@pytest.mark.parametrize(
    "command",
    [
        "kmeans train.json -c yolov5 --sweep 3-3",
        "kmeans train.json -c retinanet --size 128",
        "encode train.json -c anchors.yaml -o again --reuse shards/val",
        "check train.json -c yolov4-tiny --val val.json",
        "verify shards/train --against train.json",
        "explain -c yolov2 --box 1,1,50,50",
        "export yolov3 --to darknet",
        "decode shards/val -o a.csv",
        "show shards/val 0 -o a.png",
    ],
)
def test_each_json_key_is_described_under_its_commands_name(project, command):
    name, sections = command.split()[0], (ROOT / "docs/ci.md").read_text().split("\n### ")[1:]
    own = "".join(section for section in sections if name in section.partition("\n")[0])
    assert [key for key in summary(*command.split()) if f"`{key}`" not in own] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (path or page.name)).read_text())
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings], (
            path
        )


def test_the_yolo_example_learns_from_given_files():
    pytest.importorskip("torchvision")
    sources = draw_set(Path("set"), 320)
    out = python(ROOT / "examples/train_tiny_yolo.py", *sources, "--epochs", 12, "--device", "cpu")
    assert float(re.search(r"AP50 ([\d.]+)", out)[1]) > 0.2 and "with a score of" in out


def test_the_torchvision_example_runs_on_its_own_photos():
    pytest.importorskip("torchvision")
    assert "On 4 other images: AP" in python(ROOT / "examples/torchvision_retinanet.py", "--drawn", 16, "--epochs", 1)
