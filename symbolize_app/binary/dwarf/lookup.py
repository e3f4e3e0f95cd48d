"""One batch of units, from addresses to frames whose strings are not yet fetched."""

from __future__ import annotations

from bisect import bisect_right

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.batches import Part
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.functions import Scope, find_scopes
from symbolize_app.binary.dwarf.line_header import LineTable, PathParts
from symbolize_app.binary.dwarf.lines import find_lines
from symbolize_app.binary.dwarf.names import NAMELESS, Name, entry_name, follow
from symbolize_app.binary.dwarf.units import Place, Unit, UnitFile, number

RawFrame = tuple[Name, PathParts, int]  # the last is the line


class Findings:
    def __init__(self) -> None:
        self.chains: dict[int, list[RawFrame]] = {}  # innermost first
        self.split = 0  # how many addresses lie in skeleton units
        self.damaged = False

    def add(self, other: Findings) -> None:
        self.chains.update(other.chains)
        self.split += other.split
        self.damaged |= other.damaged


def look_up(file: UnitFile, batch: list[Part]) -> Findings:
    """A damaged unit's addresses are left out."""
    findings = Findings()
    units = _Units(file, batch)
    for index, part in enumerate(batch):
        if not part.addresses:
            continue
        try:
            unit = units.open(index)
            findings.chains.update(_Frames(unit, units).chains(part.addresses))
            findings.split += len(part.addresses) if unit.is_skeleton else 0
        except DAMAGE:
            findings.damaged = True
    return findings


class _Units:
    """The units of a batch, each opened when first needed, and the names found in them."""

    def __init__(self, file: UnitFile, batch: list[Part]) -> None:
        self._file = file
        self._batch = batch
        self._offsets = [part.header.offset for part in batch]
        self._ends = [part.header.end for part in batch]
        self._opened: dict[int, Unit] = {}
        self._names: dict[Name, Name] = {}

    def open(self, index: int) -> Unit:
        if index not in self._opened:
            header, data, _ = self._batch[index]
            self._opened[index] = Unit(self._file, header, data)
        return self._opened[index]

    def name(self, unit: Unit, scope: Scope) -> Name:
        own = entry_name(unit, scope.entry, scope.values)
        name = self._names.get(own)
        if name is None:
            try:
                name = follow(own, self._holding)
            except DAMAGE:  # perhaps in another unit, which must not cost this one
                name = NAMELESS
            self._names[own] = name
        return name

    def _holding(self, place: Place) -> Unit | None:
        index = bisect_right(self._offsets, place) - 1
        return self.open(index) if index >= 0 and place < self._ends[index] else None


class _Frames:
    """Puts one unit's scopes and lines together."""

    def __init__(self, unit: Unit, units: _Units) -> None:
        self._unit = unit
        self._units = units
        offset = unit.root_number(dw.AT_STMT_LIST)
        self._table = None if offset is None else LineTable(unit, offset)
        self._described: dict[Scope | None, tuple[Name, list[RawFrame]]] = {None: (NAMELESS, [])}

    def chains(self, addresses: list[int]) -> dict[int, list[RawFrame]]:
        scopes = find_scopes(self._unit, addresses)
        code_start = self._unit.sections.code_start
        lines = find_lines(self._table, addresses, code_start) if self._table else {}
        chains = {}
        for address in scopes.keys() | lines.keys():
            name, callers = self._describe(scopes.get(address))
            chains[address] = [self._frame(name, *lines.get(address, (None, 0))), *callers]
        return chains

    def _describe(self, scope: Scope | None) -> tuple[Name, list[RawFrame]]:
        """A scope's name, and its callers' frames: each stands at the call that it inlined."""
        if scope and scope not in self._described:
            callers = []
            if scope.caller:
                name, above = self._describe(scope.caller)
                file_index = number(scope.entry, scope.values, dw.AT_CALL_FILE)
                line = number(scope.entry, scope.values, dw.AT_CALL_LINE)
                callers = [self._frame(name, file_index, line), *above]
            self._described[scope] = self._units.name(self._unit, scope), callers
        return self._described[scope]

    def _frame(self, name: Name, file_index: int | None, line: int | None) -> RawFrame:
        path = self._table.path(file_index) if self._table and file_index is not None else ()
        return name, path, (line or 0) & 0xFFFFFFFF
