""".debug_aranges: an index from addresses to units, which may be absent or leave some out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from symbolize_app.binary.dwarf.encoding import (
    ADDRESS_SIZE,
    DAMAGE,
    LONGEST_LENGTH,
    read_length,
    read_uint,
)
from symbolize_app.binary.dwarf.ranges import PAIR, AddressRange, covered
from symbolize_app.binary.dwarf.sections import DwarfSections, SectionReader


def listed_addresses(sections: DwarfSections, addresses: Sequence[int]) -> dict[int, list[int]]:
    """The addresses in each unit, by the unit's offset.

    GNU ld lists a function in every unit that had a copy of it; as in LLVM, the first gets it.
    Damage only shortens the index.
    """
    owners: dict[int, int] = {}
    with suppress(*DAMAGE):
        for unit_offset, ranges in listed_ranges(sections.aranges):
            for address in covered(ranges, addresses, sections.code_start):
                owners[address] = min(unit_offset, owners.get(address, unit_offset))
    listed: dict[int, list[int]] = {}
    for address in sorted(owners):
        listed.setdefault(owners[address], []).append(address)
    return listed


def listed_ranges(aranges: SectionReader) -> Iterator[tuple[int, Iterator[AddressRange]]]:
    """Each unit's offset, with its ranges."""
    offset = 0
    while offset < aranges.size:
        size, offset_size, position = read_length(aranges.read(offset, LONGEST_LENGTH))
        data = aranges.read(offset, size)
        unit_offset, position = read_uint(data, position + 2, offset_size)  # past the version
        if data[position] == ADDRESS_SIZE:
            position += 2  # the sizes of an address and of a segment
            pairs = PAIR.iter_unpack(data[position + -position % PAIR.size :])
            yield unit_offset, ((start, start + length) for start, length in pairs)
        offset += size
