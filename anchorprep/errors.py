"""The error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad usage or input. The message names the file, the place, the cause and the way out."""


class MissingOption(InputError):
    """The command line prints the user's own command with this option added."""

    def __init__(self, message: str, option: list[str]) -> None:
        super().__init__(message, option)
        self.option = option

    def __str__(self) -> str:
        return f"{self.args[0]}, {' '.join(self.option)}"


def not_utf8(path: str) -> InputError:
    return InputError(f"{path}: the encoding is not UTF-8 (UTF-16 and Windows code pages are not read); save as UTF-8")


@contextmanager
def about(name: str) -> Iterator[None]:
    """Name the input in errors from code that sees only arrays."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
