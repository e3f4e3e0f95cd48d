"""Builds a small, valid ELF file from the sections of a large one that symbolization reads.

It is shaped like the output of `objcopy --only-keep-debug`: every program header and section keeps
its addresses, its size in memory and its index, and what is left out holds no bytes. To fetch
another kind of section, name it in `_needed_names`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple, Union

from elftools.elf.constants import SH_FLAGS
from elftools.elf.enums import ENUM_SH_TYPE_BASE, ENUM_ST_INFO_TYPE

from symbolize_app.binary import pclntab
from symbolize_app.binary.elf import INDEX_SECTION, BadElf, ElfFile
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.sources import SMALL_GAP, Span, join_spans

_DWARF = "abbrev addr aranges info line line_str ranges rnglists str str_offsets sup"
_LARGEST_NOTE = 65536

Piece = Union[bytes, Span]
"""Bytes to write, or a span of the original to copy."""

BUILD_ID_NOTE = ".note.gnu.build-id"
_SYMBOL = struct.Struct("<IBBHQQ")

_FILE_HEADER_SIZE, _PROGRAM_HEADER_SIZE = 64, 56
_ROW = struct.Struct("<IIQQQQIIQQ")
_TYPES: Mapping[str, Any] = ENUM_SH_TYPE_BASE
_ALIGNMENT = 64
_MOST_SECTIONS = 1000
_RESERVED_INDEXES = 0xFF00
# The table of section names in a file that `finish_elf` makes.
_NAMES = f"\0.text\0{BUILD_ID_NOTE}\0.symtab\0.strtab\0{INDEX_SECTION}\0.shstrtab\0".encode()


def _needed_names(elf: ElfFile, detail: Detail) -> set[str]:
    has_symtab = elf.section(".symtab")
    names = {".symtab", ".symtab_shndx"} if has_symtab else {".dynsym", ".gnu_debugdata"}
    if detail >= Detail.INLINES:
        names.update(f".{z}debug_{name}" for z in ("", "z") for name in _DWARF.split())
        names.add(".gnu_debugaltlink")
    if not elf.has_dwarf and elf.has_go_table:  # at any detail, as it may hold the only names
        names.update(pclntab.needed_sections(section.name for section in elf.sections))
    return names


def _needed_sections(elf: ElfFile, names: set[str]) -> set[int]:
    """Returns the indexes of the named sections, of their string tables and of the notes."""
    needed = set()
    for index, section in enumerate(elf.sections):
        is_note = section.type == "SHT_NOTE" and section.size <= _LARGEST_NOTE
        if section.has_bytes and (section.name in names or is_note):
            needed.add(index)
            if section.type in ("SHT_SYMTAB", "SHT_DYNSYM") and section.link < len(elf.sections):
                needed.add(section.link)
    return needed


class _SectionHeader(NamedTuple):
    name: int = 0
    type: int = 0
    flags: int = 0
    elf_address: int = 0
    file_offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


def plan_slim_copy(elf: ElfFile, detail: Detail, only_index: bool = False) -> list[Piece]:
    """Plans a copy of an ELF file with only the sections that `detail` needs. Raises `BadElf`.

    The plan lists the copy's pieces in order: literal bytes, and spans of the original to fetch.
    With `only_index`, the copy has .symbolize_index in place of the symbols and the DWARF.
    """
    table = elf.read(elf.header.e_shoff, len(elf.sections) * _ROW.size)
    rows = [_SectionHeader(*fields) for fields in _ROW.iter_unpack(table)]
    kept = _needed_sections(elf, {INDEX_SECTION} if only_index else _needed_names(elf, detail))
    if len(kept) > _MOST_SECTIONS:
        raise BadElf("too many sections of one name")
    kept.add(rows[0].link if elf.header.e_shstrndx == 0xFFFF else elf.header.e_shstrndx)

    spans = {index: Span(rows[index].file_offset, rows[index].size) for index in kept}
    pieces: list[Piece] = []
    position = headers_size(elf)
    offsets = {}
    for run in join_spans(spans.values(), SMALL_GAP):
        padding = (run.offset - position) % _ALIGNMENT
        pieces += [bytes(padding), run]
        position += padding
        for span in spans.values():
            if run.offset <= span.offset <= run.end:
                offsets[span] = position + span.offset - run.offset
        position += run.size
    padding = -position % 8
    rows = [
        row._replace(file_offset=offsets[spans[at]]) if at in kept else _emptied(row)
        for at, row in enumerate(rows)
    ]
    front = _headers(elf, position + padding, elf.header.e_shnum, elf.header.e_shstrndx)
    return [front, *pieces, bytes(padding) + _pack(rows)]


def headers_size(elf: ElfFile) -> int:
    return _FILE_HEADER_SIZE + int(elf.header.e_phnum) * _PROGRAM_HEADER_SIZE


def piece_size(piece: Piece) -> int:
    return piece.size if isinstance(piece, Span) else len(piece)


def _emptied(row: _SectionHeader) -> _SectionHeader:
    if row.type == _TYPES["SHT_NULL"]:
        return row
    return row._replace(
        type=_TYPES["SHT_NOBITS"],
        flags=row.flags & ~(SH_FLAGS.SHF_COMPRESSED | SH_FLAGS.SHF_GROUP),
        file_offset=0,
        size=row.size if row.flags & SH_FLAGS.SHF_ALLOC else 0,
    )


def _headers(elf: ElfFile, table_offset: int, section_count: int, names_index: int) -> bytes:
    count = elf.header.e_phnum
    front = bytearray(elf.read(0, _FILE_HEADER_SIZE))
    struct.pack_into("<QQ", front, 32, _FILE_HEADER_SIZE if count else 0, table_offset)
    struct.pack_into("<HHH", front, 58, _ROW.size, section_count, names_index)
    front += elf.read(elf.header.e_phoff, count * _PROGRAM_HEADER_SIZE)
    for start in range(_FILE_HEADER_SIZE, len(front), _PROGRAM_HEADER_SIZE):
        struct.pack_into("<Q", front, start + 32, 0)  # p_filesz
    return bytes(front)


def _pack(rows: Iterable[_SectionHeader]) -> bytes:
    return b"".join(_ROW.pack(*row) for row in rows)


def finish_elf(output: BinaryIO, start: ElfFile, placed: dict[str, Span]) -> None:
    """Writes the headers that make an ELF file of sections that were fetched without them.

    `placed` says where the sections lie in `output`, which begins with `headers_size` spare bytes.
    `start` holds only the original's first bytes. Raises `BadElf`.
    """
    rows, local_count = [_SectionHeader()], 0
    placed = {**placed, ".shstrtab": Span(output.tell(), output.write(_NAMES))}
    if strings := placed.get(".strtab"):
        output.seek(strings.end - 1)
        if output.read(1) != b"\0":
            raise BadElf("a table of names that is cut short")
        rows, local_count = _sections_behind(_symbols(output, placed[".symtab"]), strings.size)
    for name, span in placed.items():
        row = _SectionHeader(_NAMES.index(name.encode()), _TYPES["SHT_STRTAB"], 0, 0, *span)
        if name == BUILD_ID_NOTE:
            row = row._replace(type=_TYPES["SHT_NOTE"], alignment=4)
        elif name == INDEX_SECTION:
            row = row._replace(type=_TYPES["SHT_PROGBITS"])
        elif name == ".symtab":  # its names are in the next section
            row = row._replace(type=_TYPES["SHT_SYMTAB"], link=len(rows) + 1, info=local_count)
            row = row._replace(alignment=8, entry_size=_SYMBOL.size)
        rows.append(row)
    end = output.seek(placed[".shstrtab"].end)
    table_offset = end + output.write(bytes(-end % 8))
    output.write(_pack(rows))
    output.seek(0)
    output.write(_headers(start, table_offset, len(rows), len(rows) - 1))


def _symbols(stream: BinaryIO, table: Span) -> Iterator[tuple[int, ...]]:
    if not table.size or table.size % _SYMBOL.size:
        raise BadElf("a symbol table that is cut short")
    step = _SYMBOL.size << 15
    stream.seek(table.offset)
    for offset in range(table.offset, table.end, step):
        yield from _SYMBOL.iter_unpack(stream.read(min(step, table.end - offset)))


def _sections_behind(
    symbols: Iterable[tuple[int, ...]], strings_size: int
) -> tuple[list[_SectionHeader], int]:
    """Makes up the section headers that a symbol table refers to, and counts its local symbols.

    Symbolizers look an address up by its section, but the server sent no section headers.
    """
    functions = (ENUM_ST_INFO_TYPE["STT_FUNC"], ENUM_ST_INFO_TYPE["STT_LOOS"])  # LOOS: IFUNC
    extents: dict[int, tuple[int, int]] = {}
    last_index = local_count = 0
    for name, info, _, index, start, size in symbols:
        if name >= strings_size or _RESERVED_INDEXES - 8 <= index < _RESERVED_INDEXES:
            raise BadElf("a symbol table that does not fit its names")
        local_count += info >> 4 == 0
        if 0 < index < _RESERVED_INDEXES:
            last_index = max(last_index, index)
            if info & 15 in functions:
                low, high = extents.get(index, (start, start))
                extents[index] = min(low, start), min(max(high, start + size), (1 << 64) - 1)
    rows = [
        _SectionHeader(),
        *[_SectionHeader(type=_TYPES["SHT_NOBITS"], flags=SH_FLAGS.SHF_ALLOC)] * last_index,
    ]
    for index, (low, high) in extents.items():
        flags = SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_EXECINSTR
        rows[index] = rows[index]._replace(flags=flags, elf_address=low, size=high - low)
    if extents:
        largest = max(sorted(extents), key=lambda index: rows[index].size)
        rows[largest] = rows[largest]._replace(name=_NAMES.index(b".text"))
    return rows, local_count
