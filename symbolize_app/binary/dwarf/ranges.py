"""Reads the addresses that an entry covers, and .debug_aranges, which lists those of units.

An entry has a low and a high address, or a range list. .debug_aranges may be absent or incomplete.
"""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, read_uint, read_uleb
from symbolize_app.binary.dwarf.forms import CONSTANTS, AttributeValues
from symbolize_app.binary.dwarf.units import DwarfFile, Unit, number
from symbolize_app.util.ordering import grouped

AddressRange = tuple[int, int]  # the start, and the first address past it

_PAIR = struct.Struct("<QQ")
_ALL_ONES = (1 << 64) - 1
_TOMBSTONES = (_ALL_ONES, _ALL_ONES - 1)
_BLOCK_BYTES = 256
_LONGEST_ENTRY = 41
_WITH_INDEXES = ("DW_RLE_base_addressx", "DW_RLE_startx_endx", "DW_RLE_startx_length")


def covered(ranges: Iterable[AddressRange], addresses: Sequence[int], code_start: int) -> list[int]:
    """Returns the `addresses` that lie in the ranges. They must be sorted and not empty.

    Ranges that start below `code_start` are ignored: a linker leaves those of discarded code at 0
    or 1, from where a long one would reach into real code. A tombstone near 2^64 reaches nothing.
    """
    found: list[int] = []
    lowest, highest = addresses[0], addresses[-1]
    for start, end in ranges:
        if end > lowest and code_start <= start <= highest:
            found += addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
    return sorted(set(found)) if len(found) > 1 else found


def held_by(
    unit: Unit, entry: Abbreviation, values: AttributeValues, addresses: list[int]
) -> list[int]:
    """Returns the `addresses` that a DWARF entry covers. They must be sorted and not empty."""
    if entry.extent is None:
        return covered(entry_ranges(unit, entry, values), addresses, unit.code_start)
    start = values[entry.extent[0]]
    end = start + values[entry.extent[1]]
    if end <= addresses[0] or not unit.code_start <= start <= addresses[-1]:
        return []
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]


def unit_ranges(unit: Unit) -> list[AddressRange]:
    unit = unit.skeleton or unit
    return list(entry_ranges(unit, unit.root, unit.root_values))


def entry_ranges(
    unit: Unit, entry: Abbreviation, values: AttributeValues
) -> Iterable[AddressRange]:
    slots = entry.slots
    if "DW_AT_high_pc" in slots and "DW_AT_low_pc" in slots:
        start = unit.address(entry, values, "DW_AT_low_pc")
        at, form = slots["DW_AT_high_pc"]
        if form in CONSTANTS:
            return ((start, start + values[at]),)
        return ((start, unit.address(entry, values, "DW_AT_high_pc")),)
    if "DW_AT_ranges" not in slots:
        return ()
    at, form = slots["DW_AT_ranges"]
    if form == "DW_FORM_rnglistx":
        base, size = unit.table_base("DW_AT_rnglists_base"), unit.header.encoding.offset_size
        return _range_list(unit, base + unit.file.rnglists.number(base + values[at] * size, size))
    read = _range_list if unit.header.encoding.version >= 5 else _address_pairs
    return read(unit, unit.ranges_base + (number(entry, values, "DW_AT_ranges") or 0))


def _address_pairs(unit: Unit, offset: int) -> Iterator[AddressRange]:
    """Reads a list in .debug_ranges, of DWARF 2 to 4."""
    section = (unit.skeleton or unit).file.ranges
    base: int | None = unit.base_address
    while True:
        for start, end in _PAIR.iter_unpack(section.read(offset, _BLOCK_BYTES)):
            if start == _ALL_ONES:
                base = _live(unit, end) if end else 0  # LLVM sets 0 before absolute pairs
            elif not (start or end):
                return
            elif base is not None:
                yield base + start, base + end
        offset += _BLOCK_BYTES


def _range_list(unit: Unit, offset: int) -> Iterator[AddressRange]:
    """Reads a list in .debug_rnglists, of DWARF 5."""
    base: int | None = unit.base_address
    data, position = unit.file.rnglists.read(offset, _BLOCK_BYTES), 0
    while (kind := dw.RANGE_LIST_ENTRIES[data[position]]) != "DW_RLE_end_of_list":
        if kind == "DW_RLE_offset_pair":
            start, position = read_uleb(data, position + 1)
            end, position = read_uleb(data, position)
            if base is not None:  # Go 1.26 reaches below the base by wrapping around
                yield base + start & _ALL_ONES, base + end & _ALL_ONES
        elif kind in ("DW_RLE_base_address", "DW_RLE_base_addressx"):
            start, position = _read_address(unit, data, position + 1, kind)
            base = _live(unit, start)
        elif kind in ("DW_RLE_start_length", "DW_RLE_startx_length"):
            start, position = _read_address(unit, data, position + 1, kind)
            size, position = read_uleb(data, position)
            yield start, start + size
        elif kind in ("DW_RLE_start_end", "DW_RLE_startx_endx"):
            start, position = _read_address(unit, data, position + 1, kind)
            end, position = _read_address(unit, data, position, kind)
            yield start, end
        else:
            raise BadDwarf(f"range list entry {kind} is unknown")
        if position > _BLOCK_BYTES - _LONGEST_ENTRY:
            offset += position
            data, position = unit.file.rnglists.read(offset, _BLOCK_BYTES), 0


def _read_address(unit: Unit, data: bytes, position: int, kind: str) -> tuple[int, int]:
    if kind not in _WITH_INDEXES:
        return read_uint(data, position, dw.ADDRESS_SIZE)
    index, position = read_uleb(data, position)
    return unit.indexed_address(index), position


def _live(unit: Unit, base: int) -> int | None:
    return None if base < unit.code_start or base in _TOMBSTONES else base


def listed_addresses(file: DwarfFile, addresses: Sequence[int]) -> dict[int, list[int]]:
    """Groups the addresses by the offset of the unit that .debug_aranges gives them.

    GNU ld lists a function in every unit that had a copy of it; as in LLVM, the first gets it.
    """
    owners: dict[int, int] = {}
    for unit_offset, ranges in listed_ranges(file) if addresses else ():
        for address in covered(ranges, addresses, file.code_start):
            owners[address] = min(unit_offset, owners.get(address, unit_offset))
    return grouped(sorted(owners), owners.__getitem__)


def listed_ranges(file: DwarfFile) -> Iterator[tuple[int, Iterator[AddressRange]]]:
    """Yields each unit's offset with its ranges from .debug_aranges, up to the first damage."""
    with suppress(*DAMAGE):
        for data, offset_size, position in file.aranges.tables():
            unit_offset, position = read_uint(data, position + 2, offset_size)  # past the version
            if data[position] == dw.ADDRESS_SIZE:
                position += 2  # the sizes of an address and of a segment
                pairs = _PAIR.iter_unpack(data[position + -position % _PAIR.size :])
                yield unit_offset, ((start, start + length) for start, length in pairs)
