import re

from tests.support import ROOT

LAYERS = [["cli"], ["jobs"], ["report", "exports"], ["shards"], ["readers", "clustering", "targets"]]


def test_each_package_imports_only_from_the_rows_below():
    row = {name: index for index, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "anchorprep").rglob("[!_]*.py"):
        own = path.relative_to(ROOT).parts[1]
        for used in set(re.findall(r"from anchorprep\.(\w+)", path.read_text())) & row.keys() - {own}:
            assert row[used] > row.get(own, len(LAYERS)), f"{path} imports {used}"
