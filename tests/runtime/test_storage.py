import os

import pytest

from anchorprep import InputError
from anchorprep.runtime import storage
from tests.support import snapshot, write


def test_a_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    write("out/a.yaml", "old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match=r"a\.yaml: No space"):
        storage.write_atomic("out/a.yaml", b"new")
    assert snapshot("out") == {"a.yaml": b"old"}


def test_walk_follows_links_but_not_loops():
    write("set/a/x.xml", "")
    write("elsewhere/y.xml", "")
    os.symlink("../elsewhere", "set/b")
    os.symlink("..", "set/a/loop")
    os.symlink("/", "set/root")
    assert storage.walk("set") == ["a/x.xml", "b/y.xml"]


def test_a_pipe_is_refused_instead_of_awaited():
    os.mkfifo("a.xml")
    with pytest.raises(InputError, match="not a regular file"):
        storage.read_bytes("a.xml", 100)


def test_a_local_path_never_joins_into_a_url():
    assert not storage.is_remote(storage.join(".", "s3://bucket/key"))
