import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from anchorprep import InputError, load_config
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.yaml_form import dump_config, preset_names
from tests.support import run, summary, write

PLAIN = """size: [416, 416]
resize: stretch
levels:
- {stride: 16, anchors: [[10, 14]]}
- {stride: 32, anchors: [[81, 82]]}
"""


def test_the_help_names_every_preset():
    assert ",".join(preset_names()) in "".join(run("check", "--help").out.split())


@pytest.mark.parametrize("name", preset_names())
def test_presets_survive_a_round_trip(name):
    assert load_config(write("a.yaml", dump_config(load_config(name)))) == load_config(name)


@given(st.lists(st.sampled_from(["no", "1", "a: b", "null", "007", "~", "[x]"]) | st.text(min_size=1), min_size=1))
def test_class_names_survive_a_round_trip(names):
    names = tuple(dict.fromkeys(name.strip() or "x" for name in names))
    assert load_config(write("a.yaml", dump_config(replace(load_config("yolov3"), classes=names)))).classes == names


def test_unquoted_class_names_stay_text():
    assert load_config(write("a.yaml", PLAIN + "classes: [no, 1, 1.50, null]")).classes == ("no", "1", "1.50", "null")


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + PLAIN.replace("\n", "\r\n"), PLAIN.replace("[416, 416]", "416"), f"---\n{PLAIN}classes:\n# end"],
)
def test_ordinary_ways_to_type_a_config(text):
    assert load_config(write("b.yaml", text)) == load_config(write("a.yaml", PLAIN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("resize:", "resise:", "unknown key `resise`; the keys are size, resize"),
        ("stride: 16", "strid: 16", r"unknown key `strid` in `levels\[0\]`"),
        ("resize: stretch\n", "", "`resize`: the key is missing; choose from stretch"),
        ("stretch", "crop", "`resize`.*choose from stretch, letterbox, pad"),
        ("416]", "400]", "`size` 416x400.*multiples of 32; try 416x384"),
        ("416]", "32000]", "`size`.*16,384"),
        ("[10, 14]", "[0, 14]", r"`levels\[0\].anchors\[0\]\[0\]`.*positive"),
        ("[10, 14]", "[nan, 14]", "anchors.*positive"),
        ("[[10, 14]]", "[10, 14]", "anchors.*pairs"),
        ("stride: 16", "stride: 64", "`levels` are out of order; list them finest first"),
        ("[10, 14]", "[100, 140]", "`anchors` of `levels` are out of order"),
        ("[10, 14]", "[10, 14], " * 200, "over the limit of 128"),
        ("levels:", "classes: [a, a]\nlevels:", "`classes` lists 'a' 2 times"),
        ("levels:", "size: 320\nlevels:", "line 3.*`size` appears twice"),
        ("levels:", "matcher: {type: best}\nlevels:", "`matcher.type`.*best_shape"),
        ("levels:", "matcher: {type: atss}\nlevels:", "set `coder"),
        ("- {stride: 32", "\t- {stride: 32", "line 5.*spaces"),
        ("levels:", "x: " + "[" * 5000 + "\nlevels:", "nesting"),
        ("levels:", "#" * 5_000_000, "limit of 4 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_name_the_key_and_the_fix(old, new, message):
    with pytest.raises(InputError, match=rf"a\.yaml.*{message}"):
        load_config(write("a.yaml", PLAIN.replace(old, new)))


def test_aliases_cannot_multiply_without_bound():
    lines = ["a0: &a0 [1]", *(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12))]
    with pytest.raises(InputError, match="500,000 values"):
        load_config(write("a.yaml", "\n".join(lines)))


def grids(name, size):
    config = load_config(name, size=size)
    return layout_of(config).grids(config.size)


def test_other_sizes():
    assert grids("yolov3", (608, 352)) == [(44, 76, 3), (22, 38, 3), (11, 19, 3)]
    assert grids("retinanet", "1088x800")[-1] == (7, 9, 9)
    for name, size, message in [("ssd300", 512, "300x300"), ("tinyssd", 288, "of 64"), ("retinanet", 16384, "slots")]:
        with pytest.raises(InputError, match=message):
            load_config(name, size=size)


@pytest.mark.parametrize("change", [{"size": 608}, {"resize": "pad"}])
def test_fitted_anchors_refuse_another_input(change):
    path = write("a.yaml", PLAIN + "fitted: true")
    with pytest.raises(InputError, match=r"refit.*--keep-anchors"):
        load_config(path, **change)
    assert load_config(path, keep_anchors=True, **change).levels == load_config(path, size=416).levels


def test_leaving_shortest_gives_the_square_of_its_short_side():
    assert load_config("retinanet", resize="pad").size == (800, 800)
    for name in ("ssdlite", "yolov5-p6"):
        with pytest.raises(InputError, match=r"shortest.*cannot take"):
            load_config(name, resize="shortest")


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ("[{stride: 32, mask: [2]}]", "some of the config's 2 `anchors`"),
        ("[{stride: 32, mask: [1, 1]}]", "once each"),
        ("[{stride: 32, anchors: [[9, 9]]}]", "needs `mask`"),
    ],
)
def test_mistakes_in_masks(levels, message):
    with pytest.raises(InputError, match=message):
        load_config(write("a.yaml", f"size: 416\nresize: pad\nanchors: [[9, 9], [30, 30]]\nlevels: {levels}"))


def test_code_is_not_taken_for_a_config():
    with pytest.raises(InputError, match="never run"):
        load_config(write("retinanet_r50.py", "model = dict()"))


def test_a_config_gives_the_grids_that_a_head_needs():
    assert load_config("yolov3-tiny", size=(608, 352)).grids == [(22, 38, 3), (11, 19, 3)]


def test_a_count_may_stand_for_a_levels_anchors(source):
    write("a.yaml", "size: 416\nresize: stretch\nlevels: [{stride: 16, anchors: 2}, {stride: 32, anchors: 3}]")
    fitted = summary("kmeans", source, "-c", "a.yaml", "-o", "b.yaml")
    assert fitted["anchor_levels"] == [0, 0, 1, 1, 1] and fitted["anchors"] == summary("kmeans", source)["anchors"]
    with pytest.raises(InputError, match="only a count"):
        load_config("a.yaml")
    with pytest.raises(InputError, match="a count on every level"):
        load_config(
            write(
                "a.yaml", "size: 416\nresize: pad\nlevels: [{stride: 8, anchors: 2}, {stride: 32, anchors: [[9, 9]]}]"
            )
        )


@pytest.mark.parametrize("suffix", [".ini", ".cfg", ".yaml", ""])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("; mine\n[anchor_parameters]\nsizes = 32 64\n", "a config of keras"),
        ("[train]\nrate = 1\n", "another trainer's INI"),
    ],
)
def test_another_trainers_ini_file_is_named_as_such(suffix, text, message):
    with pytest.raises(InputError, match=message):
        load_config(write(f"config{suffix}", text))


def test_a_mistyped_level_beside_counts_is_refused():
    write("a.yaml", "size: 416\nresize: stretch\nlevels: [{stride: 16, anchors: 3}, stride 32]")
    with pytest.raises(InputError, match=r"levels\[1\]"):
        load_config("a.yaml")
