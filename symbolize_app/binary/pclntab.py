"""Reads Go's own table of functions, lines and inlined calls, which `-ldflags='-s -w'` keeps.

The formats are those of runtime/symtab.go and runtime/symtabinl.go, from Go 1.18 on. Offsets count
from the table's header unless a name says otherwise.

The table counts from two addresses in the runtime's moduledata: `text`, where Go's code starts,
which under cgo is not the start of .text, and `gofunc`, where the trees of inlined calls are.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import NamedTuple

from symbolize_app.binary.compression import SectionOverLimit
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uint, read_uleb
from symbolize_app.binary.elf import GO_TABLE_SECTIONS, ElfFile, Section
from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.binary.layout import ElfAddress, Layout
from symbolize_app.util import limits
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.utf8 import decode

# The magic number, two zeros, the size of the shortest instruction, and that of a pointer.
_OPENING = re.compile(rb"[\xf0\xf1]\xff\xff\xff\0\0[\1\2\4]\x08")
_OLD_OPENING = re.compile(rb"[\xfa\xfb]\xff\xff\xff\0\0[\1\2\4]\x08")  # Go 1.2 to 1.17

_HEADER = struct.Struct("<B5xBxQ16x5Q")
_GO_1_18 = 0xF0
# Of runtime._func: the name, the tables of files and lines, the number of further tables, the
# unit, and the number of funcdata. Go 1.20 added the start line.
_FUNCTION_1_18, _FUNCTION_1_20 = struct.Struct("<4xI12xIIII3xB"), struct.Struct("<4xI12xIIII7xB")
# Of runtime.inlinedCall: the name, and the offset of an instruction that stands at the call.
_CALL_1_18, _CALL_1_20 = struct.Struct("<12xII"), struct.Struct("<4xII4x")
_PCDATA_INLINE_INDEX, _FUNCDATA_INLINE_TREE = 2, 3
_ABSENT = 0xFFFFFFFF
_MOST_ROWS = 1 << 22  # in one table of one function
_DEEPEST_INLINING = 1000

_MODULE = struct.Struct("<48Q")  # the start of runtime.moduledata
_NAMES, _MIN_PC, _MAX_PC, _TEXT = 1, 20, 21, 22  # its words
_FIRST_GOFUNC = 38  # in Go 1.18. Later versions put more words before it
_RELOCATION = struct.Struct("<Q8xQ")  # Elf64_Rela: the address and the addend
_TREES_TESTED = 32
_MOST_CANDIDATES = 16
_SHARED_SECTION = ".data.rel.ro"  # holds the table of a PIE that a C linker made, before Go 1.26
_RELOCATIONS = (".rela", ".rela.dyn")

_Chains = dict[ElfAddress, Chain]


class BadPclntab(SymbolizeError):
    """The table contradicts its format."""


class OldPclntab(BadPclntab):
    """The table was written by Go 1.17 or earlier."""


DAMAGE = (BadPclntab, BadDwarf, IndexError, OverflowError, struct.error)


class GoFunction(NamedTuple):
    name: int  # an offset for `Pclntab.name`
    size: int  # with the padding after it
    unit: int  # where its compilation unit's files start
    files: int  # this and the next two are offsets for `Pclntab.values`, and 0 if absent
    lines: int
    inline_indexes: int
    inline_tree: int  # from moduledata's `gofunc`, or `_ABSENT`


class PcValues(NamedTuple):
    """Holds a value, such as the line, for each instruction of a function."""

    ends: list[int]  # of each run of instructions, from the function's entry
    values: list[int]

    def at(self, offset: int) -> int:
        """Returns the value at an offset in the function, or -1 past its last instruction."""
        index = bisect_right(self.ends, offset)
        return self.values[index] if index < len(self.values) else -1


class Pclntab:
    """Reads the table, which `find_table` locates. Any method may raise one of `DAMAGE`."""

    text = 0
    trees: memoryview | None = None  # the bytes from `gofunc` on, if the file has them

    def __init__(self, data: bytes) -> None:
        if not _OPENING.match(data):
            raise OldPclntab if _OLD_OPENING.match(data) else BadPclntab("its header is unknown")
        self._data = data
        version, self._instruction_size, count, *offsets = _HEADER.unpack_from(data)
        self.names_at, self._units, self._files, self._values, self._functions = offsets
        if not count or sorted(offsets) != offsets or offsets[-1] + 8 * count + 4 > len(data):
            raise BadPclntab("its header is damaged")
        self._function = _FUNCTION_1_18 if version == _GO_1_18 else _FUNCTION_1_20
        self.inlined_call = _CALL_1_18 if version == _GO_1_18 else _CALL_1_20
        pairs = struct.unpack_from(f"<{2 * count + 1}I", data, self._functions)
        self.entries = pairs[::2]  # from the start of Go's code; the last is the end of that code
        self._records = pairs[1::2]

    def function(self, index: int) -> GoFunction:
        at = self._functions + self._records[index]
        name, files, lines, tables, unit, funcdata = self._function.unpack_from(self._data, at)
        at += self._function.size
        indexes, tree = 0, _ABSENT
        if tables > _PCDATA_INLINE_INDEX and funcdata > _FUNCDATA_INLINE_TREE:
            indexes = read_uint(self._data, at + 4 * _PCDATA_INLINE_INDEX, 4)[0]
            tree = read_uint(self._data, at + 4 * (tables + _FUNCDATA_INLINE_TREE), 4)[0]
        size = self.entries[index + 1] - self.entries[index]
        return GoFunction(name, size, unit, files, lines, indexes, tree)

    def is_name(self, offset: int) -> bool:
        """Tells whether a function's name starts at that offset."""
        at = self.names_at + offset
        return at < self._units and self._data[at] != 0 and (not offset or not self._data[at - 1])

    def name(self, offset: int) -> str:
        if not self.is_name(offset):
            raise BadPclntab("a function has no name")
        return self._string(self.names_at + offset)

    def file(self, function: GoFunction, index: int) -> str:
        at = self._units + 4 * (function.unit + index)
        offset = read_uint(self._data, at, 4)[0] if index >= 0 else _ABSENT
        return "" if offset == _ABSENT else self._string(self._files + offset)

    def values(self, offset: int, size: int) -> PcValues:
        """Decodes pairs of a change of value, in zigzag form, and a number of instructions."""
        data, position = self._data, self._values + offset
        found = PcValues([], [])
        value, end = -1, 0
        while offset and end < size:
            change, position = read_uleb(data, position)
            if not change and found.ends:
                break
            count, position = read_uleb(data, position)
            if len(found.ends) > min(size, _MOST_ROWS):
                raise BadPclntab("a function's table does not end")
            value += ~(change >> 1) if change & 1 else change >> 1
            end += count * self._instruction_size
            found.ends.append(end)
            found.values.append(value)
        return found

    def _string(self, offset: int) -> str:
        end = self._data.find(0, offset, offset + limits.MIB)
        if end < 0:
            raise BadPclntab("a string does not end")
        return decode(self._data[offset:end])


