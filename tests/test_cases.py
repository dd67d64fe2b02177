"""Folders as they really arrive, each with a command and its right outcome."""

import json
import shutil
from functools import reduce
from pathlib import Path

import pytest

from tests.support import DATA, run


@pytest.mark.parametrize("folder", sorted((DATA / "cases").iterdir()), ids=lambda folder: folder.name)
def test_case(folder, monkeypatch):
    case = json.loads((folder / "case.json").read_text())
    expected = case["expect"]
    monkeypatch.chdir(shutil.copytree(folder, "case"))
    assert all(run(*arguments).code == 0 for arguments in case.get("before", []))
    result = run(*case["args"])
    assert result.code == expected.pop("exit"), result.err
    assert all(word.lower() in result.err.lower() for word in expected.pop("message_has", [])), result.err
    assert all(Path(name).read_bytes() == (folder / name).read_bytes() for name in expected.pop("unchanged", []))
    for name in expected.pop("appended", []):
        old, new = (folder / name).read_bytes(), Path(name).read_bytes()
        assert new.startswith(old) and len(new) > len(old)
    for name, words in expected.pop("file_has", {}).items():
        assert all(word in Path(name).read_text().replace(" ", "") for word in words)
    for name, words in expected.pop("file_lacks", {}).items():
        assert not any(word in Path(name).read_text().replace(" ", "") for word in words)
    assert not any(Path(name).exists() for name in expected.pop("absent", []))
    for key, value in expected.items():
        steps = [int(step) if step.isdecimal() else step for step in key.split(".")]
        assert reduce(lambda part, step: part[step], steps, json.loads(result.out)) == value
