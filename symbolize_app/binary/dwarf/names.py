"""Finds a function's name, which its entry often leaves to an abstract origin or a declaration."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.encoding import BadDwarf
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.units import RawString, SectionOffset, Unit

MOST_REFERENCES = 16  # real chains have up to three; a loop has no end
_FUNCTION_TAGS = (dw.TAG_SUBPROGRAM, dw.TAG_INLINED_SUBROUTINE)


RawName = tuple[Optional[RawString], Optional[SectionOffset]]
"""Holds the name found so far, and the entry that may have a better one: a linkage name."""

NAMELESS: RawName = None, None  # where there is no function, or its name was lost


def entry_name(
    unit: Unit, entry: Abbreviation, values: AttributeValues, plain: RawString | None = None
) -> RawName:
    """Returns an entry's name, and the entry that may have a better one.

    `plain` is the unmangled name from an entry that referred to this one.
    """
    slots = entry.slots
    if entry.tag not in _FUNCTION_TAGS:
        raise BadDwarf("a function refers to something that is no function")
    if dw.AT_LINKAGE_NAME in slots:
        return unit.text(entry, values, dw.AT_LINKAGE_NAME), None
    if dw.AT_MIPS_LINKAGE_NAME in slots:
        return unit.text(entry, values, dw.AT_MIPS_LINKAGE_NAME), None
    if plain is None and dw.AT_NAME in slots:
        plain = unit.text(entry, values, dw.AT_NAME)
    refers_by = dw.AT_SPECIFICATION if dw.AT_SPECIFICATION in slots else dw.AT_ABSTRACT_ORIGIN
    reference = unit.reference(entry, values, refers_by)
    if plain is None and reference is None:
        return b"", None  # no fault: gcc writes a few inlined calls with no origin
    return plain, reference


def follow(name: RawName, unit_holding: Callable[[SectionOffset], Unit | None]) -> RawName:
    """Follows references for as long as they lead to units at hand."""
    for _ in range(MOST_REFERENCES):
        text, place = name
        if place is None or not (unit := unit_holding(place)):
            return name
        entry, values, _ = unit.entry_at(place - unit.start)
        name = entry_name(unit, entry, values, text)
    raise BadDwarf("a function's references form a loop")
