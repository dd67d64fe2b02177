"""Whatever stops a run, the folder holds the old data set or the new one, or else is rejected and repairable."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from anchorprep import InputError, ShardDataset
from anchorprep.shards.destination import claim
from tests.support import ENVIRONMENT, refusal, run, snapshot, summary, write

STEPS = ("fsync", "rename", "remove", "rmdir", "mkdir")
NEW = ("encode", "set.json", "-c", "yolov2", "--shard-size", 30, "-j", 1, "-o")

DYING_PROGRAM = f"""
import os, signal, sys
from anchorprep.__main__ import run
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start with it ignored
remaining, signal_number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def counted(step):
    def call(*arguments):
        global remaining
        if (remaining := remaining - 1) == 0:
            os.kill(os.getpid(), signal_number)
        return step(*arguments)
    return call
for name in {STEPS}:
    setattr(os, name, counted(getattr(os, name)))
run()
"""


@pytest.fixture
def old_and_new(source):
    summary("encode", source, "-c", "yolov3", "--shard-size", 20, "-o", "old")
    summary(*NEW, "new")
    return snapshot("old"), snapshot("new")


def start_from(folder):
    shutil.rmtree("out", ignore_errors=True)
    if folder:
        shutil.copytree(folder, "out")


def visible():
    return {name: data for name, data in snapshot("out").items() if not name.startswith(".staging")}


def killed_at(step, signal_number=signal.SIGKILL):
    command = [sys.executable, "-c", DYING_PROGRAM, step, int(signal_number), *NEW, "out", "--overwrite"]
    return subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True, text=True)


@pytest.mark.parametrize("before", ["old", None])
def test_a_kill_at_every_step(old_and_new, before):
    rejected = 0
    for step in count(1):
        start_from(before)
        if killed_at(step).returncode == 0:
            break
        is_whole = visible() in old_and_new
        if is_whole:
            assert run("verify", "out").code == 0
        else:
            rejected += 1
            assert run("verify", "out").code != 0
            with pytest.raises(InputError):
                ShardDataset("out")
            if before:  # even a rerun that fails brings the old data set back
                shutil.copytree("out", f"copy{step}")
                refusal("encode", "absent.json", "-c", "yolov2", "-o", f"copy{step}")
                assert snapshot(f"copy{step}") == old_and_new[0]
        summary(*NEW, "out", *["--overwrite"] * is_whole)
        assert snapshot("out") == old_and_new[1]
    assert step > 10 and (rejected <= 4 or not before)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_tidies_up(old_and_new, signal_number):
    start_from("old")
    done = killed_at(8, signal_number)
    assert (done.returncode, done.stderr) == (130, "anchorprep: interrupted\n")
    assert snapshot("out") == old_and_new[0]


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=["full", "ctrl-c"])
@pytest.mark.parametrize("name", ["fsync", "rename"])
def test_a_failure_at_every_write(old_and_new, monkeypatch, name, error):
    real = getattr(os, name)
    for step in count(1):
        start_from("old")

        def failing(*arguments, calls=count(1), step=step):  # noqa: B008
            if next(calls) == step:
                raise error
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, name, failing)
            result = run(*NEW, "out", "--overwrite")
        assert snapshot("out") in old_and_new
        if result.code == 0:
            break
        assert "out: No space" in result.err or "interrupted" in result.err
    assert step > 4


def test_replacing_needs_overwrite_and_spares_other_files(old_and_new):
    write("old/notes.txt", "mine")
    assert "--overwrite" in refusal(*NEW, "old")
    refusal("encode", "absent.json", "-c", "yolov2", "-o", "old", "--overwrite")
    assert snapshot("old") == old_and_new[0] | {"notes.txt": b"mine"}
    summary(*NEW, "old", "--overwrite")
    assert snapshot("old") == old_and_new[1] | {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    "file", ["a.txt", ".git/HEAD", "manifest.json", "data/part-00000.parquet", ".staging/a", "data"]
)
def test_another_programs_folder_is_refused(source, file):
    write(f"out/{file}", "{}")
    assert "anchorprep" in refusal(*NEW, "out", "--overwrite").removeprefix("anchorprep")
    assert snapshot("out") == {file: b"{}"}


def test_a_foreign_file_or_a_link_among_our_own_is_refused(old_and_new):
    write("old/data/mine.parquet", "")
    assert "data/mine.parquet" in refusal(*NEW, "old", "--overwrite")
    Path("out").mkdir()
    os.symlink("../new/data", "out/data")
    refusal(*NEW, "out", "--overwrite")
    assert snapshot("new") == old_and_new[1]


def test_two_runs_do_not_interleave(source):
    with claim("out", overwrite=False):
        assert "another anchorprep run" in refusal(*NEW, "out", "--overwrite")
    summary(*NEW, "out")


def test_a_failed_gate_commits_nothing(old_and_new):
    assert run(*NEW, "old", "--overwrite", "--min-iou", 0.99).code == run(*NEW, "out", "--min-recall", 1).code == 1
    assert snapshot("old") == old_and_new[0] and not Path("out").exists()


def test_a_file_of_the_users_within_staging_is_never_cleared(source):
    write("out/.staging/data/notes.txt", "mine")
    assert "notes.txt" in refusal("encode", source, "-c", "yolov3", "-o", "out", "--overwrite")
    assert Path("out/.staging/data/notes.txt").read_text() == "mine"
