"""Finds the units of .debug_info, even past a damaged one, and reads their entries' values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import IO, NamedTuple, Union

from symbolize_app.binary.compression import Codec, StoredSection
from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf import forms
from symbolize_app.binary.dwarf.abbreviations import Abbreviation, AbbreviationTable
from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, read_length, read_uint, read_uleb
from symbolize_app.binary.dwarf.forms import AttributeValues, EntryFormat, UnitEncoding
from symbolize_app.binary.dwarf.sections import SectionReader, StoredDwarf
from symbolize_app.util.limits import MIB

_LONGEST_HEADER = 40
_SEARCH_BYTES = MIB
_LARGEST_LIKELY_UNIT = 64 * MIB
# A 32-bit header of DWARF 2 to 4, or of DWARF 5, found by its address size: a search for one
# literal byte is fast.
_HEADER_SO_FAR = re.compile(
    rb"\x08(?<=(....)[\x02-\x04]\0.....)|\x08(?<=(....)\x05\0[\x01-\x04].)", re.DOTALL
)


class UnitHeader(NamedTuple):
    offset: int  # in .debug_info
    size: int  # of the whole unit
    encoding: UnitEncoding
    abbreviations: int  # the table's offset in .debug_abbrev
    root: int  # the position of the first entry in the unit

    @property
    def end(self) -> int:
        return self.offset + self.size


def header_at(info: SectionReader, offset: int) -> UnitHeader | None:
    """Parses the header at `offset`. Returns None if no unit starts there."""
    data = info.read(offset, _LONGEST_HEADER)
    try:
        size, offset_size, position = read_length(data)
        version, position = read_uint(data, position, 2)
        if version >= 5:
            kind, address_size = dw.UNIT_TYPES[data[position]], data[position + 1]
            abbreviations, position = read_uint(data, position + 2, offset_size)
        else:
            abbreviations, position = read_uint(data, position, offset_size)
            kind, address_size = "DW_UT_compile", data[position]
            position += 1
    except (BadDwarf, IndexError):
        return None
    if kind in ("DW_UT_skeleton", "DW_UT_split_compile"):
        position += 8  # the ID of the .dwo file
    elif kind in ("DW_UT_type", "DW_UT_split_type"):
        position += 8 + offset_size  # the type's signature and place
    fits = position <= size <= info.size - offset
    if fits and 2 <= version <= 5 and address_size == dw.ADDRESS_SIZE:
        return UnitHeader(offset, size, UnitEncoding(version, offset_size), abbreviations, position)
    return None


def _find_header(info: SectionReader, start: int) -> int:
    """Returns the offset of the next credible unit header after damage, or the section's size."""
    for offset in range(start, min(info.size, start + _LARGEST_LIKELY_UNIT), _SEARCH_BYTES):
        for match in _HEADER_SO_FAR.finditer(info.read(offset, _SEARCH_BYTES + _LONGEST_HEADER)):
            header = header_at(info, offset + max(match.start(1), match.start(2)))
            if not header or header.size > _LARGEST_LIKELY_UNIT:
                continue
            if header.end == info.size or header_at(info, header.end):
                return header.offset
    return info.size


_UNIT_TAGS = (
    "DW_TAG_compile_unit",
    "DW_TAG_partial_unit",
    "DW_TAG_type_unit",
    "DW_TAG_skeleton_unit",
)
_NUMBERS = forms.CONSTANTS | {"DW_FORM_sec_offset"}

# An offset in a section, plus its file's origin, which is 0 for the debug file or one of these.
SectionOffset = int
IN_SUPPLEMENT = 1 << 80  # the supplementary file (dwz)
IN_PACKAGE = 2 * IN_SUPPLEMENT  # the package of split DWARF (.dwp)

RawString = Union[bytes, SectionOffset]
"""A string, or its offset in .debug_str, which is large and so is read last, in one pass."""


