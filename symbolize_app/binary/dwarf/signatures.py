"""Finds the functions of a Rust unit by their bytes, without stepping over the other entries.

LLVM writes no sibling pointers, so a walk must visit every entry. But in DWARF 4, rustc's
default, it opens each function in one way: the abbreviation's code, the address, the size, and
a frame base that is one register. And as each function has a section of its own, the unit's
ranges repeat that address and size. What matches both is the function; the rest are walked to.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uleb
from symbolize_app.binary.dwarf.ranges import unit_ranges
from symbolize_app.binary.dwarf.units import Unit

_EXTENT = struct.Struct("<QI")
# A one-byte expression (rbp or rsp; x29 or sp), after an extent that is not huge. One pattern
# each, because the search is fastest when it starts from a single rare byte.
_FRAME_BASES = [
    re.compile(rb"\x%x(?<=(.....\0\0\0...\0)\x01.)" % register, re.DOTALL)
    for register in (0x56, 0x57, 0x6D, 0x6F)
]


def spot_functions(unit: Unit, addresses: list[int]) -> Iterator[tuple[int, list[int]]]:
    """The position of each function found, with those of the sorted addresses that it holds."""
    if unit.header.encoding.version != 4 or unit.root_number(dw.AT_LANGUAGE) != dw.LANG_RUST:
        return
    if unit.skeleton:  # a split unit has indexes in place of addresses
        return
    wanted = {}
    for start, end in unit_ranges(unit):
        inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
        if inside and start >= unit.sections.code_start and end - start < 1 << 32:
            wanted[_EXTENT.pack(start, end - start)] = inside
    searches = (pattern.finditer(unit.data, unit.first_child) for pattern in _FRAME_BASES)
    for match in chain.from_iterable(searches):
        if match[1] in wanted and (position := _function_before(unit, match.start(1))):
            yield position, wanted.pop(match[1])
        if not wanted:
            return


def _function_before(unit: Unit, values_start: int) -> int | None:
    """The position of the code, of one byte or two, if only one reading makes it a function."""
    readings = []
    for position in (values_start - 1, values_start - 2):
        code, end = read_uleb(unit.data, position)
        if end == values_start:
            with suppress(BadDwarf):  # no such code
                entry = unit.abbreviations[code]
                if entry.is_function and entry.offsets.get(dw.AT_LOW_PC) == 0:
                    readings.append(position)
    return readings[0] if len(readings) == 1 else None
