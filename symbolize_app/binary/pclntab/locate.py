"""Finds the table in a file that has no symbols, and the two addresses that it counts from.

Both are in the runtime's moduledata: `text`, where Go's code starts, which under cgo is not the
start of .text; and `gofunc`, where the trees of inlined calls are.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from symbolize_app.binary.compression import SectionOverLimit
from symbolize_app.binary.elf import GO_TABLE_SECTIONS, ElfFile, Section
from symbolize_app.binary.layout import Layout
from symbolize_app.binary.pclntab.table import (
    DAMAGE,
    OLD_OPENING,
    OPENING,
    BadPclntab,
    OldPclntab,
    Pclntab,
)
from symbolize_app.util import limits

_MODULE = struct.Struct("<48Q")  # the start of runtime.moduledata
_NAMES, _MIN_PC, _MAX_PC, _TEXT = 1, 20, 21, 22  # its words
_FIRST_GOFUNC = 38  # in Go 1.18. Later versions put more words before it
_RELOCATION = struct.Struct("<Q8xQ")  # Elf64_Rela: the address and the addend
_TREES_TESTED = 32
_MOST_CANDIDATES = 16

_SHARED_SECTION = ".data.rel.ro"  # holds the table of a PIE that a C linker made, before Go 1.26
_RELOCATIONS = (".rela", ".rela.dyn")


class GoModule(NamedTuple):
    table: Pclntab
    text: int
    trees: memoryview | None  # the bytes from `gofunc` on, if the file has them


def needed_sections(present: Iterable[str]) -> set[str]:
    """Which of a file's sections `find_module` reads, given the names of all."""
    names = set(present)
    tables = names.intersection(GO_TABLE_SECTIONS) or {_SHARED_SECTION}
    # From Go 1.26 moduledata has a section, and the trees are in the table's.
    rest = {".go.module"} if ".go.module" in names else {".noptrdata", ".rodata", _SHARED_SECTION}
    return names & {".go.buildinfo", *tables, *rest, *_RELOCATIONS}


def find_module(elf: ElfFile) -> GoModule:
    """Raises `BadElf`, `SectionOverLimit` or one of `table.DAMAGE`."""
    for address, table in _tables(elf):
        for words in islice(_module_candidates(elf, address), _MOST_CANDIDATES):
            text = words[_TEXT]
            stated = words[_NAMES] - address, words[_MIN_PC] - text, words[_MAX_PC] - text
            if stated == (table.names_at, table.entries[0], table.entries[-1]):
                return GoModule(table, text, _find_trees(elf, table, words[_FIRST_GOFUNC:]))
    raise BadPclntab("the runtime's record of it is missing")


def restored_layout(elf: ElfFile) -> Layout:
    """Returns the layout of a file that lost its code sections, with the code as long as it was.

    Go's table says where the code ended. Raises as `find_module` does.
    """
    table, text, _ = find_module(elf)
    end = text + table.entries[-1]
    segments = (
        segment._replace(memory_size=end - segment.elf_address) if segment.executable else segment
        for segment in elf.layout.segments
    )
    return elf.layout._replace(segments=tuple(segments))


def _tables(elf: ElfFile) -> Iterator[tuple[int, Pclntab]]:
    """What may be the table, with its address."""
    for section in filter(None, map(elf.section, GO_TABLE_SECTIONS)):
        yield section.elf_address, Pclntab(_read(elf, section))
        return
    if shared := elf.section(_SHARED_SECTION):
        data = _read(elf, shared)
        for match in islice(OPENING.finditer(data), _MOST_CANDIDATES):
            try:
                yield shared.elf_address + match.start(), Pclntab(data[match.start() :])
            except DAMAGE:
                continue
        if OLD_OPENING.search(data):
            raise OldPclntab


def _module_candidates(elf: ElfFile, table_address: int) -> Iterator[list[int]]:
    """The words at each pointer to the table, as moduledata opens with one."""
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
    """Go moves `gofunc` within moduledata, so it is the word under which trees make sense."""
    functions = map(table.function, range(len(table.entries) - 1))
    tested = list(
        islice((each for each in functions if each.inline_tree is not None), _TREES_TESTED)
    )
    for address in words:
        for section in elf.sections:
            offset = address - section.elf_address
            if not (section.elf_address and section.has_bytes and 0 <= offset < section.size):
                continue
            for function in tested:
                at = offset + (function.inline_tree or 0)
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