class Unit:
    """Reads a compile unit. Positions count from the start of its header, as its references do."""

    skeleton: Unit | None = None  # of a split unit: it has the addresses and the line table
    ranges_base = 0  # what a split unit's offsets of range lists count from

    def __init__(self, file: DwarfFile, header: UnitHeader, data: bytes) -> None:
        self.header = header
        self.data = data
        self.file = file
        self.code_start = file.code_start
        self.bases: dict[str, int] = {}  # what `table_base` found, or a package's index says
        self.start: SectionOffset = file.origin + header.offset
        self.abbreviations = file.table(header)
        self.root, self.root_values, self.first_child = self.entry_at(header.root)
        if self.root.tag not in _UNIT_TAGS:
            raise BadDwarf("a unit does not start with a unit's entry")

    def entry_at(self, position: int) -> tuple[Abbreviation, AttributeValues, int]:
        """Returns an entry's abbreviation and values, and the position past them."""
        code, position = read_uleb(self.data, position)
        abbreviation = self.abbreviations[code]
        values, position = abbreviation.read(self.data, position)
        return abbreviation, values, position

    def holding(self, place: SectionOffset) -> Unit | None:
        """Returns this unit if the .debug_info offset `place` lies in it, and otherwise None."""
        return self if self.start <= place < self.start + self.header.size else None

    @property
    def is_skeleton(self) -> bool:
        """Tells whether split DWARF moved the unit's functions into a .dwo file."""
        names_a_file = (
            "DW_AT_dwo_name" in self.root.slots or "DW_AT_GNU_dwo_name" in self.root.slots
        )
        return names_a_file and self.skeleton is None

    @cached_property
    def base_address(self) -> int:
        """Returns the address from which the unit's range lists count."""
        has_base = "DW_AT_low_pc" in self.root.slots
        return self.address(self.root, self.root_values, "DW_AT_low_pc") if has_base else 0

    def root_number(self, attribute: str) -> int | None:
        return number(self.root, self.root_values, attribute)

    def address(self, row: EntryFormat, values: AttributeValues, attribute: str) -> int:
        at, form = row.slots[attribute]
        value: int = values[at]
        if form == "DW_FORM_addr":
            return value
        if form in forms.ADDRESS_INDEXES:
            return self.indexed_address(value)
        if form == "DW_FORM_LLVM_addrx_offset":
            return self.indexed_address(value >> 32) + (value & 0xFFFFFFFF)
        raise BadDwarf("an address has the wrong form")

    def indexed_address(self, index: int) -> int:
        linked = self.skeleton or self
        is_gnu = "DW_AT_GNU_addr_base" in linked.root.slots
        base = linked.table_base("DW_AT_GNU_addr_base" if is_gnu else "DW_AT_addr_base")
        return linked.file.addr.number(base + index * dw.ADDRESS_SIZE, dw.ADDRESS_SIZE)

    def text(self, row: EntryFormat, values: AttributeValues, attribute: str) -> RawString:
        """Returns a string attribute as bytes or as a .debug_str offset, and b"" if absent."""
        if attribute not in row.slots:
            return b""
        at, form = row.slots[attribute]
        value: int = values[at]
        if form == "DW_FORM_strp":
            return self.file.origin + value
        if form == "DW_FORM_string":
            return bytes(values[at])
        if form == "DW_FORM_line_strp":
            return self.file.line_str.string(value)
        if form in forms.SUPPLEMENT_STRINGS:
            return IN_SUPPLEMENT + value
        if form in forms.STRING_INDEXES:
            size = self.header.encoding.offset_size
            offset = self.table_base("DW_AT_str_offsets_base") + value * size
            return self.file.origin + self.file.str_offsets.number(offset, size)
        raise BadDwarf("a string has the wrong form")

    def reference(
        self, row: EntryFormat, values: AttributeValues, attribute: str
    ) -> SectionOffset | None:
        """Returns the .debug_info offset that an attribute refers to, or None if it is absent."""
        if attribute not in row.slots:
            return None
        at, form = row.slots[attribute]
        value: int = values[at]
        if form in forms.UNIT_REFERENCES:
            if value >= self.header.size:
                raise BadDwarf("a reference leaves its unit")
            return self.start + value
        if form == "DW_FORM_ref_addr":
            return self.file.origin + value
        if form in forms.SUPPLEMENT_REFERENCES:
            return IN_SUPPLEMENT + value
        raise BadDwarf("a reference has the wrong form")

    def table_base(self, attribute: str) -> int:
        """Returns where the unit's part of a section starts, for DWARF 5's indexed forms."""
        if attribute not in self.bases:
            if (base := self.root_number(attribute)) is None:
                raise BadDwarf("a unit uses an index but names no table")
            self.bases[attribute] = base
        return self.bases[attribute]


class DwarfFile:
    """Makes a file's units, and has a reader for each section. An absent section is empty."""

    def __init__(self, stream: IO[bytes], dwarf: StoredDwarf, origin: SectionOffset = 0) -> None:
        def reader(name: str) -> SectionReader:
            absent = StoredSection(f".debug_{name}", Codec.NONE, 0, 0, 0)
            return SectionReader(stream, dwarf.stored.get(name, absent))

        self.origin, self.code_start, self.is_gold = origin, dwarf.code_start, dwarf.is_gold
        self.info, self.abbrev, self.cu_index = map(reader, ("info", "abbrev", "cu_index"))
        self.aranges, self.ranges, self.rnglists = map(reader, ("aranges", "ranges", "rnglists"))
        self.addr, self.line, self.line_str = map(reader, ("addr", "line", "line_str"))
        self.str, self.str_offsets = map(reader, ("str", "str_offsets"))
        self._table = lru_cache(maxsize=1)(partial(AbbreviationTable, self.abbrev))

    def headers(self) -> Iterator[UnitHeader]:
        """Yields the headers of the units, and passes over any damage in silence."""
        with suppress(*DAMAGE):
            yield from filter(None, self.headers_and_gaps())

    def headers_and_gaps(self) -> Iterator[UnitHeader | None]:
        """Yields the headers in order, and None for each damaged stretch.

        Read a unit before asking for the next, since going back in a compressed section is slow.
        Raises if .debug_info does not inflate.
        """
        info, offset, search_from = self.info, 0, 0
        while offset < info.size:
            if header := header_at(info, offset):
                yield header
                offset, search_from = header.end, header.offset + 1
            else:
                yield None
                # The fault may be the length of the unit before, so the search starts in that.
                offset = search_from = _find_header(info, search_from)

    def read(self, header: UnitHeader) -> Unit:
        return Unit(self, header, self.info.read(header.offset, header.size))

    def table(self, header: UnitHeader) -> AbbreviationTable:
        """Returns a unit's abbreviations, which it often shares with the unit before it."""
        return self._table(header.abbreviations, header.encoding)


def number(row: EntryFormat, values: AttributeValues, attribute: str) -> int | None:
    """Returns a constant or a section offset, or None if the entry lacks the attribute."""
    if attribute not in row.slots:
        return None
    at, form = row.slots[attribute]
    if form not in _NUMBERS:
        raise BadDwarf("a number has the wrong form")
    value: int = values[at]
    return value
