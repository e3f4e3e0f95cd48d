"""Reads an ELF file's headers and notes on demand, from any seekable stream."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS

from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import ElfAddress, FileOffset, Layout, Segment
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.utf8 import decode

MAGIC = b"\x7fELF"
INDEX_SECTION = ".symbolize_index"
GO_TABLE_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab")
_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_GNU_BUILD_ID = (b"GNU", 3)
_GO_BUILD_ID = (b"Go", 4)
_LARGEST_NOTE = 1 << 16
_IN_FIRST_SECTION = 0xFFFF  # SHN_XINDEX
_PF_X = 1
_SECTION_FIELDS = attrgetter("sh_type", "sh_flags", "sh_addr", "sh_offset", "sh_size", "sh_link")
_T = TypeVar("_T")


class BadElf(SymbolizeError):
    """The file is damaged, or is not a 64-bit little-endian ELF file."""


class Section(NamedTuple):
    name: str
    type: str | int  # "SHT_PROGBITS" and so on; a number where the type has no name
    flags: int
    elf_address: ElfAddress
    file_offset: FileOffset
    size: int  # as stored, so compressed where the section is
    link: int

    @property
    def has_bytes(self) -> bool:
        """Tells whether the file holds the section's content, and not just its header."""
        return self.type not in ("SHT_NOBITS", "SHT_NULL") and self.size > 0

    @property
    def is_code(self) -> bool:
        return bool(self.flags & SH_FLAGS.SHF_EXECINSTR)

    @property
    def compressed(self) -> bool:
        return bool(self.flags & SH_FLAGS.SHF_COMPRESSED)


