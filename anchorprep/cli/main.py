"""Run one command, and choose the exit code."""

import shlex
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from typer.main import get_command

from anchorprep.cli.commands import app
from anchorprep.cli.grammar import repeated
from anchorprep.errors import InputError, MissingOption
from anchorprep.names import printable

ERROR, INTERRUPTED = 2, 130  # 1 is for a failed gate alone, so that a CI job can tell the two apart


def main(arguments: Sequence[str]) -> int:
    try:
        get_command(app).main(repeated("--against", arguments or ["--help"]), "anchorprep")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # whoever read the output has gone
            return ERROR
        return _end(INTERRUPTED, "interrupted") if stop.code == INTERRUPTED else int(stop.code or 0)
    except KeyboardInterrupt:
        return _end(INTERRUPTED, "interrupted")
    except MissingOption as error:
        command = shlex.join(["anchorprep", *arguments, *error.option])
        return _end(ERROR, f"error: {printable(str(error))}, and run:\n  {printable(command)}")
    except (InputError, OSError) as error:
        return _end(ERROR, f"error: {printable(str(error))}")
    except MemoryError:
        return _end(ERROR, "error: out of memory")
    except Exception:
        return _end(ERROR, f"this is a fault in anchorprep; please report it.\n{traceback.format_exc()}")
    return 0


def _end(code: int, message: str) -> int:
    with suppress(OSError):
        print(f"anchorprep: {message}", file=sys.stderr)
    return code
