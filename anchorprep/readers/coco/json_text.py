"""Two things that must be found in JSON's text before it can be decoded."""

import re

import numpy as np

from anchorprep.arrays import Indices

_TABLE_DEPTH = 2  # within the document, and within one of its lists


def record_starts(text: bytes, is_in_table: bool) -> Indices:
    """Where an object follows another in a top-level list. The text starts in such a list, or at the very top."""
    characters = np.frombuffer(_without_escapes(text), np.uint8)
    without_case = characters | 0x20  # makes [ and ] into { and }
    is_structure = (without_case == ord("{")) | (without_case == ord("}")) | (characters == ord('"'))
    position = np.flatnonzero(is_structure)
    mark = characters[position]
    is_quote = mark == ord('"')
    is_outside_strings = (is_quote.cumsum() % 2 == 0) & ~is_quote
    opens = (mark == ord("{")) | (mark == ord("["))
    depth = np.where(is_outside_strings, np.where(opens, 1, -1), 0).cumsum() + (_TABLE_DEPTH if is_in_table else 0)
    # In an object, a key's quotes would stand between the two braces.
    ends_record = is_outside_strings & (mark == ord("}")) & (depth == _TABLE_DEPTH)
    starts: Indices = position[1:][ends_record[:-1] & (mark[1:] == ord("{"))]
    return starts


def without_nan(text: bytes) -> bytes:
    """Python writes NaN and Infinity, which JSON lacks. Empty text of the same length keeps byte positions true."""
    unescaped, mended = _without_escapes(text), bytearray(text)
    for word in (b"NaN", b"Infinity"):
        quotes = counted = 0
        for found in re.finditer(word, unescaped) if word[:1] in text else ():
            quotes, counted = quotes + unescaped.count(b'"', counted, found.start()), found.start()
            if quotes % 2 == 0:  # outside any string
                start = found.start() - text.endswith(b"-", 0, found.start())
                mended[start : found.end()] = b'""'.ljust(found.end() - start)
    return bytes(mended)


def _without_escapes(text: bytes) -> bytes:
    """Of the same length, and with no quotes but those that open and close strings."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text