def needed_sections(present: Iterable[str]) -> set[str]:
    """Returns the names of the sections that `find_table` reads, among those present."""
    names = set(present)
    tables = names.intersection(GO_TABLE_SECTIONS) or {_SHARED_SECTION}
    # From Go 1.26 moduledata has a section, and the trees are in the table's.
    rest = {".go.module"} if ".go.module" in names else {".noptrdata", ".rodata", _SHARED_SECTION}
    return names & {".go.buildinfo", *tables, *rest, *_RELOCATIONS}


def find_table(elf: ElfFile) -> Pclntab:
    """Finds the table, even without symbols. Raises `BadElf`, `SectionOverLimit` or `DAMAGE`."""
    for address, table in _tables(elf):
        for words in islice(_module_candidates(elf, address), _MOST_CANDIDATES):
            text = words[_TEXT]
            stated = words[_NAMES] - address, words[_MIN_PC] - text, words[_MAX_PC] - text
            if stated == (table.names_at, table.entries[0], table.entries[-1]):
                table.text, table.trees = text, _find_trees(elf, table, words[_FIRST_GOFUNC:])
                return table
    raise BadPclntab("the runtime's record of it is missing")


def restored_layout(elf: ElfFile) -> Layout:
    """Returns the layout of a file that lost its code sections, with the code as long as it was.

    Go's table says where the code ended. Raises as `find_table` does.
    """
    table = find_table(elf)
    end = table.text + table.entries[-1]
    segments = (
        segment._replace(memory_size=end - segment.elf_address) if segment.executable else segment
        for segment in elf.layout.segments
    )
    return elf.layout._replace(segments=tuple(segments))


def _tables(elf: ElfFile) -> Iterator[tuple[int, Pclntab]]:
    """Yields each candidate for the table, with its address."""
    if section := next(filter(None, map(elf.section, GO_TABLE_SECTIONS)), None):
        yield section.elf_address, Pclntab(_read(elf, section))
    elif shared := elf.section(_SHARED_SECTION):
        data = _read(elf, shared)
        for match in islice(_OPENING.finditer(data), _MOST_CANDIDATES):
            with suppress(*DAMAGE):
                yield shared.elf_address + match.start(), Pclntab(data[match.start() :])
        if _OLD_OPENING.search(data):
            raise OldPclntab


