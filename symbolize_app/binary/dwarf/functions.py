"""Finds the function that holds an address, and the calls that were inlined into it there.

Walking over every entry is slow, so functions are first looked for by their bytes.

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
from collections.abc import Callable, Iterator
from itertools import chain, filterfalse
from typing import Generic, Optional, TypeVar

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.discarded import discarded_end, live_functions
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uleb
from symbolize_app.binary.dwarf.entries import next_call, next_function, sibling, skip_children
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.ranges import held_by, unit_ranges
from symbolize_app.binary.dwarf.units import Unit

_GCC_FRAME_BASE = b"\x01\x9c"  # an expression of one byte, DW_OP_call_frame_cfa
_GCC_SIZE_AND_BASE = re.compile(rb"\x9c(?<=(....\0\0\0\0)\x01.)", re.DOTALL)
_LONGEST_OPENING = 40  # of a function's entry, up to its size
_EXTENT = struct.Struct("<QI")
# A one-byte expression (rbp or rsp; x29 or sp), after an extent that is not huge. One pattern
# each, because the search is fastest when it starts from a single rare byte.
_FRAME_BASES = [
    re.compile(rb"\x%x(?<=(.....\0\0\0...\0)\x01.)" % register, re.DOTALL)
    for register in (0x56, 0x57, 0x6D, 0x6F)
]
_Scope = TypeVar("_Scope")
_Describe = Callable[[Abbreviation, AttributeValues, Optional[_Scope]], _Scope]


class ScopeSearch(Generic[_Scope]):
    """Searches one unit for scopes, which are functions and inlined calls.

    `describe` makes the result for a scope from its entry and from the result for its caller.
    """

    def __init__(self, unit: Unit, describe: _Describe[_Scope]) -> None:
        self.unit, self.describe = unit, describe
        self._found: dict[int, _Scope] = {}

    def find(self, addresses: list[int]) -> dict[int, _Scope]:
        """Maps each sorted address in a function to `describe`'s result for its innermost scope."""
        unit, located = self.unit, []
        if (unit.skeleton or unit).file.is_gold:
            overlapped = bisect_left(addresses, discarded_end(unit, unit_ranges(unit)))
            located = list(live_functions(unit, addresses[:overlapped])) if overlapped else []
            addresses = addresses[overlapped:]
        for position, inside in chain(located, _spot_rust_functions(unit, addresses)):
            self._enter(*unit.entry_at(position), inside, None)
        if addresses := self._left(addresses):
            self._walk_unit(addresses)
        return self._found

    def _left(self, addresses: list[int]) -> list[int]:
        return list(filterfalse(self._found.__contains__, addresses))

    def _walk_unit(self, addresses: list[int]) -> None:
        """Finds the addresses' functions, assuming gcc's layout first and retrying if not gcc's."""
        first, end = self.unit.first_child, len(self.unit.data)
        # gcc writes most functions after all the types, so the walk starts there and wraps around.
        start = _first_gcc_function(self.unit) or first
        is_gcc = self._walk(start, end, addresses, _GCC_FRAME_BASE)
        is_gcc |= self._walk(first, start, self._left(addresses), _GCC_FRAME_BASE)
        if not is_gcc and self.unit.abbreviations.has_siblings:
            self._walk(first, end, self._left(addresses), b"")

    def _walk(self, position: int, end: int, addresses: list[int], marked_by: bytes) -> bool:
        """Searches functions up to `end`. Tells if any DW_AT_frame_base equaled `marked_by`."""
        unit, data, met_mark = self.unit, self.unit.data, False
        left = len(addresses)  # counted, since taking each function's out of the list is quadratic
        while left and position < end and (start := next_function(unit, position, marked_by)):
            if start >= end:
                break
            entry, values, position = unit.entry_at(start)
            if not met_mark and (frame_base := entry.slots.get("DW_AT_frame_base")):
                is_one_byte = values[frame_base.position] == 1
                met_mark = is_one_byte and data.find(marked_by, start, position) >= 0
            inside = held_by(unit, entry, values, addresses)
            if inside and (inside := self._left(inside)):
                left -= len(inside)
                self._enter(entry, values, position, inside, None)
            if entry.sibling is not None:
                target = sibling(entry, values, position)
                if data.find(marked_by, position, target) < 0:
                    position = target
        return met_mark

    def _enter(
        self,
        own_entry: Abbreviation,
        own_values: AttributeValues,
        position: int,
        addresses: list[int],
        caller: _Scope | None,
    ) -> tuple[int, int]:
        """Records the innermost scope of each address: this entry, or a call inlined into it.

        Stops once every address is placed, and returns the offset and the tree depth reached.
        """
        unit, scope = self.unit, self.describe(own_entry, own_values, caller)
        depth, left = own_entry.has_children, len(addresses)
        while depth and left:
            entry, position, depth = next_call(unit, position, depth)
            if entry is None:
                break
            values, end = entry.read(unit.data, position)
            position, open_lists = end, entry.has_children
            inside = held_by(unit, entry, values, addresses)
            if inside and (inside := self._left(inside)):
                left -= len(inside)
                position, open_lists = self._enter(entry, values, end, inside, scope)
            if entry.sibling is not None:
                position = sibling(entry, values, end)
            elif not left:
                depth += open_lists
            elif open_lists:
                position = skip_children(unit, position, open_lists)
        for address in addresses:
            self._found.setdefault(address, scope)
        return position, depth


def _spot_rust_functions(unit: Unit, addresses: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Finds Rust functions by byte pattern. Yields each one's entry offset and its addresses."""
    if unit.header.encoding.version != 4:
        return
    if dw.LANGUAGES[unit.root_number("DW_AT_language") or 0] != "DW_LANG_Rust":
        return
    if unit.skeleton:  # a split unit has indexes in place of addresses
        return
    ranges = sorted(unit_ranges(unit))
    wanted = {}
    for index in {bisect_left(ranges, (address + 1,)) - 1 for address in addresses} - {-1}:
        start, end = ranges[index]
        inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
        if inside and start >= unit.code_start and end - start < 1 << 32:
            wanted[_EXTENT.pack(start, end - start)] = inside
    searches = (pattern.finditer(unit.data, unit.first_child) for pattern in _FRAME_BASES)
    for match in chain.from_iterable(searches):
        position = match[1] in wanted and _function_with(unit, "DW_AT_low_pc", match.start(1), 2)
        if position:
            yield position, wanted.pop(match[1])
        if not wanted:
            return


def _first_gcc_function(unit: Unit) -> int | None:
    """Returns the entry offset of a gcc unit's first contiguous function, or None if not found."""
    match = _GCC_SIZE_AND_BASE.search(unit.data, unit.first_child)
    position = match and _function_with(unit, "DW_AT_high_pc", match.start(1), _LONGEST_OPENING)
    if position is None:
        return None
    entry, values, _ = unit.entry_at(position)
    if entry.extent is None:
        return None
    start, size = (values[slot] for slot in entry.extent)
    is_real = not start or any(a <= start <= b - size for a, b in unit_ranges(unit))
    return position if size and is_real else None


def _function_with(unit: Unit, attribute: str, value_at: int, reach: int) -> int | None:
    """Returns the position of the function whose attribute is at `value_at`, if only one fits.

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
