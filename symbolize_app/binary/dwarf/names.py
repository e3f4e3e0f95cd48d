"""Finds a function's name, which its entry often leaves to an abstract origin or a declaration."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Optional

from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.units import DwarfFile, RawString, SectionOffset, Unit
from symbolize_app.util.ordering import grouped

_MOST_REFERENCES = 16  # real chains have up to three; a loop has no end
_FUNCTION_TAGS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine")

RawName = tuple[Optional[RawString], Optional[SectionOffset]]
"""Holds the name found so far, and the entry that may have a better one: a linkage name."""

NAMELESS: RawName = None, None  # where there is no function, or its name was lost


def entry_name(
    unit: Unit, entry: Abbreviation, values: AttributeValues, plain: RawString | None = None
) -> RawName:
    """Returns a function entry's name, and the offset of an entry that may have its linkage name.

    `plain` is the unmangled name from an entry that referred to this one.
    """
    slots = entry.slots
    if entry.tag not in _FUNCTION_TAGS:
        raise BadDwarf("a function refers to something that is no function")
    if "DW_AT_linkage_name" in slots:
        return unit.text(entry, values, "DW_AT_linkage_name"), None
    if "DW_AT_MIPS_linkage_name" in slots:
        return unit.text(entry, values, "DW_AT_MIPS_linkage_name"), None
    if plain is None and "DW_AT_name" in slots:
        plain = unit.text(entry, values, "DW_AT_name")
    refers_by = "DW_AT_specification" if "DW_AT_specification" in slots else "DW_AT_abstract_origin"
    reference = unit.reference(entry, values, refers_by)
    if plain is None and reference is None:
        return b"", None  # no fault: gcc writes a few inlined calls with no origin
    return plain, reference


def follow(name: RawName, unit_holding: Callable[[SectionOffset], Unit | None]) -> RawName:
    """Follows a name's DWARF references to its linkage name, while `unit_holding` has the unit."""
    for _ in range(_MOST_REFERENCES):
        text, place = name
        if place is None or not (unit := unit_holding(place)):
            return name
        entry, values, _ = unit.entry_at(place - unit.start)
        name = entry_name(unit, entry, values, text)
    raise BadDwarf("a function's references form a loop")


def finish_names(
    names: set[RawName], open_files: Callable[[], Iterable[DwarfFile]]
) -> dict[RawName, RawString | None]:
    """Maps each name to its string or .debug_str offset, across units, or to None if it is lost."""
    strings = {name: name[0] for name in names}
    reached = {name: name for name in names if name[1] is not None}
    for _ in range(_MOST_REFERENCES):
        waiting = {name for name in reached.values() if name[1] is not None}
        if not waiting:
            break
        further = dict.fromkeys(waiting, NAMELESS)
        for file in open_files():
            further.update(_follow_all(file, waiting))
        reached = {name: further.get(last, last) for name, last in reached.items()}
    return strings | {name: raw if rest is None else None for name, (raw, rest) in reached.items()}


def _follow_all(file: DwarfFile, names: set[RawName]) -> dict[RawName, RawName]:
    """Maps each name to what its references into this file lead to, in one pass over the units."""
    by_offset = grouped(names, lambda name: (name[1] or 0) - file.origin)
    offsets = sorted(offset for offset in by_offset if 0 <= offset < file.info.size)
    further = {}
    for header in file.headers() if offsets else ():
        inside = offsets[bisect_left(offsets, header.offset) : bisect_left(offsets, header.end)]
        if waiting := [name for offset in inside for name in by_offset[offset]]:
            with suppress(*DAMAGE):
                unit = file.read(header)
                further.update({name: follow(name, unit.holding) for name in waiting})
        if header.end > offsets[-1]:
            break
    return further