def _module_candidates(elf: ElfFile, table_address: int) -> Iterator[list[int]]:
    """Yields the words at each pointer to the table, since moduledata starts with one."""
    section = elf.section(".go.module") or elf.section(".noptrdata")
    if section is None:
        return
    data = bytearray(_read(elf, section))
    yield from _at_pointers(data, table_address)
    # In a PIE, lld leaves every pointer 0 and has its value only in a relocation.
    for relocations in filter(None, map(elf.section, _RELOCATIONS)):
        stored = _read(elf, relocations)
        whole = len(stored) - len(stored) % _RELOCATION.size
        for address, value in _RELOCATION.iter_unpack(stored[:whole]):
            if 0 <= (at := address - section.elf_address) <= len(data) - 8:
                data[at : at + 8] = value.to_bytes(8, "little")
        yield from _at_pointers(data, table_address)


def _at_pointers(data: bytearray, address: int) -> Iterator[list[int]]:
    pointer, at = address.to_bytes(8, "little"), -1
    while 0 <= (at := data.find(pointer, at + 1)) <= len(data) - _MODULE.size:
        yield list(_MODULE.unpack_from(data, at))


def _find_trees(elf: ElfFile, table: Pclntab, words: list[int]) -> memoryview | None:
    """Returns Go's trees of inlined calls, or None if none of moduledata's `words` points there."""
    functions = map(table.function, range(len(table.entries) - 1))
    with_trees = (function for function in functions if function.inline_tree != _ABSENT)
    tested = list(islice(with_trees, _TREES_TESTED))
    for address in words:
        for section in elf.sections:
            offset = address - section.elf_address
            if not (section.elf_address and section.has_bytes and 0 <= offset < section.size):
                continue
            for function in tested:
                at = offset + function.inline_tree
                if at + table.inlined_call.size > section.size:
                    break
                stored = elf.read(section.file_offset + at, table.inlined_call.size)
                name, call_offset = table.inlined_call.unpack(stored)
                if not (name and table.is_name(name) and call_offset < function.size):
                    break
            else:
                return memoryview(_read(elf, section))[offset:]
    return None


def _read(elf: ElfFile, section: Section) -> bytes:
    if section.size > limits.UNIT_BYTES:
        raise SectionOverLimit(section.name, limits.UNIT_BYTES)
    return elf.read(section.file_offset, section.size)


def find_chains(table: Pclntab, addresses: Iterable[ElfAddress]) -> tuple[_Chains, bool]:
    """Returns frames for the sorted addresses that have any, and whether it skipped damage."""
    entries = table.entries
    chains: _Chains = {}
    damaged = False
    for index, inside in groupby(addresses, lambda at: bisect_right(entries, at - table.text) - 1):
        if 0 <= index < len(entries) - 1:
            try:
                chains.update(_frames(table, index, inside))
            except DAMAGE:
                damaged = True
    return chains, damaged


def _frames(table: Pclntab, index: int, addresses: Iterable[ElfAddress]) -> _Chains:
    function, entry = table.function(index), table.text + table.entries[index]
    files, lines, inline_indexes = (
        table.values(offset, function.size)
        for offset in (function.files, function.lines, function.inline_indexes)
    )

    def frame(name: int, offset: int) -> Frame:
        line = max(lines.at(offset), 0) & 0xFFFFFFFF
        return Frame(table.name(name), table.file(function, files.at(offset)), line)

    chains: _Chains = {}
    for address in addresses:
        offset = address - entry
        chain: list[Frame] = []
        if lines.at(offset) < 0:
            continue
        if table.trees is None and inline_indexes.at(offset) >= 0:
            # The file has lost its .rodata. The line is that of an inlined call, which has no name.
            chains[address] = (Frame(table.name(function.name)),)
            continue
        while (call := inline_indexes.at(offset)) >= 0:
            if table.trees is None or function.inline_tree == _ABSENT:
                raise BadPclntab("a function's inlined calls are missing")
            if len(chain) == _DEEPEST_INLINING:
                raise BadPclntab("a function's inlined calls form a loop")
            at = function.inline_tree + call * table.inlined_call.size
            name, call_offset = table.inlined_call.unpack_from(table.trees, at)
            chain.append(frame(name, offset))
            offset = call_offset
        chains[address] = (*chain, frame(function.name, offset))
    return chains
