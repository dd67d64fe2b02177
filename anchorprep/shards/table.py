"""A shard's content to and from an Arrow table, with one row for each image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from anchorprep.arrays import offsets_of, texts
from anchorprep.detector.config import Config
from anchorprep.detector.placement import InputSizes
from anchorprep.photos.find import stem
from anchorprep.shards.arrow import joined_bytes, names_to_arrow, names_to_codes, to_arrow, to_numpy
from anchorprep.shards.content import Content, Picture, derived_lists
from anchorprep.shards.schema import LISTS, PER_ROW
from anchorprep.targets.result import REASON_NAMES, STATUS_NAMES, Status, Targets

_STATUSES = STATUS_NAMES[: Status.SKIPPED].tolist()
# The columns of names → the flat column of codes for each, and the names
_NAMED = {"box_status": ("box_code", _STATUSES), "box_lost_reason": ("box_reason", REASON_NAMES.tolist())}


def to_table(content: Content, schema: Any, pictures: Sequence[Picture] = ()) -> Any:
    columns = content.columns()
    arrays = [to_arrow(columns[name], column.kind) for name, column in PER_ROW.items()]
    for count, group in LISTS.items():
        offsets = to_arrow(offsets_of(columns[count]), pa.int32())
        for name, column in group.items():
            if name in _NAMED:
                items = names_to_arrow(columns[_NAMED[name][0]], _NAMED[name][1])
            else:
                items = to_arrow(columns[name], column.kind)
            arrays.append(pa.ListArray.from_arrays(offsets, items))
    if pictures:
        files = joined_bytes([picture.data for picture in pictures], pa.binary())
        names = [f"{stem(name)}.{picture.suffix}" for name, picture in zip(content.images.file_name, pictures)]
        arrays.append(pa.StructArray.from_arrays([files, to_arrow(texts(names), pa.string())], ["bytes", "path"]))
        arrays.append(to_arrow(np.array([len(picture.data) for picture in pictures]), pa.int32()))
    return pa.Table.from_arrays(arrays, schema=schema)


def from_table(table: Any, config: Config) -> Content:
    """The reverse, from any format version. Raises ValueError where the table cannot have come from `to_table`."""
    stored = set(table.column_names)
    columns = {name: to_numpy(table[name].combine_chunks(), name) for name in PER_ROW if name in stored}
    for count, group in LISTS.items():
        for name in filter(stored.__contains__, group):
            lists = table[name].combine_chunks()
            lengths = np.diff(to_numpy(lists.offsets, name)).astype(np.int64)
            if lists.null_count or not np.array_equal(columns.setdefault(count, lengths), lengths):
                raise ValueError(f"`{name}` does not run in parallel with the lists beside it")
            if name in _NAMED:
                columns[_NAMED[name][0]] = names_to_codes(lists.values, _NAMED[name][1], name)
            else:
                columns[name] = to_numpy(lists.values, name)
    if "input_width" not in stored:  # in version 1, every image had the config's input
        columns["input_width"], columns["input_height"] = InputSizes.same(config.resizing.usual_input, len(table)).sides
    if "target_class" not in stored:  # before version 3
        columns |= derived_lists(Targets.from_columns(config, columns))
    return Content.from_columns(config, columns)
