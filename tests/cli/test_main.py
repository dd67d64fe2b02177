import json
import os
import shlex
import subprocess
import sys

import pytest

from anchorprep import __version__
from tests.support import ENVIRONMENT, PROGRAM, refusal, run, with_extra


def test_version():
    assert run("--version").out == f"anchorprep {__version__}\n"


@pytest.mark.parametrize("command", ["kmeans", "encode", "check", "verify", "decode", "show", "explain", "export"])
def test_help_has_an_example(command):
    assert f"examples:\n    anchorprep {command} " in run(command, "--help").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kmeans absent.json", "absent.json: No such file"),
        ("kmeans set.json -c yolov9", "yolov9: not a file, an encoded folder or a preset (atss,"),
        ("kmeans set.json --size big", "608x352"),
        ("check set.json -c yolov3 --min-iou 60", "--min-iou"),
        ("check set.json -c yolov3 --min-iou nan", "--min-iou"),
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


@pytest.mark.parametrize(
    ("redirection", "flags", "code"),
    [
        ("2>&-", "", 0),
        ("2>/dev/full", "", 0),
        ("2>&-", "--min-iou 1", 1),
        ("2>/dev/full", "--min-iou 1", 1),
        ("2>&-", "--size big", 2),
        ("2>/dev/full", "--no-such-option", 2),
        (">/dev/full", "", 2),
        (">/dev/full", "--help", 2),
        (">&-", "--json", 2),
    ],
)
def test_exit_codes_hold_when_a_stream_is_closed_or_full(redirection, flags, code):
    command = f"{shlex.join(PROGRAM)} check {with_extra(bbox=None)} -c yolov3 {flags} {redirection}"
    done = subprocess.run(command, shell=True, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == code and "Traceback" not in done.stderr and "anchorprep: " not in done.stdout


def test_a_reader_that_has_gone_is_no_failed_gate(source):
    reading, writing = os.pipe()
    os.close(reading)
    for flags in ([], ["--help"]):
        assert subprocess.run([*PROGRAM, "kmeans", source, *flags], env=ENVIRONMENT, stdout=writing).returncode == 2
    os.close(writing)


def test_a_fault_of_our_own_is_no_failed_gate(source, monkeypatch):
    monkeypatch.setattr("anchorprep.cli.kmeans.compare", None)
    assert "please report it" in refusal("kmeans", source)


@pytest.mark.parametrize("command", [["check"], ["encode", "-o", "out"]])
def test_the_detector_and_the_classes_are_always_printed(source, command):
    out = run(*command, source, "-c", "yolov3-tiny", "--size", "608x352").out
    assert (
        "608x352 (stretch), with 3 + 3 anchors on the strides 16, 32" in out and "Classes: 0 ant, 1 bee, 2 grün" in out
    )
