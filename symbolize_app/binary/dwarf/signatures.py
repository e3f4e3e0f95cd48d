"""Finds functions by their bytes, without stepping over the entries before them.

LLVM writes no sibling pointers, so a walk must visit every entry. But in DWARF 4, rustc's
default, it opens each function in one way: the abbreviation's code, the address, the size, and
a frame base that is one register. And as each function has a section of its own, the unit's
ranges repeat that address and size. What matches both is the function; the rest are walked to.

gcc gives every function the same frame base, so those two bytes show where a walk can start and
which subtrees it can skip.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uleb
from symbolize_app.binary.dwarf.ranges import unit_ranges
from symbolize_app.binary.dwarf.units import Unit

GCC_FRAME_BASE = b"\x01\x9c"  # an expression of one byte, DW_OP_call_frame_cfa

_GCC_SIZE_AND_BASE = re.compile(rb"\x9c(?<=(....\0\0\0\0)\x01.)", re.DOTALL)
_LONGEST_OPENING = 40  # of a function's entry, up to its size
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
    ranges = sorted(unit_ranges(unit))
    wanted = {}
    for index in {bisect_left(ranges, (address + 1,)) - 1 for address in addresses} - {-1}:
        start, end = ranges[index]
        inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
        if inside and start >= unit.sections.code_start and end - start < 1 << 32:
            wanted[_EXTENT.pack(start, end - start)] = inside
    searches = (pattern.finditer(unit.data, unit.first_child) for pattern in _FRAME_BASES)
    for match in chain.from_iterable(searches):
        if match[1] in wanted and (
            position := _function_with(unit, dw.AT_LOW_PC, match.start(1), 2)
        ):
            yield position, wanted.pop(match[1])
        if not wanted:
            return


def first_gcc_function(unit: Unit) -> int | None:
    """The position of the first function that is in one piece, if gcc wrote the unit."""
    match = _GCC_SIZE_AND_BASE.search(unit.data, unit.first_child)
    position = match and _function_with(unit, dw.AT_HIGH_PC, match.start(1), _LONGEST_OPENING)
    if position is None:
        return None
    entry, values, _ = unit.entry_at(position)
    if entry.extent is None:
        return None
    start, size = (values[each] for each in entry.extent)
    is_real = not start or any(a <= start <= b - size for a, b in unit_ranges(unit))
    return position if size and is_real else None


def _function_with(unit: Unit, attribute: int, value_at: int, reach: int) -> int | None:
    """The position of the function whose attribute lies at `value_at`, if only one reading fits.

    Its entry starts at most `reach` bytes before that.
    """
    readings = []
    for position in range(max(value_at - reach, unit.first_child), value_at):
        try:
            code, values_start = read_uleb(unit.data, position)
            entry = unit.abbreviations[code] if values_start <= value_at else None
        except BadDwarf:  # no such code
            continue
        if entry and entry.is_function and entry.offsets.get(attribute) == value_at - values_start:
            readings.append(position)
    return readings[0] if len(readings) == 1 else None
