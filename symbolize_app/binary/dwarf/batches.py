"""Finds the unit that holds each address, and groups those units into batches for the workers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbolize_app.binary.dwarf.encoding import DAMAGE, DwarfFaults, read_uleb
from symbolize_app.binary.dwarf.ranges import held_by, listed_addresses, take_out
from symbolize_app.binary.dwarf.units import DwarfFile, Unit, UnitHeader, read_headers
from symbolize_app.util.limits import MIB

_BATCH_BYTES = 2 * MIB
_BATCH_ADDRESSES = 500  # a skeleton unit is small, and the work in its package is not
_GROUP_BYTES = 16 * MIB


class UnitTask(NamedTuple):
    header: UnitHeader
    data: bytes
    addresses: list[int]  # none in a unit that is there for its neighbours to refer to


class Batches:
    """Yields the batches once, inflating as it goes, until every address has its unit."""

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
            for header in read_headers(self._file.info):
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
        inside = self._listed.pop(header.offset, []) + self._claim_unlisted(header, data)
        return [UnitTask(header, data, sorted(inside))]

    def _claim_unlisted(self, header: UnitHeader, data: bytes) -> list[int]:
        """Returns the unit's addresses that .debug_aranges does not list."""
        if not self._unlisted:
            return []
        try:
            # LLVM's LTO leaves thousands of units that only describe what was inlined.
            if not self._file.table(header)[read_uleb(data, header.root)[0]].has_code:
                return []
            unit = Unit(self._file, header, data)
            inside = held_by(unit, unit.root, unit.root_values, self._unlisted)
        except DAMAGE as error:
            self._faults.note(error)
            return []
        if inside:
            take_out(self._unlisted, inside)
        return inside
