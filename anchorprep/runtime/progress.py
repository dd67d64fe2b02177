"""Progress on stderr: a bar on a terminal, and elsewhere a line now and then, so that a CI log shows life."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


def with_progress(results: Iterator[T], total: int, label: str, is_long: bool) -> Iterator[T]:
    """Work that `is_long` as a rule gets its first line at once."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(results, label, total, leave=False, file=sys.stderr)
        return
    due = time.monotonic() + (0 if is_long else _SECONDS_BETWEEN_LINES)
    for done, result in enumerate(results, 1):
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            with suppress(OSError):
                print(f"anchorprep: {label}: {done / total:.0%}", file=sys.stderr, flush=True)
        yield result
