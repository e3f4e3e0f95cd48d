"""Finds the addresses at which the DWARF of discarded code overlaps real code.

With --gc-sections a linker drops unused code and keeps its DWARF, at address 0. A long enough
piece reaches into real code, where llvm-symbolizer and addr2line then report it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.entries import ALL_TAGS, next_function
from symbolize_app.binary.dwarf.headers import read_headers
from symbolize_app.binary.dwarf.ranges import AddressRange, covered, entry_ranges
from symbolize_app.binary.dwarf.sections import DwarfSections, find_dwarf
from symbolize_app.binary.dwarf.units import Unit, UnitFile
from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.util.limits import MIB

_LARGEST_SECTION = 16 * MIB  # of one object file's code
_LARGEST_FUNCTION = MIB


def under_discarded_code(path: Path, addresses: Sequence[int]) -> Sequence[int]:
    """Those of the sorted addresses, as far as the file can be read. Raises `OSError`."""
    reach = 0
    if addresses and addresses[0] < _LARGEST_SECTION:
        in_reach_of_a_function = addresses[: bisect_left(addresses, _LARGEST_FUNCTION)]
        with suppress(BadElf, *DAMAGE), open_elf(path) as elf:
            file = UnitFile(DwarfSections(elf.stream, find_dwarf(elf)))
            for header in filter(None, read_headers(file.sections.info)):
                with suppress(*DAMAGE):
                    reach = max(reach, _reach(file.read(header), in_reach_of_a_function))
    return addresses[: bisect_left(addresses, reach)]


def _reach(unit: Unit, low_addresses: Sequence[int]) -> int:
    """The first address past all the unit's discarded code."""
    code_start = unit.sections.code_start
    ranges = list(entry_ranges(unit, unit.root, unit.root_values))
    # GNU ld and lld empty a discarded range of the unit, so only its functions have the size.
    # These mislead a symbolizer only about the addresses that it looks up in this unit.
    if low_addresses and covered(ranges, low_addresses, code_start):
        ranges += _function_ranges(unit)
    return max((end for start, end in ranges if start < code_start), default=0)


def _function_ranges(unit: Unit) -> Iterator[AddressRange]:
    position = unit.first_child
    while (start := next_function(unit, position, ALL_TAGS)) is not None:
        entry, values, position = unit.entry_at(start)
        yield from entry_ranges(unit, entry, values)
