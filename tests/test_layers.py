import re

from tests.support import ROOT

PACKAGE = ROOT / "anchorprep"
LAYERS = [
    ["cli"],
    ["jobs", "api"],
    ["report", "shards"],
    ["fitting"],
    ["scoring"],
    ["encoder"],
    ["detector"],
    ["trainers"],
    ["readers"],
    ["clustering"],
    ["targets"],
    ["config", "annotations"],
    ["placement", "boxes"],
    ["runtime"],
]
FOR_USERS_ALONE = ("config/model.py", "targets")  # Config.grids


def modules():
    return {str(path.relative_to(PACKAGE)): path.read_text() for path in PACKAGE.rglob("[!_]*.py")}


def test_each_package_imports_only_from_the_rows_below():
    row = {name: index for index, names in enumerate(LAYERS) for name in names}
    for path, text in modules().items():
        own = re.match(r"\w+", path)[0]
        for used in set(re.findall(r"from anchorprep\.(\w+)", text)) & row.keys() - {own}:
            assert row[used] > row.get(own, len(LAYERS)) or (path, used) == FOR_USERS_ALONE, f"{path} imports {used}"


def test_no_module_tests_a_layouts_name_or_reads_the_size_after_placement():
    assert [path for path, text in modules().items() if re.search(r"\.priors (==|!=|in \()|config\.size\b", text)] == []
