"""The `anchorprep` program: process-wide settings round the command line."""

import ctypes
import gc
import io
import os
import signal
import sys
from contextlib import suppress

_MALLOC_SETTINGS = ((-1, 1 << 30), (-4, 0), (-8, 1))  # malloc.h: M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX


def run() -> None:
    # Work is spread over processes; a thread pool in each would only slow their start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # imports and decoding make many objects, and few cycles
    _reuse_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job tidies up as Ctrl-C does
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from anchorprep.cli.main import main

    code = main(sys.argv[1:])
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(code)  # everything is written and closed; freeing each object would only take time


def _fill_closed_streams() -> None:
    """Otherwise the next file that is opened would take a closed stream's number, and get what is written to it."""
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_RDONLY))
    if sys.stdout is None:  # opened for reading, so that printing a result fails as it should
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")


def _reuse_freed_memory() -> None:
    """glibc hands each large array's pages back to the kernel; faulting them in again costs a sixth of a run."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that pyarrow shares those pages
        for setting in _MALLOC_SETTINGS:
            mallopt(*setting)


if __name__ == "__main__":
    run()
