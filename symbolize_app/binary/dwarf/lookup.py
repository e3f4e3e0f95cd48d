"""Finds the frames at the addresses of one batch of units. Their strings are fetched later."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, partial

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, DwarfFaults
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.functions import ScopeSearch
from symbolize_app.binary.dwarf.lines import PathParts, find_lines, line_table
from symbolize_app.binary.dwarf.names import NAMELESS, RawName, entry_name, follow
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.units import DwarfFile, SectionOffset, Unit, number

RawFrame = tuple[RawName, PathParts, int]  # a `Frame` whose strings are not yet fetched
_Scope = tuple[RawName, list[RawFrame]]  # its name, and the frames of its callers
_LINE_MASK = 0xFFFFFFFF


class Batch:
    """Opens the units of a batch when they are first needed, and notes any damage in `faults`."""

    def __init__(self, file: DwarfFile, package: DwarfPackage | None, tasks: list[UnitTask]):
        self.faults = DwarfFaults()
        self._file, self._package, self._tasks = file, package, tasks
        self._offsets = [task.header.offset for task in tasks]
        self._opened: dict[int, Unit] = {}
        self._names: dict[RawName, RawName] = {}

    def look_up(self) -> dict[int, list[RawFrame]]:
        """Returns the frames at the batch's addresses, innermost first."""
        chains = {}
        for unit, addresses in self.units():
            try:
                chains.update(self.chains(unit, addresses))
            except DAMAGE as error:
                self.faults.note(error)
        return chains

    def units(self) -> Iterator[tuple[Unit, list[int]]]:
        """Yields each unit that holds addresses, with those addresses.

        The package's unit takes the place of a skeleton. Failing that, the skeleton has the lines.
        """
        for header, _, addresses in self._tasks:
            unit = None
            try:
                unit = self._holding(header.offset) if addresses else None
                if unit and unit.is_skeleton and self._package:
                    unit = self._package.unit_for(unit) or unit
            except DAMAGE as error:
                self.faults.note(error)
            if unit:
                yield unit, addresses

    def chains(self, unit: Unit, addresses: list[int]) -> dict[int, list[RawFrame]]:
        """Returns the frames at the sorted addresses of one unit. Raises one of `DAMAGE`."""
        table, linked = line_table(unit), unit.skeleton or unit
        built_in = linked.text(linked.root, linked.root_values, dw.AT_COMP_DIR)
        path = cache(partial(table.path, linked.text, built_in) if table else lambda index: ())

        def describe(entry: Abbreviation, values: AttributeValues, caller: _Scope | None) -> _Scope:
            own = entry_name(unit, entry, values)
            name = self._names.get(own) or self._names.setdefault(own, self._follow(unit, own))
            if caller is None:
                return name, []
            if entry.call_site:
                file_index, line = values[entry.call_site[0]], values[entry.call_site[1]]
            else:
                file_index = number(entry, values, dw.AT_CALL_FILE)
                line = number(entry, values, dw.AT_CALL_LINE) or 0
            return name, [(caller[0], path(file_index), line & _LINE_MASK), *caller[1]]

        scopes = ScopeSearch(unit, describe).find(addresses)
        lines = find_lines(table, addresses, unit.code_start) if table else {}
        chains = {}
        for address in scopes.keys() | lines.keys():
            name, callers = scopes.get(address) or (NAMELESS, [])
            file_index, line = lines.get(address, (None, 0))
            chains[address] = [(name, path(file_index), line & _LINE_MASK), *callers]
        self.faults.split += len(addresses) if unit.is_skeleton else 0
        return chains

    def _follow(self, unit: Unit, own: RawName) -> RawName:
        try:
            name = follow(own, unit.holding if unit.skeleton else self._holding)
            if unit.skeleton and name[1] is not None:
                raise BadDwarf("a reference leaves its split unit")
        except DAMAGE as error:  # perhaps in another unit, which must not cost this one
            self.faults.note(error)
            return NAMELESS
        return name

    def _holding(self, place: SectionOffset) -> Unit | None:
        index = bisect_right(self._offsets, place) - 1
        header, data, _ = self._tasks[index]
        if not 0 <= place - header.offset < header.size:
            return None
        if index not in self._opened:
            self._opened[index] = Unit(self._file, header, data)
        return self._opened[index]
