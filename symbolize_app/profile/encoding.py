"""pprof's wire format, written directly: protobuf's Python API is five times too slow for it."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from symbolize_app.binary.frames import Function
from symbolize_app.profile.model import Profile
from symbolize_app.profile.table import Location
from symbolize_app.util.utf8 import encode

SAMPLE, LOCATION, _FUNCTION, STRING = b"\x12", b"\x22", b"\x2a", b"\x32"  # tags in Profile
_LINE, _IS_FOLDED = b"\x22", b"\x28\x01"  # in Location
_GZIP_HEADER, _LAST_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x03\0"


class Piece:
    """Whole records. It is deflated once, however many files hold it."""

    def __init__(self, data: bytes, level: int = 1) -> None:
        self.data, self._level = data, level

    @cached_property
    def deflated(self) -> bytes:
        """Blocks that end on a byte and refer to nothing before them, so that pieces join."""
        deflater = zlib.compressobj(self._level, wbits=-zlib.MAX_WBITS)
        return deflater.compress(self.data) + deflater.flush(zlib.Z_SYNC_FLUSH)


class PprofFile(NamedTuple):
    pieces: Sequence[Piece]

    def message(self) -> Profile:
        return Profile.FromString(b"".join(each.data for each in self.pieces))

    def gzipped(self) -> bytes:
        """Equal profiles give equal bytes. Other threads run meanwhile."""
        checksum = size = 0
        for piece in self.pieces:
            checksum, size = zlib.crc32(piece.data, checksum), size + len(piece.data)
        trailer = struct.pack("<II", checksum, size & 0xFFFFFFFF)
        return b"".join([_GZIP_HEADER, *(e.deflated for e in self.pieces), _LAST_BLOCK, trailer])


class FunctionTable:
    """The functions and strings of some locations, to follow a message's own."""

    def __init__(self, locations: Iterable[tuple[int, Location]], ids: Iterator[int]) -> None:
        """`locations` come with their indexes. `ids` are function IDs that are still free."""
        self._ids: dict[Function, bytes] = {}
        self._records: dict[int, Piece] = {}
        self.fields: dict[int, bytes] = {}  # what each location's record gains
        known = self._ids
        for index, location in locations:
            fields = _IS_FOLDED * location.is_folded
            for function, line, column in location.lines:
                key = known.get(function) or known.setdefault(function, b"\x08" + varint(next(ids)))
                fields += record(_LINE, key + _line_fields(line, column))
            self.fields[index] = fields
        self._texts = list(dict.fromkeys(text for each in known for text in each[:3] if text))

    @cached_property
    def strings(self) -> Piece:
        return Piece(b"".join([record(STRING, encode(text)) for text in self._texts]), level=3)

    def functions(self, first_string: int) -> Piece:
        """For a message that has that many strings of its own."""
        if first_string not in self._records:
            index = {text: varint(number) for number, text in enumerate(self._texts, first_string)}
            index[""] = b"\0"
            records = [
                record(
                    _FUNCTION,
                    b"%b\x10%b\x18%b\x20%b%b"
                    % (key, index[name], index[system_name], index[file], field(b"\x28", start)),
                )
                for (name, system_name, file, start), key in self._ids.items()
            ]
            self._records = {first_string: Piece(b"".join(records))}
        return self._records[first_string]


def record(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return b"%b%c%b" % (tag, size, content) if size < 0x80 else tag + varint(size) + content


def field(tag: bytes, number: int) -> bytes:
    return tag + varint(number) if number else b""


def varint(value: int) -> bytes:
    """A negative number takes ten bytes, as protobuf's int64 does."""
    if 0 <= value < 0x4000:
        return b"%c" % value if value < 0x80 else b"%c%c" % (value & 0x7F | 0x80, value >> 7)
    value %= 1 << 64
    return b"%c%c" % (value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80) + varint(value >> 14)


@lru_cache(maxsize=1 << 14)
def _line_fields(line: int, column: int) -> bytes:
    return field(b"\x10", line) + field(b"\x18", column)
