"""Users' names: one spelling for each, and a form that is safe to print."""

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
