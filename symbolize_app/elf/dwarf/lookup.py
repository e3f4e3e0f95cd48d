"""One batch of units, from addresses to frames whose strings are not yet fetched."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field

from symbolize_app.elf.dwarf import constants as dw
from symbolize_app.elf.dwarf.batches import Part
from symbolize_app.elf.dwarf.encoding import DAMAGE
from symbolize_app.elf.dwarf.functions import Scope, find_scopes
from symbolize_app.elf.dwarf.line_header import LineTable, PathParts
from symbolize_app.elf.dwarf.lines import find_lines
from symbolize_app.elf.dwarf.names import Name, entry_name, follow
from symbolize_app.elf.dwarf.units import Place, Unit, UnitFile, number

RawFrame = tuple[Name, PathParts, int]  # the last is the line
_NAMELESS = Name(None)


@dataclass
class Findings:
    chains: dict[int, list[RawFrame]] = field(default_factory=dict)  # innermost first
    split: int = 0  # how many of them lie in skeleton units
    damaged: bool = False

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
            chains = _chains(unit, part.addresses, units)
        except DAMAGE:
            findings.damaged = True
            continue
        findings.add(Findings(chains, len(part.addresses) if unit.is_skeleton else 0))
    return findings


class _Units:
    """The units of a batch, each opened when first needed, and the names found in them."""

    def __init__(self, file: UnitFile, batch: list[Part]) -> None:
        self._file = file
        self._batch = batch
        self._offsets = [part.header.offset for part in batch]
        self._opened: dict[int, Unit] = {}
        self._names: dict[Name, Name] = {}

    def open(self, index: int) -> Unit:
        if index not in self._opened:
            header, data, _ = self._batch[index]
            self._opened[index] = Unit(self._file, header, data)
        return self._opened[index]

    def name(self, unit: Unit, scope: Scope) -> Name:
        own = entry_name(unit, scope.entry, scope.values)
        if own not in self._names:
            try:
                self._names[own] = follow(own, self._holding)
            except DAMAGE:  # perhaps in another unit, which must not cost this one
                self._names[own] = _NAMELESS
        return self._names[own]

    def _holding(self, place: Place) -> Unit | None:
        index = bisect_right(self._offsets, place.offset) - 1
        if place.in_supplement or index < 0 or place.offset >= self._batch[index].header.end:
            return None
        return self.open(index)


def _chains(unit: Unit, addresses: list[int], units: _Units) -> dict[int, list[RawFrame]]:
    scopes = find_scopes(unit, addresses)
    offset = unit.root_number(dw.AT_STMT_LIST)
    table = None if offset is None else LineTable(unit, offset)
    lines = find_lines(table, addresses, unit.sections.code_start) if table else {}
    described: dict[int, tuple[Name, list[RawFrame]]] = {}

    def frame(name: Name, file_index: int | None, line: int | None) -> RawFrame:
        path = table.path(file_index) if table and file_index is not None else ()
        return name, path, (line or 0) & 0xFFFFFFFF

    def describe(scope: Scope) -> tuple[Name, list[RawFrame]]:
        """A scope's name, and its callers' frames: each stands at the call that it inlined."""
        if scope.position not in described:
            callers = []
            if scope.caller:
                name, above = describe(scope.caller)
                file_index = number(scope.entry, scope.values, dw.AT_CALL_FILE)
                line = number(scope.entry, scope.values, dw.AT_CALL_LINE)
                callers = [frame(name, file_index, line), *above]
            described[scope.position] = units.name(unit, scope), callers
        return described[scope.position]

    chains = {}
    for address in addresses:
        if address in scopes or address in lines:
            name, callers = describe(scopes[address]) if address in scopes else (_NAMELESS, [])
            chains[address] = [frame(name, *lines.get(address, (None, 0))), *callers]
    return chains