class ElfFile:
    """Reads an ELF file. Any member may raise `BadElf`. `layout` needs only the file's start.

    pyelftools' `ELFFile` is not used: it imports a DWARF reader and seeks to the section table.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.size = stream.seek(0, io.SEEK_END)
        identity = self.read(0, min(6, self.size))
        if not identity.startswith(MAGIC):
            raise BadElf("not an ELF file")
        if identity[4:] != b"\x02\x01":
            kind = "32-bit" if identity[4:5] == b"\x01" else "big-endian or damaged"
            raise BadElf(f"a {kind} ELF file, and only 64-bit little-endian ones are read")
        (self.header,) = self._table(_structs().Elf_Ehdr, 0, 1)

    def read(self, file_offset: int, size: int) -> bytes:
        if file_offset + size <= self.size:
            self.stream.seek(file_offset)
            if len(data := self.stream.read(size)) == size:
                return data
        raise BadElf("the ELF file is cut short")

    @cached_property
    def layout(self) -> Layout:
        """Returns the segments. In a debug file only their addresses and memory sizes are true."""
        segments = tuple(
            Segment(row.p_offset, row.p_vaddr, row.p_filesz, row.p_memsz, bool(row.p_flags & _PF_X))
            for row in self._program_headers("PT_LOAD")
        )
        return Layout(_MACHINES.get(self.header.e_machine, str(self.header.e_machine)), segments)

    @cached_property
    def sections(self) -> list[Section]:
        """Returns the sections in file order, so that a section's index is its position."""
        header, shape = self.header, _structs().Elf_Shdr
        if not header.e_shoff:
            return []
        # Past 65,279 sections, their count and the name table's index move into the first one.
        (first,) = self._table(shape, header.e_shoff, 1)
        rows = self._table(shape, header.e_shoff, header.e_shnum or first.sh_size)
        names_at = first.sh_link if header.e_shstrndx == _IN_FIRST_SECTION else header.e_shstrndx
        if names_at >= len(rows):
            raise BadElf("the ELF file has no table of section names")
        names = self.read(rows[names_at].sh_offset, rows[names_at].sh_size)
        return [
            Section(decode(names[row.sh_name : names.find(0, row.sh_name)]), *_SECTION_FIELDS(row))
            for row in rows
        ]

    def section(self, name: str) -> Section | None:
        """Returns the section of that name, if this file holds its bytes."""
        return next((part for part in self.sections if part.name == name and part.has_bytes), None)

    @property
    def has_code(self) -> bool:
        """Tells whether the file holds machine code, which a separate debug file does not."""
        if code := [section for section in self.sections if section.is_code]:
            return any(section.has_bytes for section in code)
        return not self.has_go_table and any(segment.file_size for segment in self.layout.code)

    @property
    def lost_its_code_sections(self) -> bool:
        """Tells whether objcopy took `.text` out of a Go binary, and so shrank its segment."""
        return self.has_go_table and not any(section.is_code for section in self.sections)

    @property
    def has_dwarf(self) -> bool:
        return bool(self.section(".debug_info") or self.section(".zdebug_info"))

    @property
    def has_all_symbols(self) -> bool:
        """Tells whether the file has both DWARF and .symtab, and so was never stripped."""
        return self.has_dwarf and bool(self.section(".symtab"))

    @property
    def has_go_table(self) -> bool:
        """Tells whether the file has Go's table, which a C linker may merge into .data.rel.ro."""
        is_merged = self.section(".go.buildinfo") and self.section(".data.rel.ro")
        return bool(is_merged or any(map(self.section, GO_TABLE_SECTIONS)))

    @property
    def detail(self) -> Detail:
        """Returns what the file gives for all its code: inlined calls, only names, or nothing."""
        has_c_code = any(section.name == ".eh_frame" for section in self.sections)
        if self.has_dwarf or (self.has_go_table and not has_c_code):
            return Detail.INLINES
        tables = (".symtab", ".gnu_debugdata", ".dynsym")
        return Detail.NAMES if self.has_go_table or any(map(self.section, tables)) else Detail.NONE

    @property
    def build_id(self) -> str | None:
        """Returns the GNU build ID in lowercase hex, or None if the file has none."""
        return self._notes.get(_GNU_BUILD_ID, b"").hex() or None

    @property
    def go_build_id(self) -> str | None:
        return decode(self._notes.get(_GO_BUILD_ID, b"").rstrip(b"\0")) or None

    def _program_headers(self, kind: str) -> list[Any]:
        rows = self._table(_structs().Elf_Phdr, self.header.e_phoff, self.header.e_phnum)
        return [row for row in rows if row.p_type == kind]

    @cached_property
    def _notes(self) -> dict[tuple[bytes, int], bytes]:
        try:
            spans = [(s.file_offset, s.size) for s in self.sections if s.type == "SHT_NOTE"]
        except BadElf:  # only the start of the file is at hand
            spans = []
        spans = spans or [(row.p_offset, row.p_filesz) for row in self._program_headers("PT_NOTE")]
        notes: dict[tuple[bytes, int], bytes] = {}
        for file_offset, size in spans:
            if size <= _LARGEST_NOTE and file_offset + size <= self.size:
                notes.update(parse_notes(self.read(file_offset, size)))
        return notes

    def _table(self, shape: Any, file_offset: int, count: int) -> list[Any]:
        from elftools.construct import ConstructError

        stream = io.BytesIO(self.read(file_offset, count * shape.sizeof()))
        try:
            return [shape.parse_stream(stream) for _ in range(count)]
        except (ELFError, ConstructError) as error:
            raise BadElf("the ELF headers are damaged") from error


@cache
def _structs() -> Any:
    """Builds pyelftools' parsers once, and late: worker processes start sooner without them."""
    from elftools.elf.structs import ELFStructs

    structs: Any = ELFStructs(little_endian=True, elfclass=64)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def parse_notes(data: bytes) -> dict[tuple[bytes, int], bytes]:
    """Returns a section's notes, by (owner, type). Stops at the first that is cut short."""
    notes = {}
    position = 0
    while position + 12 <= len(data):
        owner_size, size, note_type = struct.unpack_from("<III", data, position)
        start = position + 12 + (owner_size + 3 & ~3)
        if start + size > len(data):
            break
        owner = data[position + 12 : position + 12 + owner_size].rstrip(b"\0")
        notes[owner, note_type] = data[start : start + size]
        position = start + (size + 3 & ~3)
    return notes


@contextmanager
def open_elf(path: Path) -> Iterator[ElfFile]:
    """Opens the file for the length of the block. Raises `OSError` or `BadElf`."""
    with path.open("rb") as stream:
        yield ElfFile(stream)


def read_elf(path: Path, read: Callable[[ElfFile], _T]) -> _T:
    """Calls `read` on the file, and then closes it. Raises `OSError` or `BadElf`."""
    with open_elf(path) as elf:
        return read(elf)
