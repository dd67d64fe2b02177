"""Targets that the original trainers' own code produced; each case.json names the version."""

import csv
import gzip
import json

import numpy as np
import pytest

from tests.support import DATA, rows_of, summary

SLOT, VALUES = ("level", "grid_y", "grid_x", "anchor"), ("tx", "ty", "tw", "th")


@pytest.mark.parametrize("flags", [["--no-rescue"], ["--rescue-iou", 0]], ids=["plain", "rescue"])
@pytest.mark.parametrize("folder", sorted((DATA / "golden").iterdir()), ids=lambda folder: folder.name)
def test_targets_are_the_trainers_own(folder, flags):
    case = json.loads((folder / "case.json").read_text())
    grids = case["grids_h_w_anchors"]
    expected, expected_ignored = {}, set()
    with gzip.open(folder / "expected.csv.gz", "rt") as lines:
        for line in csv.DictReader(lines):
            level, *place = slot = [int(line[name]) for name in SLOT]
            if line["box_id"]:
                key = (line["image_id"], *slot, int(line["box_id"]), int(line["box_class"]))
                expected[key] = [float(line[name]) for name in VALUES]
            else:
                flat = sum(map(np.prod, grids[:level])) + np.ravel_multi_index(place, grids[level])
                expected_ignored.add((line["image_id"], flat))

    summary("encode", folder / "input.json.gz", "-c", case["config"], "--size", case["size"], "-o", "out", *flags)
    rows = rows_of("out")
    found = [
        ((row["image_id"], *slot, row["box_id"][box], row["box_class"][box]), values)
        for row in rows
        for box, slot, values in zip(row["target_box"], zip(*map(row.get, SLOT)), zip(*map(row.get, VALUES)))
        if row["box_status"][box] == "assigned"
    ]
    assert sorted(key for key, _ in found) == sorted(expected)
    np.testing.assert_allclose([values for _, values in found], [expected[key] for key, _ in found], atol=1e-4)
    assert {(row["image_id"], slot) for row in rows for slot in row["ignore_slots"]} == expected_ignored
