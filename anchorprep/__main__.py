"""The `anchorprep` program: process-wide settings round the command line."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress


def run() -> None:
    # Work is spread over processes; a thread pool in each would only slow their start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # imports and decoding make many objects, and few cycles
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


if __name__ == "__main__":
    run()
