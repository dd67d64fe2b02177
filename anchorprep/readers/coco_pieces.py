"""Decode one COCO file in pieces, so that memory stays small and workers can share it.

A cut is a guessed boundary between two records. Closed with brackets, a piece that starts at a true boundary is
valid JSON only if it ends at one. So workers decode guessed pieces in any order, and a walk from the start of
the file accepts each that begins where the last ended, decoding afresh where a guess was wrong.
"""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice, takewhile
from typing import BinaryIO

import msgspec
import numpy as np

from anchorprep import limits
from anchorprep.arrays import Indices
from anchorprep.errors import InputError, not_utf8
from anchorprep.readers.coco_records import CUT_MARK, Tables, decode_tables
from anchorprep.readers.foreign import WHAT_IS_READ
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

PIECE_BYTES = 2 << 20
_SAMPLE_BYTES = 1 << 18
_BOUNDARY = re.compile(rb"\}\s*+,\s*+\{")

_TABLE_DEPTH = 2  # within the document, and within one of its lists


class _Piece(msgspec.Struct):
    start: int
    table: str | None  # the array that it starts in; None at the top of the file
    end: int | None  # None: the end of the file
    tables: Tables


class _Text:
    """A file's bytes by position. A gzipped one is unpacked as it is asked for, and only forwards."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.path, self._file = path, file
        self._unzipping = gzip.GzipFile(fileobj=file) if is_gzipped(path) else None
        self._held, self._held_from = bytearray(), 0

    def read(self, start: int, length: int) -> bytes:
        if self._unzipping is None:
            self._file.seek(min(start, self._file.seek(0, 2)))
            return self._file.read(length)
        start -= self._held_from
        try:
            self._held += self._unzipping.read(max(start + length - len(self._held), 0))
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.path}: not a whole gzip file ({error}); download or pack it again") from None
        return bytes(memoryview(self._held)[start : start + length])

    def forget_before(self, position: int) -> None:
        del self._held[: position - self._held_from]
        self._held_from = position


def is_gzipped(path: str) -> bool:
    return path.lower().endswith(".gz")


def sample_of(path: str) -> bytes:
    """The start of a file, unpacked; and its end too, if that can be reached. Empty if it cannot be read."""
    with suppress(InputError), storage.open_binary(path) as file:
        text, length = _Text(file, path), storage.size(path)
        head = text.read(0, _SAMPLE_BYTES)
        return head if is_gzipped(path) else head + text.read(max(length - _SAMPLE_BYTES, len(head)), _SAMPLE_BYTES)
    return b""


def decode_pieces(path: str, workers: Workers, piece_bytes: int = PIECE_BYTES) -> Iterator[Tables]:
    with storage.open_binary(path) as file:
        text = _Text(file, path)
        marks = range(0, 0 if is_gzipped(path) else storage.size(path), piece_bytes)
        tasks = (partial(_guess_piece, storage.absolute(path), mark, piece_bytes) for mark in marks)
        guesses = filter(None, workers.run(tasks, len(marks), "reading"))
        guess = None
        start: int | None = _document_start(text)
        table = None
        while start is not None:
            if guess is None or guess.start < start:
                guess = next((guess for guess in guesses if guess.start >= start), None)
            piece = guess if guess and (guess.start, guess.table) == (start, table) else None
            piece = piece or _true_piece(text, start, table, piece_bytes)
            yield piece.tables
            start, table = piece.end, piece.tables.open_table
            text.forget_before(start or 0)


def _document_start(text: _Text) -> int:
    head = text.read(0, 4096)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    if head.startswith((b"\x1f\x8b", b"PK")):
        raise InputError(f"{text.path}: this is an archive; unpack it, or end a gzipped JSON file's name in .json.gz")
    if b"\0" in head[:4]:
        raise not_utf8(text.path)
    first = head[start:].lstrip()[:1]
    if first == b"[":
        raise InputError(
            f"{text.path}: this is a list, as detection results are; pass the COCO annotation file. {WHAT_IS_READ}"
        )
    if not first and len(head) < 4096:
        raise InputError(f"{text.path}: the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{text.path}: this is a Git LFS pointer; run `git lfs pull` to get the file")
    if first not in (b"{", b""):
        raise InputError(f"{text.path}: not JSON, and of no other kind that is known. {WHAT_IS_READ}")
    return start


def _guess_piece(path: str, mark: int, piece_bytes: int) -> _Piece | None:
    with storage.open_binary(path) as file, suppress(InputError):
        text = _Text(file, path)
        cut = _cut_near(text, mark, piece_bytes) if mark else (_document_start(text), None)
        if cut:
            start, table = cut
            return _piece_to(text, start, table, _guessed_end(text, start, piece_bytes))
    return None


def _true_piece(text: _Text, start: int, table: str | None, piece_bytes: int) -> _Piece:
    """The piece from a true boundary: to the guessed cut if that proves true, or else to one found by counting."""
    guessed = _piece_to(text, start, table, _guessed_end(text, start, piece_bytes))
    piece = guessed or _piece_to(text, start, table, _counted_end(text, start, table, piece_bytes))
    if piece is None:
        raise InputError(f"{text.path}: not valid JSON after byte {start:,} (brackets do not pair up); export it again")
    return piece


def _next_mark(start: int, piece_bytes: int) -> int:
    return (start // piece_bytes + 1) * piece_bytes


def _guessed_end(text: _Text, start: int, piece_bytes: int) -> int | None:
    """The first cut after `start`, near a multiple of piece_bytes; None if the file ends first."""
    for mark in count(_next_mark(start, piece_bytes), piece_bytes):
        _require_within_limit(text, start, mark)
        if not text.read(mark, 1):
            break
        if cut := _cut_near(text, mark, piece_bytes):
            return cut[0]
    return None


def _counted_end(text: _Text, start: int, table: str | None, piece_bytes: int) -> int | None:
    """The first true boundary after the next mark. Records that hold lists of objects defeat every guess."""
    mark, further = _next_mark(start, piece_bytes) - start, max(piece_bytes // 8, 1)
    while True:
        window = text.read(start, mark + further)
        starts = record_starts(window, is_in_table=table is not None)
        if len(later := starts[starts >= mark]):
            return start + int(later[0])
        if len(window) < mark + further:
            return None
        _require_within_limit(text, start, start + len(window))
        further *= 2  # doubling keeps the total work linear


def _require_within_limit(text: _Text, start: int, position: int) -> None:
    if position - start > limits.JSON_PIECE_BYTES:
        raise InputError(
            f"{text.path}: no boundary between COCO records within the limit of "
            f"{limits.JSON_PIECE_BYTES // limits.MIB} MiB after byte {start:,}; is this the right file?"
        )


def _cut_near(text: _Text, mark: int, piece_bytes: int) -> tuple[int, str] | None:
    """The start of a likely record before the next mark, and its likely table."""
    fallback = None
    for length in (1 << 13, 1 << 17, piece_bytes):
        window = text.read(mark, min(length, piece_bytes))
        for boundary in islice(_BOUNDARY.finditer(window), 1000):
            start = boundary.end() - 1
            fallback = fallback or (mark + start, "annotations")
            with suppress(ValueError, RecursionError):
                record, _ = json.JSONDecoder().raw_decode(window[start : start + (1 << 16)].decode("latin-1"))
                if "image_id" in record:
                    return mark + start, "annotations"
                if "id" in record and ("file_name" in record or "width" in record):
                    return mark + start, "images"
    return fallback


def _piece_to(text: _Text, start: int, table: str | None, end: int | None) -> _Piece | None:
    """None if `end` proves not to be a boundary."""
    opening = b'{"%b":[%b,' % (table.encode(), CUT_MARK) if table else b""
    body = text.read(start, end - start) if end else _rest(text, start)
    try:
        return _Piece(start, table, end, _decode(b"".join([opening, body, CUT_MARK + b"]}" if end else b""])))
    except msgspec.ValidationError as error:
        cause = re.sub(r"\[\d+\]", "[…]", str(error))  # the index counts from the piece's start
        raise InputError(f"{text.path}: not COCO annotations: {cause}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "utf-8" in str(error).lower():
            raise not_utf8(text.path) from None
        place = re.search(r"(.*) \(byte (\d+)\)", str(error))
        position = start + int(place[2]) - len(opening) if place else None
        if end and (position is None or position >= end):
            return None
        if place is None:
            raise InputError(f"{text.path}: the JSON is cut short; download or export it again") from None
        raise InputError(f"{text.path}: not valid JSON at byte {position:,} ({place[1]}); export it again") from None
    except RecursionError:
        raise InputError(f"{text.path}: the JSON is nested beyond the limit of about 900 levels") from None


def _rest(text: _Text, start: int) -> bytes:
    return b"".join(takewhile(bool, (text.read(mark, PIECE_BYTES) for mark in count(start, PIECE_BYTES))))


def _decode(piece: bytes) -> Tables:
    try:
        tables = decode_tables(piece)
    except msgspec.DecodeError:
        if (mended := without_nan(piece)) == piece:
            raise
        tables = decode_tables(mended)
    # The decoder keeps only the last of a repeated key. A second, slower look is needed only if a name recurs.
    if any(piece.count(b'"%b"' % table.encode()) > 1 for table in tables.begun):
        pairs = json.loads(piece.decode("latin-1"), object_pairs_hook=list, parse_int=len, strict=False)
        tables.begun = [key for key, _ in pairs if key in tables.begun]
    return tables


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
