import re

import duckdb
import numpy as np
import pandas
import pytest

from tests.support import ROOT, coco, random_coco, rows_of, summary, write_coco


@pytest.mark.parametrize(("suffix", "read"), [("parquet", pandas.read_parquet), ("csv", pandas.read_csv)])
def test_a_row_by_hand(suffix, read):
    summary("encode", write_coco(), "-c", "yolov2", "--resize", "letterbox", "-o", "out")
    assert summary("decode", "out", "-o", f"t.{suffix}")["targets"] == 3
    row = read(f"t.{suffix}").iloc[1]
    names = ["file_name", "box_id", "class", "class_name", "status", "level", "grid_y", "grid_x", "anchor"]
    assert row[names].tolist() == ["one.jpg", 2, 0, "ant", "assigned", 0, 8, 9, 3]
    expected = [252.25024, 112.88896, 0.75, 0.9375, np.log(208 / 252.25024), 200, 150, 400, 300]
    names = ["anchor_width", "anchor_height", "tx", "ty", "tw", "x1", "y1", "x2", "y2"]
    np.testing.assert_allclose(row[names].tolist(), expected, atol=1e-3)


def test_every_target_has_its_own_boxs_class_and_corners():
    document = random_coco(300)
    found = summary("encode", write_coco(document), "-c", "yolov5", "--shard-size", 280, "-o", "out")
    summary("decode", "out", "-o", "t.parquet")
    table = pandas.read_parquet("t.parquet")
    boxes = [document["annotations"][box_id - 1] for box_id in table["box_id"]]
    assert len(table) == found["targets"] and table["class"].tolist() == [box["category_id"] - 1 for box in boxes]
    assert table["class"].tolist() == [kind for row in rows_of("out") for kind in row["target_class"]]
    np.testing.assert_allclose(table[["x1", "y1"]], [box["bbox"][:2] for box in boxes], atol=0.01)


def test_a_name_is_no_formula_in_csv():
    summary(
        "encode", write_coco(coco(boxes=[("one", "=1+1", 9, 9, 50, 50)], names=["=1+1"])), "-c", "yolov2", "-o", "out"
    )
    for name, read, text in (("t.csv", pandas.read_csv, "'=1+1"), ("t.parquet", pandas.read_parquet, "=1+1")):
        summary("decode", "out", "-o", name)
        assert read(name)["class_name"].tolist() == [text]


def test_the_queries_in_the_docs(source):
    found = summary("encode", source, "-c", "yolov5", "-o", "shards")
    summary("decode", "shards", "-o", "targets.parquet")
    page = (ROOT / "docs" / "shards.md").read_text()
    (query,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    (line,) = re.findall(r"print\((pandas.*)\)", page)
    by_sql, by_pandas = duckdb.sql(query).fetchall(), eval(line, {"pandas": pandas})
    assert [row[1] for row in by_sql] == by_pandas.tolist() and by_pandas.sum() == found["targets"]
