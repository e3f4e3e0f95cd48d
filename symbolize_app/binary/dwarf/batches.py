"""Shares the addresses out among the units, and cuts .debug_info into pieces of work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbolize_app.binary.dwarf.aranges import listed_addresses
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.headers import Header, read_headers
from symbolize_app.binary.dwarf.ranges import held_by
from symbolize_app.binary.dwarf.sections import Sections
from symbolize_app.binary.dwarf.units import Unit, UnitFile
from symbolize_app.util.limits import MIB

_BATCH_BYTES = 2 * MIB
_GROUP_BYTES = 16 * MIB


class Part(NamedTuple):
    header: Header
    data: bytes
    addresses: list[int]  # none in a unit that is there for its neighbours to refer to


class Batches:
    """Iterates once, inflating as it goes, and stops when every address has its unit."""

    def __init__(self, sections: Sections, addresses: Sequence[int]) -> None:
        self.damaged = False  # whether a unit that may have held an address was lost
        self._file = UnitFile(sections)
        self._unlisted = list(addresses)
        self._listed: dict[int, list[int]] = {}  # by unit

    def __iter__(self) -> Iterator[list[Part]]:
        self._listed = listed_addresses(self._file.sections, self._unlisted)
        self._unlisted = sorted(set(self._unlisted).difference(*self._listed.values()))
        batch: list[Part] = []
        size = 0
        for group in self._groups():
            if any(part.addresses for part in group):
                batch += group
                size += sum(part.header.size for part in group)
            if size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _groups(self) -> Iterator[list[Part]]:
        """Runs of units with one abbreviation table.

        They came from one object file. LLVM's LTO makes them refer to one another, and keeping
        them together saves a second pass over the section.
        """
        group: list[Part] = []
        try:
            for header in read_headers(self._file.sections.info):
                if header is None:
                    self.damaged |= bool(self._unlisted)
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
            self.damaged |= bool(self._unlisted)
        self.damaged |= bool(self._listed)
        yield group

    def _read(self, header: Header) -> list[Part]:
        try:
            data = self._file.sections.info.read(header.offset, header.size)
        except DAMAGE:
            self.damaged |= bool(self._unlisted)
            return []
        inside = self._listed.pop(header.offset, []) + self._claim_unlisted(header, data)
        return [Part(header, data, sorted(inside))]

    def _claim_unlisted(self, header: Header, data: bytes) -> list[int]:
        """Where .debug_aranges is silent, each unit's own entry says what it covers."""
        if not self._unlisted:
            return []
        try:
            unit = Unit(self._file, header, data)
            inside = held_by(unit, unit.root, unit.root_values, self._unlisted)
        except DAMAGE:
            self.damaged = True
            return []
        if inside:
            self._unlisted = sorted(set(self._unlisted).difference(inside))
        return inside
