"""A function's name, which its entry often leaves to an abstract origin or a declaration."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from symbolize_app.elf.dwarf import constants as dw
from symbolize_app.elf.dwarf.abbreviations import Abbreviation
from symbolize_app.elf.dwarf.encoding import BadDwarf
from symbolize_app.elf.dwarf.forms import Values
from symbolize_app.elf.dwarf.units import Place, Text, Unit

MOST_REFERENCES = 16  # real chains have up to three; a loop has no end
_FUNCTION_TAGS = (dw.TAG_SUBPROGRAM, dw.TAG_INLINED_SUBROUTINE)


class Name(NamedTuple):
    """The linkage name if there is one, else the first plain name."""

    text: Text | None
    rest: Place | None = None  # an entry in a unit that was not at hand, which may improve `text`


def entry_name(unit: Unit, entry: Abbreviation, values: Values) -> Name:
    """What one entry says, with no reference followed."""
    if entry.tag not in _FUNCTION_TAGS:
        raise BadDwarf("a function refers to something that is no function")
    for attribute in (dw.AT_LINKAGE_NAME, dw.AT_MIPS_LINKAGE_NAME):
        if attribute in entry.slots:
            return Name(unit.text(entry, values, attribute))
    refers_by = dw.AT_SPECIFICATION if dw.AT_SPECIFICATION in entry.slots else dw.AT_ABSTRACT_ORIGIN
    return Name(unit.text(entry, values, dw.AT_NAME), unit.reference(entry, values, refers_by))


def follow(name: Name, unit_holding: Callable[[Place], Unit | None]) -> Name:
    """Follows references for as long as they lead to units at hand."""
    for _ in range(MOST_REFERENCES):
        unit = name.rest and unit_holding(name.rest)
        if not (name.rest and unit):
            return name
        entry, values, _ = unit.entry_at(name.rest.offset - unit.header.offset)
        further = entry_name(unit, entry, values)
        has_linkage_name = (
            dw.AT_LINKAGE_NAME in entry.slots or dw.AT_MIPS_LINKAGE_NAME in entry.slots
        )
        name = further if has_linkage_name or not name.text else Name(name.text, further.rest)
    raise BadDwarf("a function's references form a loop")
