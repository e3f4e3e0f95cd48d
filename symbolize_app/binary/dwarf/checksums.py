"""Reads the MD5 of source files from DWARF 5's line tables. Only clang writes it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.forms import AttributeValues, EntryFormat
from symbolize_app.binary.dwarf.lines import LineTable
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import DwarfFile
from symbolize_app.binary.elf import ElfFile
from symbolize_app.util.utf8 import decode


def source_md5s(elf: ElfFile) -> dict[str, set[bytes]]:
    """Returns the 16-byte digests recorded for each path, which is spelled as in a frame.

    A path with none is left out. One has several if units were built from different versions of
    it. This reads all line tables. Raises `BadElf`.
    """
    found: dict[str, set[bytes]] = {}
    with suppress(*DAMAGE):  # what was found before the damage still holds
        file = DwarfFile(elf.stream, find_dwarf(elf))
        for data, offset_size, position in file.line.tables():
            if data.startswith(b"\5\0", position):  # the version
                for path, digest in _digests(file, LineTable(data, offset_size, position)):
                    found.setdefault(path, set()).add(digest)
    return found


def _digests(file: DwarfFile, table: LineTable) -> Iterator[tuple[str, bytes]]:
    def text(row: EntryFormat, values: AttributeValues, content: int) -> bytes:
        slot = row.slots.get(content)
        if slot and slot.form == dw.FORM_LINE_STRP:
            return file.line_str.string(values[slot.position])
        return values[slot.position] if slot and slot.form == dw.FORM_STRING else b""

    md5 = table.file_row.slots.get(dw.LNCT_MD5)
    if md5 and md5.form == dw.FORM_DATA16 and table.files:
        compiled_in = text(table.folder_row, table.folders[0], dw.LNCT_PATH)
        for index, values in enumerate(table.files):
            path = posixpath.join(*table.path(text, compiled_in, index))
            yield decode(path), values[md5.position].to_bytes(16, "little")
