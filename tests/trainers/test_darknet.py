import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from anchorprep import Encoder, InputError, load_config
from tests.support import DATA, coco, refusal, run, summary, write, write_coco, write_voc, write_yolo

ANCHORS = "anchors = 10,14,  23,27,  37,58,  81,82,  135,169,  344,319"
DOWN = "[convolutional]\nfilters=16\nstride=2\n\n"
CFG = f"""# A small net: r\xe9seau
[net]
width=416
height=416

{DOWN * 3}[maxpool]
size=2
stride=2

[maxpool]
stride=2

[convolutional]
filters = 24  # 3 * (classes + 5)

[yolo]
mask = 3,4,5
{ANCHORS}
classes=3
num=6
scale_x_y = 1.05

[route]
layers = -3

[upsample]

[route]
layers = -1, 3

[convolutional]
filters=24

[yolo]
#mask = 0,1,2
mask = 1,2,3
{ANCHORS}  # stock
classes=3
num=6
scale_x_y = 1.05
"""
REGION = f"[net]\nwidth=416\nheight=416\n{DOWN * 5}[conv]\nfilters=16\n"
REGION += "[region]\nanchors=1,2, 3.5,4\nbias_match=1\nclasses=3\nnum=2"


def test_the_file_is_the_preset_with_the_trainers_limits():
    preset = load_config("yolov4-tiny")
    assert load_config(write("a.cfg", CFG)) == replace(preset, drop=replace(preset.drop, report_only=False))
    assert Encoder(Path("a.cfg")).anchors.shape == (3 * (13**2 + 26**2), 4)


YOLOV3 = CFG.replace("scale_x_y = 1.05", "").replace("mask = 1,2,3", "mask = 0,1,2")


