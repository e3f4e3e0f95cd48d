"""The addresses at which the frames can change. Between two of them, every address has the same.

The reader decides only by comparing an address with the ends of ranges and with the rows of line
tables. These are all listed here, and a boundary too many costs only time.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.aranges import listed_ranges
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.entries import next_call, next_function
from symbolize_app.binary.dwarf.headers import read_headers
from symbolize_app.binary.dwarf.line_header import LineTable
from symbolize_app.binary.dwarf.lines import row_addresses
from symbolize_app.binary.dwarf.ranges import entry_ranges, unit_ranges
from symbolize_app.binary.dwarf.sections import DwarfSections
from symbolize_app.binary.dwarf.units import Unit, UnitFile


def between_units(sections: DwarfSections) -> set[int]:
    """Where the unit that answers can change. Damage is left for the look-up to report."""
    found: set[int] = set()
    with suppress(*DAMAGE):
        for _, ranges in listed_ranges(sections.aranges):
            found.update(*ranges)
    file = UnitFile(sections)
    with suppress(*DAMAGE):
        for header in filter(None, read_headers(sections.info)):
            with suppress(*DAMAGE):
                found.update(*unit_ranges(file.read(header)))
    return found


def within_unit(unit: Unit) -> set[int]:
    """Where the unit's own answer can change. Raises one of `DAMAGE`."""
    with_lines = unit.skeleton or unit
    offset = with_lines.root_number(dw.AT_STMT_LIST)
    found = set() if offset is None else row_addresses(LineTable(with_lines, offset))
    found.update(chain.from_iterable(_scope_ranges(unit)))
    return found


def _scope_ranges(unit: Unit) -> Iterator[tuple[int, int]]:
    """Of every function, and of every call that was inlined into one."""
    after_function = unit.first_child
    while (start := next_function(unit, after_function)) is not None:
        function, values, after_function = unit.entry_at(start)
        ranges = list(entry_ranges(unit, function, values))
        yield from ranges
        is_live = any(low >= unit.sections.code_start for low, _ in ranges)
        position, depth = after_function, int(is_live and function.has_children)
        while depth:
            call, position, depth = next_call(unit, position, depth)
            if call:
                values, position = call.read(unit.data, position)
                depth += call.has_children
                yield from entry_ranges(unit, call, values)
