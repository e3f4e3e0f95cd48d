"""Finds the frames at the addresses of one batch of units. Their strings are fetched later."""

from __future__ import annotations

from bisect import bisect_right
from typing import Optional

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, DwarfFaults
from symbolize_app.binary.dwarf.functions import CodeScope, find_scopes
from symbolize_app.binary.dwarf.lines import LineTable, PathParts, find_lines
from symbolize_app.binary.dwarf.names import NAMELESS, RawName, entry_name, follow
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.units import SectionOffset, Unit, UnitFile, number

RawFrame = tuple[RawName, PathParts, int]  # the last is the line


_LINE_MASK = 0xFFFFFFFF


class SearchResult:
    def __init__(self) -> None:
        self.chains: dict[int, list[RawFrame]] = {}  # innermost first
        self.split = 0  # how many addresses lie in skeleton units that no package completes
        self.faults = DwarfFaults()

    def add(self, other: SearchResult) -> None:
        self.chains.update(other.chains)
        self.split += other.split
        self.faults.add(other.faults)


def look_up(file: UnitFile, package: DwarfPackage | None, batch: list[UnitTask]) -> SearchResult:
    """Returns the frames at a batch's addresses, leaving out those of damaged units."""
    result = SearchResult()
    units = _Units(file, batch, result.faults)
    for index, task in enumerate(batch):
        if not task.addresses:
            continue
        try:
            unit = units.open(index)
            if unit.is_skeleton and package:
                unit = _split_unit(package, unit, result.faults)
            result.chains.update(_Frames(unit, units).chains(task.addresses))
            result.split += len(task.addresses) if unit.is_skeleton else 0
        except DAMAGE as error:
            result.faults.note(error)
    return result


def _split_unit(package: DwarfPackage, skeleton: Unit, faults: DwarfFaults) -> Unit:
    """Returns the package's unit for a skeleton, else the skeleton, which still has the lines."""
    try:
        return package.unit_for(skeleton) or skeleton
    except DAMAGE as error:
        faults.note(error)
        return skeleton


class _Units:
    """The units of a batch, each opened when first needed, and the names found in them."""

    def __init__(self, file: UnitFile, batch: list[UnitTask], faults: DwarfFaults) -> None:
        self._file = file
        self._faults = faults
        self._batch = batch
        self._offsets = [task.header.offset for task in batch]
        self._ends = [task.header.end for task in batch]
        self._opened: dict[int, Unit] = {}
        self._names: dict[RawName, RawName] = {}

    def open(self, index: int) -> Unit:
        if index not in self._opened:
            header, data, _ = self._batch[index]
            self._opened[index] = Unit(self._file, header, data)
        return self._opened[index]

    def name(self, unit: Unit, scope: CodeScope) -> RawName:
        own = entry_name(unit, scope.entry, scope.values)
        name = self._names.get(own)
        if name is None:
            try:
                if unit.skeleton:  # its references never leave it
                    name = follow(own, lambda at: unit if unit.holds(at) else None)
                    if name[1] is not None:
                        raise BadDwarf("a reference leaves its split unit")
                else:
                    name = follow(own, self._holding)
            except DAMAGE as error:  # perhaps in another unit, which must not cost this one
                self._faults.note(error)
                name = NAMELESS
            self._names[own] = name
        return name

    def _holding(self, place: SectionOffset) -> Unit | None:
        index = bisect_right(self._offsets, place) - 1
        return self.open(index) if index >= 0 and place < self._ends[index] else None


class _Frames:
    """Puts one unit's scopes and lines together."""

    def __init__(self, unit: Unit, units: _Units) -> None:
        self._unit = unit
        self._units = units
        with_lines = unit.skeleton or unit
        offset = with_lines.root_number(dw.AT_STMT_LIST)
        self._table = None if offset is None else LineTable(with_lines, offset)
        self._paths = _Paths(self._table)
        self._described: dict[CodeScope | None, tuple[RawName, list[RawFrame]]] = {
            None: (NAMELESS, [])
        }

    def chains(self, addresses: list[int]) -> dict[int, list[RawFrame]]:
        scopes = find_scopes(self._unit, addresses)
        code_start = self._unit.sections.code_start
        lines = find_lines(self._table, addresses, code_start) if self._table else {}
        chains = {}
        for address in scopes.keys() | lines.keys():
            scope = scopes.get(address)
            name, callers = self._described.get(scope) or self._describe(scope)
            file_index, line = lines.get(address, (None, 0))
            chains[address] = [(name, self._paths[file_index], line & _LINE_MASK), *callers]
        return chains

    def _describe(self, scope: CodeScope | None) -> tuple[RawName, list[RawFrame]]:
        """Returns a scope's name and its callers' frames, each at the line of its inlined call."""
        assert scope is not None
        callers, entry, values = [], scope.entry, scope.values
        if scope.caller:
            name, above = self._described.get(scope.caller) or self._describe(scope.caller)
            if entry.call_site:
                file_index, line = values[entry.call_site[0]], values[entry.call_site[1]]
            else:
                file_index = number(entry, values, dw.AT_CALL_FILE)
                line = number(entry, values, dw.AT_CALL_LINE) or 0
            callers = [(name, self._paths[file_index], line & _LINE_MASK), *above]
        described = self._described[scope] = self._units.name(self._unit, scope), callers
        return described


class _Paths(dict[Optional[int], PathParts]):
    """Caches paths by their index in the line table."""

    def __init__(self, table: LineTable | None) -> None:
        self._table = table

    def __missing__(self, index: int | None) -> PathParts:
        path = self[index] = self._table.path(index) if self._table and index is not None else ()
        return path
