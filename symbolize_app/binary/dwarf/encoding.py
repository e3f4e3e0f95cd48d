"""Reads DWARF's numbers. Each reader returns a value and the position past it."""

from __future__ import annotations

import struct

from symbolize_app.binary.compression import BadSection, SectionOverLimit
from symbolize_app.util.problems import SymbolizeError

LEB_PATTERN = rb"[\x80-\xff]{0,9}[\x00-\x7f]"

_LONGEST_LEB_BITS = 140  # gcc writes 128-bit constants
_IS_64_BIT = b"\xff\xff\xff\xff"


class BadDwarf(SymbolizeError):
    """The data contradicts the format."""


# The hot loops check no bounds, so data that ends early shows as one of Python's own errors.
_PYTHONS_ERRORS = (IndexError, StopIteration, struct.error, OverflowError, RecursionError)
DAMAGE = (BadDwarf, BadSection, *_PYTHONS_ERRORS)


class DwarfFaults:
    """Records why some addresses got fewer frames than the compiler described."""

    damaged = False
    over_limit: SectionOverLimit | None = None
    split = 0  # how many addresses lie in skeleton units that no package completes
    lost_name = False  # a function's name is in a file that is damaged or not at hand

    def note(self, error: BaseException) -> None:
        """Records that reading failed, because a section is too large or else because of damage."""
        if isinstance(error, SectionOverLimit):
            self.over_limit = error
        else:
            self.damaged = True

    def add(self, other: DwarfFaults) -> None:
        self.damaged |= other.damaged
        self.over_limit = self.over_limit or other.over_limit
        self.split += other.split


def read_uleb(data: bytes, position: int) -> tuple[int, int]:
    value = data[position]
    if value < 0x80:
        return value, position + 1
    byte = data[position + 1]
    if byte < 0x80:
        return value & 0x7F | byte << 7, position + 2
    value &= 0x7F
    for shift in range(7, _LONGEST_LEB_BITS, 7):
        position += 1
        byte = data[position]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position + 1
    raise BadDwarf("a number does not end")


def read_sleb(data: bytes, position: int) -> tuple[int, int]:
    value, end = read_uleb(data, position)
    return value - (1 << 7 * (end - position)) if data[end - 1] & 0x40 else value, end


def read_uint(data: bytes, position: int, size: int) -> tuple[int, int]:
    end = position + size
    if end > len(data):
        raise BadDwarf("a number is cut short")
    return int.from_bytes(data[position:end], "little"), end


def read_string(data: bytes, position: int) -> tuple[bytes, int]:
    end = data.find(0, position) if position < len(data) else -1
    if end < 0:
        raise BadDwarf("a string does not end")
    return data[position:end], end + 1


def read_length(data: bytes) -> tuple[int, int, int]:
    """Parses DWARF's initial length into the total size, the offset size and the field's size."""
    offset_size, start = (8, 4) if data.startswith(_IS_64_BIT) else (4, 0)
    length, position = read_uint(data, start, offset_size)
    return position + length, offset_size, position
