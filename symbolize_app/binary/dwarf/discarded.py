"""Finds where the DWARF of discarded code overlaps real code.

With --gc-sections a linker drops unused code and keeps its DWARF, at address 0. A long enough
piece reaches into real code, where llvm-symbolizer and addr2line then report it.
Most linkers put every address of that code at 0. gold puts only its section there, and so leaves
the functions within it at addresses that look real.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.entries import all_functions
from symbolize_app.binary.dwarf.ranges import AddressRange, covered, entry_ranges, unit_ranges
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import DwarfFile, Unit, UnitHeader
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.util.limits import MIB

_LARGEST_SECTION = 16 * MIB  # of one object file's code
_LARGEST_FUNCTION = MIB
_LARGEST_FIRST_ENTRY = MIB // 4


def under_discarded_code(elf: ElfFile, addresses: Sequence[ElfAddress]) -> Sequence[ElfAddress]:
    """Returns the sorted addresses that discarded code's DWARF also claims. Raises `BadElf`."""
    end = 0
    if addresses and addresses[0] < _LARGEST_SECTION:
        low_addresses = addresses[: bisect_left(addresses, _LARGEST_FUNCTION)]
        with suppress(*DAMAGE):
            file = DwarfFile(elf.stream, find_dwarf(elf))
            for header in file.headers():
                with suppress(*DAMAGE):
                    end = max(end, _end_in_unit(file, header, low_addresses))
    return addresses[: bisect_left(addresses, end)]


def discarded_end(unit: Unit, ranges: Iterable[AddressRange]) -> int:
    """Returns the highest end among the ranges of discarded code, which start below real code."""
    return max((end for start, end in ranges if start < unit.code_start), default=0)


def live_functions(unit: Unit, addresses: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yields the entry offset of the function that the linker kept at each address, if it is clear.

    A kept function lies within one of the unit's ranges of kept code. If several do, the one that
    shares the most endpoints with that range wins.
    """
    live = [extent for extent in unit_ranges(unit) if extent[0] >= unit.code_start]
    candidates: dict[int, dict[AddressRange, tuple[int, int]]] = {}
    for position, (start, end) in _function_ranges(unit):
        for address in covered([(start, end)], addresses, unit.code_start):
            for low, high in live:
                if low <= start and end <= high:
                    fit = (low == start) + (end == high), position
                    candidates.setdefault(address, {}).setdefault((start, end), fit)
    for address, fits in candidates.items():
        best, *others = sorted(fits.values(), reverse=True)
        if not others or others[0][0] < best[0]:
            yield best[1], [address]


def _end_in_unit(file: DwarfFile, header: UnitHeader, low_addresses: Sequence[int]) -> int:
    """Returns where a unit's discarded code ends. Usually its first entry is all that is read."""
    start = file.info.read(header.offset, min(header.size, _LARGEST_FIRST_ENTRY))
    unit = Unit(file, header, start)
    ranges = unit_ranges(unit)
    # GNU ld and lld empty a discarded range of the unit, so only its functions have the size.
    # These mislead a symbolizer only about the addresses that it looks up in this unit.
    if low_addresses and covered(ranges, low_addresses, unit.code_start):
        ranges += [extent for _, extent in _function_ranges(file.read(header))]
    return discarded_end(unit, ranges)


def _function_ranges(unit: Unit) -> Iterator[tuple[int, AddressRange]]:
    for position, entry, values, _ in all_functions(unit):
        for extent in entry_ranges(unit, entry, values):
            yield position, extent
