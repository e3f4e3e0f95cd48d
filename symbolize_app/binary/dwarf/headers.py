"""Unit headers: where each unit of .debug_info lies, even past a damaged one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import ADDRESS_SIZE, BadDwarf, read_length, read_uint
from symbolize_app.binary.dwarf.forms import UnitEncoding
from symbolize_app.binary.dwarf.sections import SectionReader
from symbolize_app.util.limits import MIB

_LONGEST_HEADER = 40
_SEARCH_BYTES = MIB
_LARGEST_LIKELY_UNIT = 64 * MIB
# A 32-bit header of DWARF 2 to 4, or of DWARF 5, found by its address size: a search for one
# literal byte is fast.
_HEADER_SO_FAR = re.compile(
    rb"\x08(?<=(....)[\x02-\x04]\0.....)|\x08(?<=(....)\x05\0[\x01-\x04].)", re.DOTALL
)


class UnitHeader(NamedTuple):
    offset: int  # in .debug_info
    size: int  # of the whole unit
    encoding: UnitEncoding
    abbreviations: int  # the table's offset in .debug_abbrev
    root: int  # the position of the first entry in the unit

    @property
    def end(self) -> int:
        return self.offset + self.size


def read_headers(info: SectionReader) -> Iterator[UnitHeader | None]:
    """In order, with None for each stretch that is no unit. Raises if `info` does not inflate.

    Read a unit before asking for the next, as a compressed section is slow to go back in.
    """
    offset = search_from = 0
    while offset < info.size:
        header = header_at(info, offset)
        if header:
            yield header
            offset, search_from = header.end, header.offset + 1
        else:
            yield None
            # The fault may be the length of the unit before, so the search starts within that.
            offset = search_from = _find_header(info, search_from)


def header_at(info: SectionReader, offset: int) -> UnitHeader | None:
    """None if no unit starts there."""
    data = info.read(offset, _LONGEST_HEADER)
    try:
        size, offset_size, position = read_length(data)
        version, position = read_uint(data, position, 2)
        if version >= 5:
            kind, address_size = data[position], data[position + 1]
            abbreviations, position = read_uint(data, position + 2, offset_size)
        else:
            abbreviations, position = read_uint(data, position, offset_size)
            kind, address_size = dw.UT_COMPILE, data[position]
            position += 1
    except (BadDwarf, IndexError):
        return None
    if kind in (dw.UT_SKELETON, dw.UT_SPLIT_COMPILE):
        position += 8  # the ID of the .dwo file
    elif kind in (dw.UT_TYPE, dw.UT_SPLIT_TYPE):
        position += 8 + offset_size  # the type's signature and place
    if (
        2 <= version <= 5
        and address_size == ADDRESS_SIZE
        and position <= size <= info.size - offset
    ):
        return UnitHeader(offset, size, UnitEncoding(version, offset_size), abbreviations, position)
    return None


def _find_header(info: SectionReader, start: int) -> int:
    """The next header whose length leads to another or to the end; else the section's end."""
    for offset in range(start, min(info.size, start + _LARGEST_LIKELY_UNIT), _SEARCH_BYTES):
        for match in _HEADER_SO_FAR.finditer(info.read(offset, _SEARCH_BYTES + _LONGEST_HEADER)):
            header = header_at(info, offset + max(match.start(1), match.start(2)))
            if not header or header.size > _LARGEST_LIKELY_UNIT:
                continue
            if header.end == info.size or header_at(info, header.end):
                return header.offset
    return info.size
