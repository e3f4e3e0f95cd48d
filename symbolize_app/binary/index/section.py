"""Copies an ELF file with an index added. No byte that a loader or a debugger reads is moved.

The index goes behind the file's last byte, followed by new tables of section names and headers.
"""

from __future__ import annotations

import struct
from typing import IO

from symbolize_app.binary.elf import INDEX_SECTION, ElfFile
from symbolize_app.util.limits import MIB

_ROW = struct.Struct("<IIQQQQIIQQ")  # Elf64_Shdr
_OFFSET, _SIZE, _LINK = 4, 5, 6  # fields of a row
_TABLE_OFFSET_AT, _COUNT_AT = 40, 60  # in the file's header
_PROGBITS = 1
_IN_FIRST_ROW = 0xFFFF
_MOST_IN_HEADER = 0xFF00


def copy_with_index(elf: ElfFile, index: bytes, output: IO[bytes]) -> None:
    """An index that the file has already is replaced. Raises `BadElf` or `OSError`."""
    sections, header = elf.sections, elf.header
    table = elf.read(header.e_shoff, len(sections) * _ROW.size)
    rows = [list(row) for row in _ROW.iter_unpack(table)]
    names_row = rows[rows[0][_LINK] if header.e_shstrndx == _IN_FIRST_ROW else header.e_shstrndx]
    names = elf.read(names_row[_OFFSET], names_row[_SIZE])
    kept = elf.size
    number = next((at for at, each in enumerate(sections) if each.name == INDEX_SECTION), len(rows))
    if number == len(rows):
        rows.append([len(names)])
        names += INDEX_SECTION.encode() + b"\0"
    elif _ends_with_index(elf, rows[number], names_row):
        kept = rows[number][_OFFSET]

    rows[number] = [rows[number][0], _PROGBITS, 0, 0, kept, len(index), 0, 0, 1, 0]
    names_row[_OFFSET], names_row[_SIZE] = kept + len(index), len(names)
    table_offset = _aligned(kept + len(index) + len(names))
    count = len(rows)
    if count >= _MOST_IN_HEADER or not header.e_shnum:
        rows[0][_SIZE], count = count, 0

    for offset in range(0, kept, MIB):
        output.write(elf.read(offset, min(MIB, kept - offset)))
    output.write(index)
    output.write(names.ljust(table_offset - kept - len(index), b"\0"))
    output.write(b"".join(_ROW.pack(*row) for row in rows))
    output.seek(_TABLE_OFFSET_AT)
    output.write(table_offset.to_bytes(8, "little"))
    output.seek(_COUNT_AT)
    output.write(count.to_bytes(2, "little"))


def _ends_with_index(elf: ElfFile, index_row: list[int], names_row: list[int]) -> bool:
    """Whether only the two tables lie behind it, as this module leaves them."""
    return bool(
        names_row[_OFFSET] == index_row[_OFFSET] + index_row[_SIZE]
        and elf.header.e_shoff == _aligned(names_row[_OFFSET] + names_row[_SIZE])
        and elf.size == elf.header.e_shoff + len(elf.sections) * _ROW.size
    )


def _aligned(offset: int) -> int:
    return offset + -offset % 8
