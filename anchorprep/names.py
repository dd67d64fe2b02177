"""One spelling for each name."""

from unicodedata import normalize


def canonical(name: str) -> str:
    """Trimmed and composed: macOS saves é as e plus an accent, which looks the same but compares unequal."""
    return normalize("NFC", name.strip())
