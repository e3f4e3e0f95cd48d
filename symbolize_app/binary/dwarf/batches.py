"""Cuts the units that hold the addresses into batches, and finds the frames in one batch."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import filterfalse
from typing import NamedTuple, TypeVar

from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, DwarfFaults, read_uleb
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.functions import ScopeSearch
from symbolize_app.binary.dwarf.lines import PathParts, find_lines, line_table
from symbolize_app.binary.dwarf.names import NAMELESS, RawName, entry_name, follow
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.ranges import held_by, listed_addresses
from symbolize_app.binary.dwarf.units import IN_PACKAGE, DwarfFile, Unit, UnitHeader, number
from symbolize_app.util.limits import MIB

_BATCH_BYTES = 2 * MIB
_BATCH_ADDRESSES = 500  # a skeleton unit is small, and the work in its package is not
_GROUP_BYTES = 16 * MIB
_LINE_MASK = 0xFFFFFFFF

RawFrame = tuple[RawName, PathParts, int]  # a `Frame` whose strings are not yet fetched
_Scope = tuple[RawName, list[RawFrame]]  # its name, and the frames of its callers
_Found = TypeVar("_Found")


class UnitTask(NamedTuple):
    header: UnitHeader
    data: bytes
    addresses: list[int]  # none in a unit that is there for its neighbours to refer to


class Batches:
    """Reads .debug_info in one pass, and yields batches of the units that hold the addresses."""

    def __init__(self, file: DwarfFile, addresses: Sequence[int], faults: DwarfFaults) -> None:
        self._file = file
        self._faults = faults  # of the units that may have held an address
        self._addresses = addresses

    def __iter__(self) -> Iterator[list[UnitTask]]:
        self._listed = listed_addresses(self._file, self._addresses)  # by unit
        self._unlisted = sorted(set(self._addresses).difference(*self._listed.values()))
        batch: list[UnitTask] = []
        size = count = 0
        for group in self._groups():
            if any(task.addresses for task in group):
                batch += group
                size += sum(task.header.size for task in group)
                count += sum(len(task.addresses) for task in group)
            if size >= _BATCH_BYTES or count >= _BATCH_ADDRESSES:
                yield batch
                batch, size, count = [], 0, 0
        if batch:
            yield batch

    def _groups(self) -> Iterator[list[UnitTask]]:
        """Yields each run of units that share an abbreviation table.

        They came from one object file. LLVM's LTO makes them refer to one another, and keeping
        them together saves a second pass over the section.
        """
        group: list[UnitTask] = []
        try:
            for header in self._file.headers_and_gaps():
                if header is None:
                    self._faults.damaged |= bool(self._unlisted)
                    continue
                if group and (
                    header.abbreviations != group[0].header.abbreviations
                    or header.end - group[0].header.offset > _GROUP_BYTES
                ):
                    yield group
                    group = []
                if not (group or self._listed or self._unlisted):
                    break
                group += self._read(header)
        except DAMAGE:
            self._faults.damaged |= bool(self._unlisted)
        self._faults.damaged |= bool(self._listed)
        yield group

    def _read(self, header: UnitHeader) -> list[UnitTask]:
        try:
            data = self._file.info.read(header.offset, header.size)
        except DAMAGE as error:
            if self._listed.pop(header.offset, None) or self._unlisted:
                self._faults.note(error)
            return []
        claimed = self._claim_unlisted(header, data) if self._unlisted else []
        return [UnitTask(header, data, sorted(self._listed.pop(header.offset, []) + claimed))]

    def _claim_unlisted(self, header: UnitHeader, data: bytes) -> list[int]:
        """Returns the wanted addresses in this unit that .debug_aranges omits; marks them found."""
        try:
            # LLVM's LTO leaves thousands of units that only describe what was inlined.
            if not self._file.table(header)[read_uleb(data, header.root)[0]].has_code:
                return []
            unit, unlisted = Unit(self._file, header, data), self._unlisted
            inside = held_by(unit, unit.root, unit.root_values, unlisted)
        except DAMAGE as error:
            self._faults.note(error)
            return []
        if inside:  # only this span is filtered, as thousands of units may each claim a few
            span = slice(bisect_left(unlisted, inside[0]), bisect_right(unlisted, inside[-1]))
            unlisted[span] = filterfalse(set(inside).__contains__, unlisted[span])
        return inside


class Batch:
    """Opens the units of a batch when they are first needed, and notes any damage in `faults`."""

    def __init__(self, files: Mapping[int, DwarfFile], tasks: list[UnitTask]) -> None:
        self.faults = DwarfFaults()
        self._file, self._package, self._tasks = files[0], files.get(IN_PACKAGE), tasks
        self._offsets = [task.header.offset for task in tasks]
        self._opened: dict[int, Unit] = {}
        self._names: dict[RawName, RawName] = {}

    def look_up(self) -> dict[int, list[RawFrame]]:
        """Maps the batch's addresses to frames, innermost first. Unknown ones are left out."""
        return self.gather(self.chains)

    def gather(self, search: Callable[[Unit, list[int]], dict[int, _Found]]) -> dict[int, _Found]:
        """Calls `search` on each unit with its addresses and merges the results. Skips damage."""
        found = {}
        for header, _, addresses in self._tasks:
            try:
                if addresses and (unit := self._holding(header.offset)):
                    found.update(search(self._completed(unit), addresses))
            except DAMAGE as error:
                self.faults.note(error)
        return found

    def chains(self, unit: Unit, addresses: list[int]) -> dict[int, list[RawFrame]]:
        """Returns the frames at a unit's sorted addresses. Bad DWARF raises one of `DAMAGE`."""
        table, linked = line_table(unit), unit.skeleton or unit
        built_in = linked.text(linked.root, linked.root_values, "DW_AT_comp_dir")
        path = cache(partial(table.path, linked.text, built_in) if table else lambda index: ())

        def describe(entry: Abbreviation, values: AttributeValues, caller: _Scope | None) -> _Scope:
            own = entry_name(unit, entry, values)
            name = self._names.get(own) or self._names.setdefault(own, self._follow(unit, own))
            if caller is None:
                return name, []
            if entry.call_site:
                file_index, line = values[entry.call_site[0]], values[entry.call_site[1]]
            else:
                file_index = number(entry, values, "DW_AT_call_file")
                line = number(entry, values, "DW_AT_call_line") or 0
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

    def _completed(self, unit: Unit) -> Unit:
        """Returns a skeleton's full unit from the .dwp file, or else the unit that was given."""
        try:
            if unit.is_skeleton and isinstance(self._package, DwarfPackage):
                return self._package.unit_for(unit) or unit
        except DAMAGE as error:
            self.faults.note(error)
        return unit

    def _follow(self, unit: Unit, own: RawName) -> RawName:
        try:
            name = follow(own, unit.holding if unit.skeleton else self._holding)
            if unit.skeleton and name[1] is not None:
                raise BadDwarf("a reference leaves its split unit")
        except DAMAGE as error:  # perhaps in another unit, which must not cost this one
            self.faults.note(error)
            return NAMELESS
        return name

    def _holding(self, place: int) -> Unit | None:
        index = bisect_right(self._offsets, place) - 1
        header, data, _ = self._tasks[index]
        if not 0 <= place - header.offset < header.size:
            return None
        if index not in self._opened:
            self._opened[index] = Unit(self._file, header, data)
        return self._opened[index]
