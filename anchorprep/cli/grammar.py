"""Two things that typer lacks: options that several commands share, and an option that takes several words."""

from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

T = TypeVar("T")


def with_option_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Show typer the fields of each dataclass parameter as options, and hand the command that dataclass."""
    own = signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def regrouped(**values: Any) -> T:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        return command(**values)

    shown = [field for each in own for field in (fields[each.name].values() if each.name in groups else [each])]
    vars(regrouped)["__signature__"] = Signature([field.replace(kind=Parameter.KEYWORD_ONLY) for field in shown])
    regrouped.__annotations__ = {field.name: field.annotation for field in shown}
    return regrouped


def repeated(option: str, arguments: Sequence[str]) -> list[str]:
    """`--against a b` → `--against a --against b`."""
    spelled_out: list[str] = []
    for argument in arguments:
        if not argument.startswith("-") and spelled_out[-2:-1] == [option]:
            spelled_out.append(option)
        spelled_out.append(argument)
    return spelled_out
