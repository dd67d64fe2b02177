import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from anchorprep import InputError
from anchorprep.runtime.workers import Workers, available_cores
from tests import support
from tests.support import ENVIRONMENT, PROGRAM, snapshot, summary, write


def test_results_keep_their_order_and_errors_come_through():
    with Workers(2) as workers:
        assert list(workers.run((partial(pow, n, 2) for n in range(40)), 40, "")) == [n * n for n in range(40)]
        assert os.getpid() not in workers.run([os.getpid] * 4, 4, "")
        with pytest.raises(ValueError, match="literal"):
            list(workers.run([partial(int, "x")] * 2, 2, ""))


def test_small_inputs_and_bad_counts():
    assert list(Workers(None).run([os.getpid] * 2, 2, "")) == [os.getpid()] * 2
    with pytest.raises(InputError):
        Workers(0)


def test_without_a_terminal_only_long_work_shows_progress(capsys):
    list(Workers(progress=True).run([int] * 4, 4, "reading"))
    list(Workers(progress=True).run([int] * 4, 4, "photos", is_long=True))
    assert capsys.readouterr() == ("", "anchorprep: photos: 25%\n")


@pytest.fixture
def command():
    """Three sources, each large enough to be read in several tasks."""
    document = support.random_coco(300)
    for annotation in document["annotations"]:
        annotation["segmentation"] = [[1.25] * 600]
    sizes = {f"i{n}": (200, 100) for n in range(1100)}
    boxes = [(stem, "ant", 2, 3, 20 + n % 170, 50) for n, stem in enumerate(sizes)]
    sources = (
        support.write_coco(document),
        support.write_voc(str, sizes, boxes),
        support.write_yolo(sizes=sizes, boxes=boxes),
    )
    return ["encode", *sources, "-c", "retinanet", "--shard-size", "20", "--json", "-o"]


def start_with_workers(command):
    process = psutil.Popen([*PROGRAM, *command, "-j", "2"], env=ENVIRONMENT, stdout=subprocess.PIPE)
    while not os.path.exists(f"{command[-1]}/.staging/data"):
        assert process.poll() is None
        time.sleep(0.002)
    return process


def test_the_same_bytes_with_any_workers_even_killed_ones(command):
    expected = summary(*command, "one", "-j", 1)
    assert summary(*command, "two", "-j", 2) == expected
    process = start_with_workers([*command, "hurt"])
    process.children()[0].kill()
    assert json.loads(process.communicate(timeout=60)[0]) == expected
    assert snapshot("one") == snapshot("two") == snapshot("hurt")


def test_workers_and_the_lock_die_with_their_parent(command):
    process = start_with_workers([*command, "out"])
    assert len(process.children()) == 2
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=10)  # ends only once the workers have closed their copy of stdout
    assert summary(*command, "out")["images"] == 2500


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "990000 10000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_default_follows_the_cpu_quota(monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    for name, text in files.items():
        write(name, text)
    assert available_cores(".") == cores


def test_a_thread_that_python_does_not_know_of_rules_out_forking():
    script = """
import ctypes, numpy, pyarrow
from anchorprep.runtime.processes import can_fork
print(can_fork())
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
print(can_fork())
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT) == b"True\nFalse\n"


def test_a_cluster_is_not_asked_to_read_this_machines_shards():
    cluster = Workers(scheduler="tcp://127.0.0.1:1")
    assert cluster.near("s3://sets/shards") is cluster and not cluster.near("shards").are_remote
