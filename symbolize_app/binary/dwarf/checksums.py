"""Reads the MD5 of source files from DWARF 5's line tables. Only clang writes it."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import DAMAGE, LONGEST_LENGTH, read_length, read_uint
from symbolize_app.binary.dwarf.forms import AttributeValues, EntryFormat, UnitEncoding
from symbolize_app.binary.dwarf.lines import read_table
from symbolize_app.binary.dwarf.sections import DwarfSections, find_dwarf
from symbolize_app.binary.dwarf.units import number
from symbolize_app.util.utf8 import decode

if TYPE_CHECKING:
    from symbolize_app.binary.elf import ElfFile

_OPCODE_BASE_AT = 5  # past the header's length


def source_md5s(elf: ElfFile, paths: Collection[str] | None = None) -> dict[str, set[bytes]]:
    """Returns the 16-byte digests recorded for each path, which is spelled as in a frame.

    A path with none is left out. One has several if units were built from different versions of
    it. This reads all line tables, so ask for all paths at once; None is every path.
    Raises `BadElf`.
    """
    found: dict[str, set[bytes]] = {}
    with suppress(*DAMAGE):  # what was found before the damage still holds
        sections = DwarfSections(elf.stream, find_dwarf(elf))
        offset = 0
        while offset < sections.line.size:
            size, offset_size, start = read_length(sections.line.read(offset, LONGEST_LENGTH))
            if sections.line.number(offset + start, 2) == 5:
                table = sections.line.read(offset, size)
                for path, digest in _digests(sections, table, start + 4, offset_size):
                    if paths is None or path in paths:
                        found.setdefault(path, set()).add(digest)
            offset += size
    return found


def _digests(
    sections: DwarfSections, table: bytes, position: int, offset_size: int
) -> Iterator[tuple[str, bytes]]:
    def path(row: EntryFormat, values: AttributeValues) -> str:
        slot = row.slots.get(dw.LNCT_PATH)
        if slot and slot.form == dw.FORM_LINE_STRP:
            return decode(sections.line_str.string(values[slot.position]))
        return decode(values[slot.position]) if slot and slot.form == dw.FORM_STRING else ""

    position += offset_size + _OPCODE_BASE_AT
    position += read_uint(table, position, 1)[0]  # past the number of operands of each opcode
    folder_row, folders, position = read_table(table, position, UnitEncoding(5, offset_size))
    file_row, files, _ = read_table(table, position, UnitEncoding(5, offset_size))
    md5 = file_row.slots.get(dw.LNCT_MD5)
    if md5 is None or md5.form != dw.FORM_DATA16:
        return
    folder_paths = [path(folder_row, folder) for folder in folders]
    for file in files:
        index = number(file_row, file, dw.LNCT_DIRECTORY_INDEX) or 0
        parts = folder_paths[0] if index else "", folder_paths[index], path(file_row, file)
        yield posixpath.join(*parts), file[md5.position].to_bytes(16, "little")
