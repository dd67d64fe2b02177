"""Users' names: one spelling for each, and a form that is safe to print."""

from collections.abc import Sequence
from unicodedata import normalize


def canonical(name: str) -> str:
    """Trimmed and composed: macOS saves é as e plus an accent, which looks the same but compares unequal."""
    return normalize("NFC", name.strip())


def printable(text: str) -> str:
    """Control characters from users' files must not reach a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a name that starts like a formula, so those get a leading apostrophe."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r'")) else text


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """For a message: the first few names, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def path_text(path: str) -> str:
    """A file's name as valid Unicode, even where its bytes on disk are not UTF-8."""
    return path.encode(errors="backslashreplace").decode()
