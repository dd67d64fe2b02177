"""Operations on runs of consecutive rows, such as the boxes of each image."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


def offsets_of(counts: Array) -> Array:
    """(R,) run lengths → (R + 1,) boundaries: [2, 0, 1] → [0, 2, 2, 3]."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def owners(counts: Array) -> Array:
    """The run of each row: [2, 0, 1] → [0, 0, 2]."""
    return np.arange(len(counts)).repeat(counts)


def ranges(starts: Array, counts: Array) -> Array:
    """Ranges laid end to end: starts [5, 1] and counts [2, 3] → [5, 6, 1, 2, 3]."""
    rows: Array = (starts + counts - counts.cumsum()).repeat(counts)
    rows += np.arange(len(rows))
    return rows


def positions(counts: Array) -> Array:
    """Each row's position within its run: [2, 0, 1] → [0, 1, 0]."""
    return ranges(np.zeros_like(counts), counts)


def joined(parts: Sequence[object], names: Iterable[str]) -> dict[str, Array]:
    """These columns of all the parts, each laid end to end along its last axis."""
    return {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names}


def run_heads(keys: Array) -> Array:
    """Mask of the first row in each run of equal keys."""
    heads = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=heads[1:])
    return heads


def stable_order(keys: Array) -> Array:
    """A stable argsort of non-negative integers that leave room for a row number in 63 bits.

    Sorting the packed values uses SIMD, and is several times as fast as NumPy's stable argsort.
    """
    bits = len(keys).bit_length()
    packed: Array = keys.astype(np.int64)
    packed <<= bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def contains(ascending: Array, keys: Array) -> Array:
    """Mask of the keys that occur in a sorted array."""
    found: Array = ascending.searchsorted(keys, "right") > ascending.searchsorted(keys)
    return found


def spans(offsets: Array, rows: int) -> Iterator[slice]:
    """Consecutive groups of whole runs, each of at most `rows` rows or else a single run."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(int(offsets.searchsorted(offsets[start] + rows, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


class Growing:
    """An array that is extended along its last axis. Room that is never written costs no memory."""

    def __init__(self, room: Array) -> None:
        self._room = room
        self.values = room[..., :0]

    def extend(self, part: Array) -> None:
        start, stop = self.values.shape[-1], self.values.shape[-1] + part.shape[-1]
        if stop > self._room.shape[-1]:
            self._room = np.empty((*part.shape[:-1], 2 * stop), self._room.dtype)
            self._room[..., :start] = self.values
        self._room[..., start:stop] = part
        self.values = self._room[..., :stop]
