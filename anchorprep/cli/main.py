"""Run one command, and choose the exit code."""

import sys
from collections.abc import Sequence

from typer.main import get_command

from anchorprep.cli.commands import app
from anchorprep.cli.grammar import repeated
from anchorprep.errors import InputError
from anchorprep.names import printable

INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    try:
        get_command(app).main(repeated("--against", arguments or ["--help"]), "anchorprep")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            print("anchorprep: interrupted", file=sys.stderr)
        return int(stop.code or 0)
    except (InputError, OSError, MemoryError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else str(error)
        print(f"anchorprep: error: {printable(cause)}", file=sys.stderr)
        return 2
    return 0
