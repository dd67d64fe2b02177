"""Names for kinds of array, and operations on runs of consecutive rows, such as the boxes of each image."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]  # for code that serves any dtype
Integers = np.ndarray[Any, np.dtype[np.integer[Any]]]
Floats = np.ndarray[Any, np.dtype[np.floating[Any]]]
Mask = np.ndarray[Any, np.dtype[np.bool_]]
Texts = np.ndarray[Any, np.dtype[np.object_]]

Counts = Integers  # how many rows each run has
Indices = Integers  # rows of another array
Corners = Floats  # (4, ...) x1, y1, x2, y2: coordinates come first, so that each is contiguous in memory
Shapes = Floats  # (2, ...) width, height

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing

# glibc gives a freed array's pages back to the kernel, unless it has freed a larger block before. So free one now:
# clustering, which makes and drops many arrays, is then twice as fast.
np.empty(30 << 20, np.uint8)


def offsets_of(counts: Counts) -> Indices:
    """(R,) run lengths → (R + 1,) boundaries: [2, 0, 1] → [0, 2, 2, 3]."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def owners(counts: Counts) -> Indices:
    """The run of each row: [2, 0, 1] → [0, 0, 2]."""
    return np.arange(len(counts)).repeat(counts)


def ranges(starts: Indices, counts: Counts) -> Indices:
    """Ranges laid end to end: starts [5, 1] and counts [2, 3] → [5, 6, 1, 2, 3]."""
    rows: Indices = (starts + counts - counts.cumsum()).repeat(counts)
    rows += np.arange(len(rows))
    return rows


def members(starts: Indices, counts: Counts) -> tuple[Indices, Indices]:
    """`owners` and `ranges` at once, for less: starts [5, 1] and counts [2, 3] → [0, 0, 1, 1, 1], [5, 6, 1, 2, 3]."""
    owner = owners(counts)
    rows: Indices = (starts + counts - counts.cumsum()).take(owner)
    rows += np.arange(len(rows))
    return owner, rows


def positions(counts: Counts) -> Indices:
    """Each row's position within its run: [2, 0, 1] → [0, 1, 0]."""
    return ranges(np.zeros_like(counts), counts)


def joined(parts: Sequence[object], names: Iterable[str]) -> dict[str, Array]:
    """These columns of all the parts, each laid end to end along its last axis."""
    return {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names}


def run_heads(keys: Array) -> Mask:
    """Mask of the first row in each run of equal keys."""
    heads = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=heads[1:])
    return heads


def runs_of(keys: Array) -> tuple[Indices, Counts]:
    """The first row and the length of each run of equal keys: [7, 7, 3] → [0, 2], [2, 1]."""
    starts = run_heads(keys).nonzero()[0]
    return starts, np.append(starts[1:], len(keys)) - starts


def stable_order(keys: Integers) -> Indices:
    """A stable argsort of non-negative integers.

    NumPy has a radix sort for 16-bit keys alone, several times as fast as its others. So this sorts by 16 bits at a
    time, from the lowest.
    """
    order = keys.astype(np.uint16).argsort(kind="stable")
    for shift in range(16, int(keys.max(initial=0)).bit_length(), 16):
        order = order.take((keys >> shift).astype(np.uint16).take(order).argsort(kind="stable"))
    return order


def digests(*columns: Array) -> Integers:
    """A well-mixed 64-bit hash of each row of some columns of integers, flags or float64."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.view(np.uint64) if column.dtype.itemsize == 8 else column.astype(np.uint64)
        mixed ^= mixed >> np.uint64(32)
        mixed *= _GOLDEN_RATIO_BITS
    return mixed


def contains(ascending: Integers, keys: Integers) -> Mask:
    """Mask of the keys that occur in a sorted array."""
    found: Mask = ascending.searchsorted(keys, "right") > ascending.searchsorted(keys)
    return found


def spans(offsets: Indices, rows: int) -> Iterator[slice]:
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


def namespace_of(array: Any) -> Any:
    """The array API's functions for a NumPy array or a tensor, so that a formula is written once for both."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def beside(array: Any, values: Array) -> Any:
    """NumPy values as the same kind of array, on the same device."""
    return namespace_of(array).asarray(values, device=getattr(array, "device", None))  # JAX traces without one


def texts(values: Sequence[Any]) -> Texts:
    return np.fromiter(values, object, len(values))
