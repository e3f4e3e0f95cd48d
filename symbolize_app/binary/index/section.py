"""Copies an ELF file with an index added. No byte that a loader or a debugger reads is moved.

The index goes behind the file's last byte, followed by new tables of section names and headers.
Four last bytes give the copy the CRC-32 of the original, by which a stripped binary's
`.gnu_debuglink` recognizes its debug file.
"""

from __future__ import annotations

import struct
import zlib
from typing import IO

from symbolize_app.binary.elf import INDEX_SECTION, ElfFile
from symbolize_app.util.limits import MIB

_ROW = struct.Struct("<IIQQQQIIQQ")  # Elf64_Shdr
_OFFSET, _SIZE, _LINK = 4, 5, 6  # fields of a row
_HEADER_BYTES = 64
_TABLE_OFFSET_AT, _COUNT_AT = 40, 60  # in the file's header
_PROGBITS = 1
_IN_FIRST_ROW = 0xFFFF
_MOST_IN_HEADER = 0xFF00
_CRC_POLYNOMIAL, _CRC_BYTES = 0xEDB88320, 4


def copy_with_index(elf: ElfFile, index: bytes, output: IO[bytes]) -> None:
    """Writes the copy, replacing any index that the file has. Raises `BadElf` or `OSError`."""
    sections, header = elf.sections, elf.header
    table = elf.read(header.e_shoff, len(sections) * _ROW.size)
    rows = [list(row) for row in _ROW.iter_unpack(table)]
    names_row = rows[rows[0][_LINK] if header.e_shstrndx == _IN_FIRST_ROW else header.e_shstrndx]
    names = elf.read(names_row[_OFFSET], names_row[_SIZE])
    kept = elf.size
    number = next(
        (at for at, section in enumerate(sections) if section.name == INDEX_SECTION), len(rows)
    )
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

    start = bytearray(elf.read(0, _HEADER_BYTES))
    original_crc = zlib.crc32(start)
    struct.pack_into("<Q", start, _TABLE_OFFSET_AT, table_offset)
    struct.pack_into("<H", start, _COUNT_AT, count)
    output.write(start)
    crc = zlib.crc32(start)
    for offset in range(_HEADER_BYTES, elf.size, MIB):
        block = elf.read(offset, min(MIB, elf.size - offset))
        original_crc = zlib.crc32(block, original_crc)
        block = block[: max(kept - offset, 0)]
        crc = zlib.crc32(block, crc)
        output.write(block)
    names = names.ljust(table_offset - kept - len(index), b"\0")
    for block in (index, names, b"".join(_ROW.pack(*row) for row in rows)):
        crc = zlib.crc32(block, crc)
        output.write(block)
    output.write(_bytes_that_change_crc(crc, original_crc))


def _bytes_that_change_crc(crc: int, wanted: int) -> bytes:
    """Returns the four bytes that, appended to data whose CRC-32 is `crc`, make it `wanted`.

    CRC-32 combines four bytes with its register by XOR and then shifts it 32 times. Each shift can
    be undone, so the register that must precede them follows from the one that must result.
    """
    register = wanted ^ 0xFFFF_FFFF
    for _ in range(8 * _CRC_BYTES):
        register = (register ^ _CRC_POLYNOMIAL) << 1 | 1 if register >> 31 else register << 1
    return (register ^ crc ^ 0xFFFF_FFFF).to_bytes(_CRC_BYTES, "little")


def _ends_with_index(elf: ElfFile, index_row: list[int], names_row: list[int]) -> bool:
    """Tells whether the file ends with the index, section names, headers and optional CRC bytes."""
    return bool(
        names_row[_OFFSET] == index_row[_OFFSET] + index_row[_SIZE]
        and elf.header.e_shoff == _aligned(names_row[_OFFSET] + names_row[_SIZE])
        and elf.size - elf.header.e_shoff - len(elf.sections) * _ROW.size in (0, _CRC_BYTES)
    )


def _aligned(offset: int) -> int:
    return offset + -offset % 8
