"""All of a data set's columns but its pictures, mapped into memory so that any order of access costs the same."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from anchorprep.arrays import Array
from anchorprep.shards.content import GROUPS, PER_IMAGE, Content


def mapped_columns(contents: Iterable[Content]) -> dict[str, Array]:
    """The lists go to unnamed temporary files, of which forked workers share one copy."""
    with ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile()) for names in GROUPS.values() for name in names}
        per_image: dict[str, list[Array]] = {name: [] for name in PER_IMAGE}
        for content in contents:
            columns = content.columns()
            for name, parts in per_image.items():
                parts.append(columns[name])
            for name, file in files.items():
                file.write(columns[name].tobytes())
                file.flush()
        mapped = {name: np.concatenate(parts) for name, parts in per_image.items()}
        for name, file in files.items():
            like = columns[name]
            flat = np.memmap(file, like.dtype, "r") if file.tell() else like
            mapped[name] = np.asarray(flat).reshape(-1, *like.shape[1:])
        return mapped
