import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorprep import load_config
from anchorprep.detector.yaml_form import dump_config
from tests import support
from tests.support import NAMES, assert_reads, run, write, write_coco


@st.composite
def data_sets(draw):
    sizes = draw(
        st.dictionaries(
            st.text("ab. é", min_size=1).map("i{}x".format),
            st.tuples(*[st.integers(20, 300)] * 2),
            min_size=1,
            max_size=4,
        )
    )
    boxes = set()
    for stem in draw(st.lists(st.sampled_from(sorted(sizes)), min_size=1, max_size=8)):
        (x, X), (y, Y) = (sorted(draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in sizes[stem])
        boxes.add((stem, draw(st.sampled_from(NAMES)), x, y, X, Y))
    return sizes, [(stem, "ant", 2, 2, 9.5, 9.5), *sorted(boxes)]


@given(data_sets())
def test_a_set_reads_the_same_in_every_format(data_set):
    sizes, boxes = data_set
    for folder in ("voc", "yolo"):
        shutil.rmtree(folder, ignore_errors=True)
    for source in (
        write_coco(support.coco(sizes, boxes)),
        support.write_voc(str, sizes, boxes),
        support.write_yolo(sizes=sizes, boxes=boxes),
    ):
        assert_reads(source, boxes, images=len(sizes))


def assert_result_or_refusal(*arguments):
    shutil.rmtree("out", ignore_errors=True)
    result = run("encode", *arguments, "-o", "out", "--json")
    assert result.code in (0, 2)
    if result.code == 2:
        assert result.err.splitlines()[-1].startswith("anchorprep: error: ") and not Path("out").exists()
        return None
    counts = json.loads(result.out)
    stored = sum(counts[status] for status in ("assigned", "rescued", "lost", "ignored"))
    assert counts["boxes"] == stored + sum(counts["skipped"].values())
    assert run("verify", "out").code == 0
    return counts


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 500) | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=8,
)
FIELDS = {
    "images": ["id", "width", "height", "file_name"],
    "annotations": ["id", "image_id", "category_id", "bbox", "iscrowd", "segmentation"],
    "categories": ["id", "name"],
}


@settings(max_examples=200)
@given(st.data())
def test_the_counts_add_up_whatever_the_fields_hold(data):
    document = support.coco()
    for table in data.draw(st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=3)):
        value = data.draw(ANYTHING | st.lists(st.floats() | st.floats(0, 300), min_size=4, max_size=4))
        data.draw(st.sampled_from(document[table]))[data.draw(st.sampled_from(FIELDS[table]))] = value
    counts = assert_result_or_refusal(
        write_coco(document), "-c", data.draw(st.sampled_from(["yolov5", "ssd300"])), "--force"
    )
    assert counts is None or counts["boxes"] == 3


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("set.json", "set.json"),
        ("voc/Annotations/one.xml", "voc"),
        ("voc/list.txt", "voc/list.txt"),
        ("yolo/labels/one.txt", "yolo"),
        ("yolo/images/one.jpg", "yolo"),
        ("yolo/data.yaml", "yolo/data.yaml"),
        ("config.yaml", "set.json"),
    ],
)
def test_a_damaged_file_gives_a_result_or_a_refusal(file, source):
    write_coco(), support.write_voc(), support.write_yolo()
    write("voc/list.txt", "one 1\ntwo\n")
    write("yolo/data.yaml", "path: .\ntrain: [images]\nkpt_shape: [2, 3]\nnames: {0: ant, 1: bee, 2: grün}")
    write("config.yaml", dump_config(load_config("retinanet", size=128)))
    whole = Path(file).read_bytes()
    splinters = st.binary(max_size=3) | st.sampled_from([bytes([byte]) for byte in b'[]{}<>":,-.e09 \n&*'] + [b"1e999"])

    @given(
        st.lists(
            st.tuples(st.integers(0, min(len(whole), 700)), st.sampled_from([0, 1, 4, 999]), splinters),
            min_size=1,
            max_size=3,
        )
    )
    def check(damage):
        content = bytearray(whole)
        for start, length, splinter in damage:
            content[start : start + length] = splinter
        write(file, content)
        assert_result_or_refusal(source, "-c", "config.yaml")

    check()