def crowd(count):
    """One image with boxes in cells of their own, and then a twin of the last."""
    corners = [(16 * (n % 26), 16 * (n // 26)) for n in range(count - 1)]
    boxes = [("one", "ant", x + 2, y + 1, x + 12, y + 15) for x, y in corners]
    return write_coco(coco({"one": (416, 416)}, [*boxes, ("one", "bee", *boxes[-1][2:])]))


@pytest.mark.parametrize(
    ("flags", "trainer", "resize", "of_a_few", "of_400"),
    [
        ([], "AlexeyAB's darknet", "stretch", {}, {"over_box_limit": 200}),
        (["--darknet", "pjreddie"], "pjreddie's darknet", "letterbox", {"slot_taken": 1}, {"over_box_limit": 310}),
    ],
)
def test_each_fork_has_its_own_rules(flags, trainer, resize, of_a_few, of_400):
    options = ("-c", write("a.cfg", YOLOV3), *flags)
    assert summary("check", crowd(5), *options)["lost_reasons"] == of_a_few
    found = summary("check", crowd(400), *options)
    assert (found["trainer"], found["resize"], found["lost_reasons"]) == (trainer, resize, of_400)
    assert found["verdict"] != "good"
    assert all(
        trainer in run(*command, crowd(5), *options).out for command in (["check"], ["kmeans"], ["encode", "-oa"])
    )


def test_the_choice_of_fork_must_suit_the_file(source):
    assert "AlexeyAB's fork" in refusal("check", source, "-c", write("a.cfg", CFG), "--darknet", "pjreddie")
    assert "for a darknet .cfg" in refusal("check", source, "-c", "yolov3", "--darknet", "pjreddie")
    assert load_config(write("a.cfg", REGION)).matcher.also_above is None
    assert load_config("a.cfg", darknet="pjreddie").drop.max_boxes == 30


@pytest.mark.parametrize(
    ("old", "new", "read", "value"),
    [
        ("height=416", "height=352\nletter_box=1", lambda c: (c.size, c.resize), ((416, 352), "letterbox")),
        ("scale_x_y = 1.05", "", lambda c: c.matcher.also_above, 1),
        ("num=6", "num=6\nmax=7", lambda c: c.drop.max_boxes, 7),
        ("scale_x_y = 1.05", "iou_thresh=.2", lambda c: c.matcher.also_above, 0.2),
        ("scale_x_y = 1.05", "scale_x_y=2\nnew_coords=1", lambda c: (c.coder.size, c.levels[0].scale_xy), ("sqrt", 2)),
        ("[upsample]", "[upsample]\nstride=4", lambda c: c.strides, [8, 32]),
        ("[maxpool]\nstride=2", "[reorg3d]\nstride=2", lambda c: c.strides, [16, 32]),
        ("\nmask = 1,2,3", "\nmask=0,1\nmask=9", lambda c: [level.mask for level in c.levels], [(0, 1), (3, 4, 5)]),
    ],
)
def test_settings(old, new, read, value):
    assert read(load_config(write("a.cfg", CFG.replace(old, new)))) == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[maxpool]\nstride=2", "[wavelet]", r"past \[wavelet\] on line 22.*--strides 32,16"),
        ("num=6", "num=9", "num=9, but `anchors` has 12"),
        ("num=6", "num=2", "line 28: num=2, but `mask` goes up to 5"),
        ("319  # stock", "320", "differ in `anchors`"),
        ("width=416", "", "no .net. with a `width`"),
        ("filters=24", "filters=many", "`filters` must be numbers"),
        ("width=416", "width=wide", "line 3: `width` must be numbers"),
        ("[yolo]", "[softmax]", "no anchor-based detector"),
        ("num=6", "num=6\nyolo_point=left_top", "yolo_point"),
        ("\n", "\r", "lines end in CR"),
        ("[upsample]", "[dropout]", "two heads have one stride"),
    ],
)
def test_what_the_file_does_not_settle_is_refused(old, new, message):
    with pytest.raises(InputError, match=rf"a\.cfg.*{message}"):
        load_config(write("a.cfg", CFG.replace(old, new)))


def test_strides_can_be_given(source):
    write("a.cfg", CFG.replace("[maxpool]\nstride=2", "[wavelet]"))
    assert summary("check", source, "-c", "a.cfg", "--strides", "32,16")["strides"] == [16, 32]
    assert "2 heads" in refusal("check", source, "-c", "a.cfg", "--strides", "32")
    assert "its own strides" in refusal("check", source, "-c", "yolov3", "--strides", "8,16,32")


def test_an_anchor_in_no_mask_is_named_with_the_boxes_that_it_costs():
    boxes = [("one", "ant", 0, 0, 10, 14), ("one", "ant", 50, 50, 62, 62), ("one", "bee", 100, 100, 180, 180)]
    command = ("check", write_coco(coco({"one": (416, 416)}, boxes)), "-c", write("a.cfg", CFG))
    found = summary(*command)
    assert found["unused_anchors"] == [{"index": 0, "anchor": [10, 14], "boxes": 2}]
    assert (found["lost_reasons"], found["level_load"]) == ({"anchor_in_no_mask": 2}, [1, 1])  # anchor 3 is on both
    assert "Anchor 0 (10 × 14) is in no mask, which costs the 2 boxes" in run(*command).out


@pytest.mark.parametrize("flags", [[], ["-k", 4, "--objective", "iou"], ["-k", 8]])
def test_writing_back_changes_the_anchors_alone(source, flags):
    original = b"\xef\xbb\xbf" + CFG.replace("\n", "\r\n").encode("latin-1")
    found = summary("kmeans", source, "-c", write("a.cfg", original), "-o", "b.cfg", *flags)
    new = Path("b.cfg").read_bytes()
    changed = [(a, b) for a, b in zip(original.splitlines(True), new.splitlines(True), strict=True) if a != b]
    assert {a.split(b"=")[0].strip() for a, _ in changed} <= {b"anchors", b"mask", b"num", b"filters"}
    assert all(a.partition(b"#")[2] == b.partition(b"#")[2] and b.endswith(b"\r\n") for a, b in changed)
    assert summary("check", source, "-c", "b.cfg")["anchors"] == found["anchors"]
    fine, coarse = (8 * found["anchor_levels"].count(level) for level in (0, 1))
    assert f"filters = {coarse}  #".encode() in new and f"filters={fine}\r\n\r\n[yolo]".encode() in new


def test_a_second_fit_leaves_the_file_as_it_is(source):
    summary("kmeans", source, "-c", write("a.cfg", CFG), "-o", "a.cfg")
    first = Path("a.cfg").read_bytes()
    assert (
        summary("kmeans", source, "-c", "a.cfg", "-o", "a.cfg")["kept"]
        and Path("a.cfg").read_bytes() == first != CFG.encode()
    )


def test_a_region_is_in_cells(source):
    assert load_config(write("a.cfg", REGION)).levels[0].anchors == ((32, 64), (112, 128))
    found = summary("kmeans", source, "-c", "a.cfg", "-k", 3, "-o", "b.cfg")
    assert summary("check", source, "-c", "b.cfg")["anchors"] == found["anchors"]
    assert "filters=24\n[region]" in Path("b.cfg").read_text() and "mask" not in Path("b.cfg").read_text()
    assert "bias_match" in refusal("check", source, "-c", write("a.cfg", REGION.replace("bias_match=1", "")))


def test_formats_of_the_output(source):
    write("a.cfg", CFG)
    assert "trains at 416x416" in refusal("kmeans", source, "-c", "a.cfg", "--size", 608, "-o", "b.cfg")
    assert "its own original" in refusal("kmeans", source, "-c", "yolov3", "-o", "b.cfg")
    for flags in (["-o", "b.yaml"], ["-o", "b.cfg", "--format", "anchorprep"]):
        summary("kmeans", source, "-c", "a.cfg", "--size", 608, "-k", 4, *flags)
        assert load_config(flags[1]).fitted
    summary("kmeans", source, "-c", "a.cfg", "-o", "c.txt", "--format", "trainer")
    assert "[net]" in Path("c.txt").read_text()


STOCK = YOLOV3.replace("classes=3", "classes=80").replace("24", "255")


@pytest.mark.parametrize("write_source", [write_coco, write_yolo])
def test_declared_classes_are_written_into_the_file(write_source):
    result = run("kmeans", write_source(), "-c", write("a.cfg", STOCK), "-o", "b.cfg")
    assert re.findall(r"(?:classes|filters) ?= ?(\d+)", Path("b.cfg").read_text())[3:] == ["24", "3", "24", "3"]
    assert "`classes` from 80 to 3" in result.err and "`filters` from 255 to 24" in result.err
    assert "warning" not in result.err


@pytest.mark.parametrize(
    "source",
    [lambda: [write_voc()], lambda: [write_yolo(names=None)], lambda: [write_coco(), "--classes", "ant,bee,grün"]],
)
def test_classes_that_are_only_seen_are_pointed_out(source):
    assert (
        "has 80 classes, but the data has 3" in run("kmeans", *source(), "-c", write("a.cfg", STOCK), "-o", "b.cfg").err
    )
    assert Path("b.cfg").read_text().count("classes=80") == 2


def test_wrong_filters_are_mended_even_where_the_anchors_stay():
    write("a.cfg", YOLOV3.replace("filters=24", "filters=255"))
    assert "needs filters=24" in run("check", crowd(5), "-c", "a.cfg").err
    assert summary("kmeans", crowd(5), "-c", "a.cfg", "-o", "b.cfg")["kept"] and Path("b.cfg").read_text() == YOLOV3


def test_max_covers_the_densest_image():
    assert "raise `max`" in run("check", crowd(400), "-c", write("a.cfg", YOLOV3)).out
    assert "`max` from 200 to 400" in run("kmeans", crowd(400), "-c", "a.cfg", "-o", "b.cfg").err
    assert Path("b.cfg").read_text().count("max=400") == 2 and summary("check", crowd(400), "-c", "b.cfg")["lost"] == 0


def test_a_setting_for_each_old_class_is_refused(source):
    write("a.cfg", STOCK.replace("num=6", "num=6\ncounters_per_class=5,6"))
    assert "counters_per_class" in refusal("kmeans", source, "-c", "a.cfg", "-o", "b.cfg")


def test_a_file_set_for_testing_is_mended_but_a_users_own_batch_is_never_replaced(source):
    text = (DATA / "cases/cfg-batch-one/net.cfg").read_text()
    assert "`batch` from 1 to 64" in run("check", source, "-c", write("a.cfg", text)).err
    for _ in range(2):
        (command,) = summary("kmeans", source, "-c", "a.cfg", "-o", "b.cfg")["next_steps"]
    assert "batch=64\nsubdivisions=16\n" in Path("b.cfg").read_text() and command.endswith("PRETRAINED.conv -dont_show")
    write("b.cfg", Path("b.cfg").read_text().replace("batch=64", "batch=32"))
    assert "--overwrite" in refusal("kmeans", source, "-c", "a.cfg", "-o", "b.cfg")


def test_pjreddies_max_goes_back_to_its_buffers_size():
    write("a.cfg", (DATA / "cases/pjreddie-max/net.cfg").read_text().replace("[yolo]", "[yolo]\nmax=120"))
    result = run("kmeans", crowd(100), "-c", "a.cfg", "--darknet", "pjreddie", "-o", "b.cfg")
    assert "at most 90 boxes" in result.err and "-dont_show" not in result.out
    assert "max=" not in Path("b.cfg").read_text().rpartition("[yolo]")[2]
