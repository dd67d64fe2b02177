"""Run one command, print its result and choose the exit code."""

import json
import sys
from collections.abc import Sequence

from anchorprep.cli.options import build_parser
from anchorprep.errors import InputError


def main(arguments: Sequence[str]) -> int:
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        print("anchorprep: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 141
    except (InputError, OSError, MemoryError) as error:
        from anchorprep.cli.text import tell

        tell("error", "out of memory" if isinstance(error, MemoryError) else str(error))
        return 2


def _run(arguments: Sequence[str]) -> int:
    options = build_parser().parse_args(arguments or ["--help"])
    from anchorprep.cli import commands, text

    summary = getattr(commands, options.command)(options)
    if options.json:
        print(json.dumps(summary), flush=True)
    elif lines := getattr(text, options.command)(summary, options):
        print("\n".join(lines), flush=True)
    for failure in summary.get("failed", ()):
        text.tell("failed", failure)
    return 1 if summary.get("failed") else 0
