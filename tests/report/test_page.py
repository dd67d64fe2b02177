import csv
from pathlib import Path

import pytest
from lxml import html

from tests.support import coco, run, write_coco

MARKUP = "<script>alert(1)</script> | [x](y) $\\nomath$ \x1b[2J"
FORMULA = '=HYPERLINK("x")<img src=x>.jpg'


def checked(*flags):
    boxes = [("one", "ant", 0, 0, 35 + n, 28) for n in range(5)] + [
        ("two", "bee", 5, 5, 5, 9),
        ("two", "bee", 5, 5, 99, 99),
    ]
    document = coco(boxes=boxes)
    document["categories"][0]["name"], document["images"][0]["file_name"] = MARKUP, FORMULA
    return run("check", write_coco(document, "<i>.json"), "-c", "yolov2", "--rescue", *flags)


def test_the_page_is_self_contained_and_names_stay_text():
    assert checked("--report", "a b.html", "--min-recall", 0.9).code == 1
    page = html.fromstring(Path("a b.html").read_bytes())
    assert (
        page.body[0].findtext("h1") == "Fail: --min-recall: recall is 0.333333, below 0.9."
        and "--min-recall" in page.body[0].text_content()
    )
    assert page.xpath("//h2/text()")[-3:] == ["Lost boxes: 3", "Rescued boxes: 1", "Skipped boxes: 1"]
    assert [source[:22] for source in page.xpath("//@src")] == ["data:image/png;base64,"] * 2
    assert not page.xpath("//script | //link | //i") and set(page.xpath("//@href")) == {"a%20b.boxes.csv"}
    cells = page.xpath("//td/text()")
    assert (
        FORMULA in cells
        and {"no_area", "slot_taken", "36.4"} <= set(cells)
        and any(cell.startswith("<script>") for cell in cells)
    )


def test_the_list_is_complete_and_runs_no_formula():
    checked("--report", "a.html")
    with open("a.boxes.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["status"] for row in rows) == ["lost"] * 3 + ["rescued", "skipped"]
    assert (rows[0]["file"], rows[0]["class"], rows[0]["x2"]) == (f"'{FORMULA}", MARKUP, "35.0")
    assert (rows[0]["reason"], rows[0]["input_w"], rows[0]["input_h"]) == ("slot_taken", "36.4", "38.83")
    assert (rows[-1]["file"], rows[-1]["record"], rows[-1]["reason"]) == ("<i>.json", "6", "no_area")


def test_markdown_and_the_terminal_keep_names_as_text():
    assert "\x1b" not in checked("--markdown", "a.md").out
    text = Path("a.md").read_text()
    row = next(line for line in text.splitlines() if "script" in line)
    assert text.startswith("## anchorprep: ") and row.count("|") == 8 and not set(row) & set("<[$\x1b")


@pytest.mark.parametrize("flags", [[], ["--rescue"]])
def test_rescued_boxes_are_shown_only_if_there_are_any(source, flags):
    result = run("check", source, "-c", "yolov3", "--report", "r.html", "--markdown", "r.md", *flags)
    for text in (result.out, Path("r.html").read_text(), Path("r.md").read_text()):
        assert ("Rescued" in text) == bool(flags)
