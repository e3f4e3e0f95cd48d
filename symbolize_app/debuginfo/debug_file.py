"""Describes the wanted build and its debug file, and checks that a file is of that build.

A file is checked before it is cached or used: it must be a whole ELF file with the wanted ID.
"""

from __future__ import annotations

import io
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import IO, NamedTuple

from symbolize_app.binary.dwarf.supplement import SupplementLink, file_id, find_link
from symbolize_app.binary.elf import INDEX_SECTION, MAGIC, BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem

GIVEN_SOURCE = "--symbols"


@dataclass(frozen=True)
class Wanted:
    build_id: str  # cleaned by `gnu_build_id`; empty for a build that has none
    name: str  # the mapping's base name
    system: bool = False  # a system library, which is not worth a long wait
    files: tuple[Path, ...] = ()  # given for a build with no ID, or named by a link to a dwz file
    may_use_index: bool = False  # whether an index may replace the DWARF


@dataclass(frozen=True)
class DebugFile:
    path: Path
    detail: Detail  # the most that it can give
    source: str = "local"  # for the run record, so never a local path or a credential
    scope: str | None = None  # the cache scope for its frames, or None if none may hold them
    supplement: Path | None = None  # the supplementary file (dwz)
    shortfall: tuple[Problem, ...] = ()  # why nothing better was found, if it gives too little
    is_indexed: bool = False  # its index is to be read, and it may hold nothing else


class Symbols(IntEnum):
    NONE = 0
    EXPORTED = 1  # .dynsym
    COMPACT = 2  # .gnu_debugdata, or Go's table
    ALL = 3  # .symtab


class Contents(NamedTuple):
    dwarf: bool = False  # or another source of lines and inlined calls for all of its code
    symbols: Symbols = Symbols.NONE
    code: bool = False
    has_index: bool = False  # it has a usable index, which replaces DWARF and symbols

    def worth(self, detail: Detail) -> tuple[bool, Symbols]:
        """Returns a sort key: having lines wins if `detail` asks for them, then more symbols."""
        has_lines = (self.dwarf or self.has_index) and detail >= Detail.INLINES
        return has_lines, Symbols.ALL if self.has_index else self.symbols

    def suffices(self, detail: Detail) -> bool:
        has_lines, symbols = self.worth(detail)
        return has_lines if detail >= Detail.INLINES else symbols is Symbols.ALL

    def needs_index(self, detail: Detail) -> bool:
        """Tells whether to read .symbolize_index. For names alone, a symbol table is smaller."""
        return self.has_index and (detail >= Detail.INLINES or self.symbols is not Symbols.ALL)

    def improves_on(self, other: Contents, detail: Detail) -> bool:
        return self.worth(detail) > other.worth(detail)


class Candidate(NamedTuple):
    """Describes a local or cached ELF file that is whole and has the wanted build ID."""

    path: Path
    contents: Contents
    supplement: SupplementLink | None
    source: str  # for the run record
    scope: str  # the cache scope in which to save what is learned from it


def accept(path: Path, wanted: Wanted, source: str, scope: str) -> Candidate:
    """Checks a file on disk. Raises `OSError`, or `BadElf` that says what the file is instead.

    A wanted build with no ID passes here, because the symbolizer checks such a file by its code.
    """
    with path.open("rb") as stream:
        _check_magic(stream.read(256))
    with open_elf(path) as elf:
        return Candidate(path, check_whole(elf, wanted), find_link(elf), source, scope)


def check_whole(elf: ElfFile, wanted: Wanted) -> Contents:
    """Returns what the file holds. Raises `BadElf` if it is cut short or of another build."""
    if wanted.build_id:
        _check_build_id(elf, wanted.build_id)
    stored = [section.file_offset + section.size for section in elf.sections if section.has_bytes]
    if max(stored, default=0) > elf.size:
        raise BadElf("the ELF file is cut short")
    tables = {
        ".symtab": Symbols.ALL,
        ".gnu_debugdata": Symbols.COMPACT,
        ".dynsym": Symbols.EXPORTED,
    }
    symbols = next((kind for name, kind in tables.items() if elf.section(name)), Symbols.NONE)
    if elf.has_go_table:
        symbols = max(symbols, Symbols.COMPACT)
    # A supplementary file (dwz) may hold nothing but strings.
    is_supplement = not elf.layout.segments and bool(elf.section(".debug_str"))
    has_index = wanted.may_use_index and bool(elf.section(INDEX_SECTION))
    return Contents(elf.detail >= Detail.INLINES or is_supplement, symbols, elf.has_code, has_index)


def check_start(head: bytes, build_id: str) -> ElfFile | None:
    """Checks a download's first bytes, and raises `BadElf` if they are of another file.

    Returns them as an ELF file if they have the wanted build ID, and None if they show no ID.
    """
    _check_magic(head)
    elf = ElfFile(io.BytesIO(head))
    try:
        if elf.build_id is None:  # Go's linker lists no program header for the GNU note
            return elf if build_id_note(build_id) in head else None
    except BadElf:  # the program headers lie further on
        return None
    _check_build_id(elf, build_id)
    return elf


def build_id_note(build_id: str) -> bytes:
    return struct.pack("<III4s", 4, len(build_id) // 2, 3, b"GNU") + bytes.fromhex(build_id)


def _check_magic(head: bytes) -> None:
    if not head:
        raise BadElf("an empty file")
    if not head.startswith(MAGIC):
        raise BadElf("a web page" if head.lstrip().startswith(b"<") else "not an ELF file")


def _check_build_id(elf: ElfFile, build_id: str) -> None:
    if (found := file_id(elf)) is None or unpadded(found) != build_id:
        raise BadElf(f"build {found[:64]}" if found else "a file with no build ID")


def checksum(stream: IO[bytes]) -> int:
    """Returns the CRC-32 of the rest of the stream, as .gnu_debuglink and the cache use it."""
    value = 0
    while chunk := stream.read(MIB):
        value = zlib.crc32(chunk, value)
    return value
