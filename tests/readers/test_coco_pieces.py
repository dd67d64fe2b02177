import gzip
import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorprep import InputError, limits
from anchorprep.readers import coco, coco_records
from anchorprep.readers.coco_pieces import decode_pieces
from anchorprep.runtime.workers import Workers
from tests import support
from tests.support import assert_refused, random_coco, write, write_coco

RECORD = {"id": 1, "image_id": 1, "file_name": "x", "bbox": [1, 1, 9, 9]}
DECOYS = st.recursive(
    st.sampled_from(
        ["},{", '"},{"image_id":1}', '],"annotations":[{', "\\", "NaN", float("nan"), RECORD, [RECORD] * 3]
    ),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["images", "annotations", "id"]), inner)
    ),
)


@given(
    st.lists(DECOYS, min_size=1, max_size=4), st.integers(40, 900), st.sampled_from([None, 1]), st.booleans(), st.data()
)
def test_any_cuts_give_the_same_records(decoys, piece_bytes, indent, packed, data):
    document = random_coco(5)
    for number, record in enumerate([*document["images"], *document["annotations"]]):
        record["extra"] = decoys[number % len(decoys)]
    tables = data.draw(st.permutations([*document.items(), ("other", [RECORD] * 9), ("info", decoys[0])]))
    text = json.dumps(dict(tables), indent=indent).encode()
    path = write("a.json.gz", gzip.compress(text)) if packed else write("a.json", text)

    pieces = list(decode_pieces(path, Workers(), piece_bytes))
    assert sorted(table for piece in pieces for table in piece.begun) == ["annotations", "categories", "images"]
    assert [name for piece in pieces for name in piece.file_names] == [
        image["file_name"] for image in document["images"]
    ]
    assert [name for piece in pieces for _, name in piece.categories] == ["ant", "bee", "grün"]
    assert np.concatenate([piece.box_columns[0] for piece in pieces]).tolist() == [
        a["id"] for a in document["annotations"]
    ]


def test_one_odd_record_slows_only_its_piece(monkeypatch):
    document, seen = random_coco(200), []
    document["annotations"][400]["bbox"] = None
    odd_boxes = coco_records._odd_boxes
    monkeypatch.setattr(coco_records, "_odd_boxes", lambda records: seen.append(len(records)) or odd_boxes(records))
    list(decode_pieces(write_coco(document), Workers(), 2000))
    assert len(seen) == 1 and seen[0] < 40


def test_damage_is_placed_in_the_whole_file():
    text = json.dumps(random_coco(50))
    place = text.index('"bbox"', len(text) // 2)
    with pytest.raises(InputError, match=f"at byte {place:,} "):
        list(decode_pieces(write("a.json", f"{text[:place]}?{text[place:]}"), Workers(), 500))


def test_a_stretch_without_records_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "JSON_PIECE_BYTES", 10_000)
    with pytest.raises(InputError, match="no boundary"):
        list(decode_pieces(write("a.json.gz", gzip.compress(b"{" + b" " * 50_000)), Workers(), 1000))


@pytest.mark.parametrize("piece_bytes", [200, 700, 5000, 1 << 20])
@pytest.mark.parametrize("table", ["images", "annotations", "categories"])
def test_a_repeated_table_is_refused_wherever_the_cuts_fall(monkeypatch, table, piece_bytes):
    monkeypatch.setattr(coco, "decode_pieces", partial(decode_pieces, piece_bytes=piece_bytes))
    document = random_coco(20)
    text = f'{json.dumps(document)[:-1]}, "{table}": {json.dumps(document[table][:3])}}}'
    assert_refused(write("a.json", text), f"`{table}` appears more than once")


@pytest.mark.parametrize("nested", [{"image_id": 1, "id": 2, "note": '"}],{'}, {"x": 1, "y": 2}])
def test_records_full_of_objects_are_cut_at_their_true_boundaries(nested, monkeypatch):
    monkeypatch.setattr("anchorprep.limits.JSON_PIECE_BYTES", 200_000)
    document = support.random_coco(12)
    for annotation in document["annotations"]:
        annotation["points"] = [nested] * 1500
    pieces = list(decode_pieces(support.write_coco(document), Workers(), piece_bytes=20_000))
    assert len(pieces) > 20 and sum(len(piece.box_image_id) for piece in pieces) == len(document["annotations"])
