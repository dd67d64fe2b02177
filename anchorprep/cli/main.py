"""Run one command, and choose the exit code."""

import shlex
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import wraps
from importlib import import_module
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

from anchorprep import __version__
from anchorprep.errors import InputError, MissingOption
from anchorprep.names import printable

ERROR, INTERRUPTED = 2, 130  # 1 is for a failed gate alone, so that a CI job can tell the two apart

# Each is a module here, with a function `run` and its `EXAMPLES`. Only the one that is asked for is loaded.
COMMANDS = {
    "kmeans": "Fit anchors to the boxes.",
    "encode": "Assign boxes to cells and anchors, and write the targets as Parquet shards.",
    "check": "Score a config's anchors, and gate a CI job on them.",
    "verify": "Check that an encoded folder is whole and sound.",
    "decode": "Turn shards back into COCO JSON, or into a table with a row for each target.",
    "show": "Draw one image's boxes, cells and anchors.",
    "explain": "Show step by step how one box is encoded.",
    "export": "Print anchors in a trainer's own syntax.",
}


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Under a heading for each purpose. typer's plain help has none, and prints each argument's Python type."""
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    sections["Arguments"].append((parameter.metavar or "", getattr(parameter, "help", "")))
                else:
                    sections[getattr(parameter, "rich_help_panel", None) or "Other options"].append(record)
        for heading in sorted(sections, key=lambda heading: heading == "Other options"):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """In `a.json --val b.json c.json`, as a shell pattern gives, c.json may belong to either split."""
        val = next((position for position, word in enumerate(args) if word.partition("=")[0] == "--val"), None)
        if val is not None:
            before, in_all = (
                self.make_parser(ctx).parse_args(list(words))[0]["sources"] for words in (args[:val], args)
            )
            if isinstance(before, tuple) and before and before != in_all:
                raise InputError(
                    f"sources stand on both sides of --val, so {in_all[-1]} may be for either split; put the training "
                    "sources first, and --val before each other one"
                )
        return super().parse_args(ctx, args)


def main(arguments: Sequence[str]) -> int:
    try:
        words = _repeated("--against", arguments or ["--help"])
        get_command(_program(words[0])).main(words, "anchorprep")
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


def _program(asked_for: str) -> Typer:
    examples = ("kmeans train.json -c yolov3 -o anchors.yaml", "encode train.json -c anchors.yaml -o shards")
    program = Typer(
        help="Fit anchors to your boxes and precompute training targets for anchor-based detectors.",
        epilog=f"{_examples(examples)}\n\nexit codes: 0 done; 1 a gate or a verification failed; 2 bad usage or input",
        callback=_program_options,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, summary in COMMANDS.items():
        if name == asked_for:
            module = import_module(f"{__package__}.{name}")
            command = program.command(name, cls=_Command, help=summary, epilog=_examples(module.EXAMPLES))
            command(_with_option_groups(module.run))
        else:
            program.command(name, help=summary)(lambda: None)  # listed by --help, and never run
    return program


def _examples(lines: Sequence[str]) -> str:
    return "\b\nexamples:\n" + "\n".join(f"  anchorprep {line}" for line in lines)  # \b keeps the line breaks


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"anchorprep {__version__}", flush=True)
        raise Exit


def _program_options(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    pass


def _with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as options, and hand the command that dataclass."""
    own = signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    shown = [field for each in own for field in (fields[each.name].values() if each.name in groups else [each])]
    vars(regrouped)["__signature__"] = Signature([field.replace(kind=Parameter.KEYWORD_ONLY) for field in shown])
    regrouped.__annotations__ = {field.name: field.annotation for field in shown}
    return regrouped


def _repeated(option: str, arguments: Sequence[str]) -> list[str]:
    """`--against a b` → `--against a --against b`, as typer has no option that takes any number of words."""
    spelled_out: list[str] = []
    for argument in arguments:
        if not argument.startswith("-") and spelled_out[-2:-1] == [option]:
            spelled_out.append(option)
        spelled_out.append(argument)
    return spelled_out
