import json
from hashlib import sha256
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anchorprep.detector.yaml_form import preset_names
from tests import support
from tests.support import coco, run, summary, write, write_coco

SHARD = "out/data/part-00001.parquet"


@pytest.mark.parametrize("name", preset_names())
def test_fresh_shards_are_sound(source, name):
    targets = summary("encode", source, "-c", name, "-o", "out")["targets"]
    assert summary("verify", "out")["targets"] == targets


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("tx", float("nan"), "not finite"),
        ("tw", 3.0, "px off its box"),
        ("anchor", 3, "`anchor` is out of range"),
        ("target_box", 99, "`target_box` is out of range"),
        ("box_status", "skipped", "holds 'skipped'"),
        ("box_status", "lost", "status does not agree"),
        ("iou", None, "nulls"),
    ],
)
def test_wrong_values_behind_a_right_checksum(source, column, value, message):
    summary("encode", source, "-c", "yolov3", "--shard-size", 30, "-o", "out")
    table = pq.read_table(SHARD)
    rows = table.to_pylist()
    next(row for row in rows if row["box_status"][:1] == ["assigned"])[column][0] = value
    pq.write_table(pa.Table.from_pylist(rows, table.schema), SHARD)
    result = run("verify", "out")
    assert result.code == 1 and "part-00001.parquet: its checksum" in result.err

    manifest, data = json.loads(Path("out/manifest.json").read_text()), Path(SHARD).read_bytes()
    manifest["shards"][1] |= {"bytes": len(data), "sha256": sha256(data).hexdigest()}
    write("out/manifest.json", json.dumps(manifest))
    result = run("verify", "out")
    assert result.code == 1 and "part-00001.parquet" in result.err and message in result.err


def test_a_stray_file(source):
    summary("encode", source, "-c", "yolov3", "-o", "out")
    write("out/data/.x.tmp", "")
    assert ".x.tmp is not in the manifest" in run("verify", "out").err


def test_staleness():
    sources = [write_coco(), support.write_voc()]
    summary("encode", *sources, "-c", "yolov3", "-o", "out")
    assert summary("verify", "out", "--against", *sources)["stale"] is False
    assert "2 sources, not 1" in run("verify", "out", "--against", "voc").err
    for old, new in (("<xmax>75", "<xmax>76"), ("grün", "wasp"), ("bee", "ant")):
        support.write_voc(lambda text, old=old, new=new: text.replace(old, new))
        result = run("verify", "out", "--against", *sources, "--json")
        assert (result.code, json.loads(result.out)["failed"]) == (1, ["out: stale: voc has changed; encode again"])


@pytest.mark.parametrize(("flags", "ap"), [([], (51 / 101 + 1) / 2), (["--rescue"], 1)])
def test_the_ceiling_falls_with_each_lost_box(flags, ap):
    boxes = [("one", "ant", 0, 0, 40, 40), ("one", "ant", 1, 1, 41, 41), ("two", "bee", 9, 9, 99, 99)]
    summary("encode", write_coco(coco(boxes=boxes)), "-c", "yolov2", "--resize", "letterbox", "-o", "out", *flags)
    assert summary("verify", "out", "--against", "set.json")["ap"] == pytest.approx(ap, abs=1e-5)


@pytest.mark.parametrize("option", ["--difficult", "--crowd"])
def test_sources_are_read_again_with_the_same_options(option):
    sources = [support.with_extra(iscrowd=1), support.write_voc(lambda text: text.replace("lt>0", "lt>1", 1))]
    summary("encode", *sources, "-c", "yolov3", option, "-o", "out")
    assert summary("verify", "out", "--against", *sources)["stale"] is False
