import json
import subprocess
import sys

import pytest

from anchorprep import __version__
from tests.support import ENVIRONMENT, PROGRAM, refusal, run


def test_version():
    assert run("--version").out == f"anchorprep {__version__}\n"


@pytest.mark.parametrize("command", ["kmeans", "encode", "check", "verify", "decode", "show", "export"])
def test_help_has_an_example(command):
    assert f"examples:\n    anchorprep {command} " in run(command, "--help").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kmeans absent.json", "absent.json: No such file"),
        ("kmeans set.json -c yolov9", "yolov9: not a YAML file, an encoded folder or a preset (atss,"),
        ("kmeans set.json --size big", "608x352"),
        ("check set.json -c yolov3 --min-iou 60", "from 0 to 1"),
        ("encode set.json -c yolov3 -o set.json", "not a folder"),
        ("verify absent", "no such folder"),
    ],
)
def test_bad_usage(source, arguments, message):
    assert message in refusal(*arguments.split())


def test_the_program_prints_json_and_nothing_else(source):
    done = subprocess.run(
        [*PROGRAM, "encode", source, "-c", "yolov3", "-o", "out", "--json"], env=ENVIRONMENT, capture_output=True
    )
    assert (done.returncode, done.stderr, json.loads(done.stdout)["images"]) == (0, b"", 60)


@pytest.mark.parametrize(("command", "unneeded"), [("kmeans", {"pyarrow"}), ("encode", set())])
def test_heavy_libraries_load_only_where_they_are_used(source, command, unneeded):
    script = "import sys; from anchorprep.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = [sys.executable, "-c", script, command, source, "-c", "yolov3", "-o", "out"]
    loaded = set(subprocess.run(arguments, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout.split())
    assert "numpy" in loaded and not loaded & {"pandas", "sklearn", "matplotlib", "PIL", "tqdm", *unneeded}
