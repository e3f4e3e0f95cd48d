"""The header of a unit's line table: how its program is coded, and its files."""

from __future__ import annotations

import re
import struct

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import (
    LEB_PATTERN,
    LONGEST_LENGTH,
    BadDwarf,
    read_length,
    read_string,
    read_uint,
    read_uleb,
)
from symbolize_app.binary.dwarf.forms import (
    AttributeSpec,
    AttributeValues,
    EntryFormat,
    UnitEncoding,
)
from symbolize_app.binary.dwarf.units import RawString, Unit, number

PathParts = tuple[RawString, ...]
"""Folders and a file name, to be joined; an absolute part drops those before it."""

_CODING = struct.Struct("<xbBB")  # default_is_stmt, line_base, line_range, opcode_base
_OLD_FILE = re.compile(rb"([^\x00]+)\x00(N)NN".replace(b"N", LEB_PATTERN))  # then a time and a size


class LineTable:
    def __init__(self, unit: Unit, offset: int) -> None:
        size, offset_size, position = read_length(unit.sections.line.read(offset, LONGEST_LENGTH))
        self.data = data = unit.sections.line.read(offset, size)
        version, position = read_uint(data, position, 2)
        if not 2 <= version <= 5 or len(data) < size:
            raise BadDwarf("a line table's header is damaged")
        if version == 5:
            position += 2  # the sizes of an address and of a segment
        header_size, position = read_uint(data, position, offset_size)
        self.program_start = position + header_size
        self.instruction_size = data[position]
        position += 2 if version >= 4 else 1  # past the operations per instruction, for VLIW
        self.line_base, self.line_range, self.opcode_base = _CODING.unpack_from(data, position)
        if not self.line_range or not self.opcode_base or self.program_start > size:
            raise BadDwarf("a line table's header is damaged")
        position += _CODING.size
        self.operand_counts = b"\0" + data[position : position + self.opcode_base - 1]
        position += self.opcode_base - 1
        names = data[position : self.program_start]
        self._files = (
            _Files(unit, names, UnitEncoding(version, offset_size))
            if version == 5
            else _OldFiles(names)
        )
        self._compiled_in = unit.text(unit.root, unit.root_values, dw.AT_COMP_DIR)

    def path(self, file_index: int) -> PathParts:
        """Empty for an index that names no file."""
        return self._files.path(file_index, self._compiled_in)


class _OldFiles:
    """DWARF 2 to 4: two lists that end in a zero. Both count from 1."""

    def __init__(self, data: bytes) -> None:
        self._folders, position = [b""], 0
        while data[position]:
            folder, position = read_string(data, position)
            self._folders.append(folder)
        self._files: list[tuple[bytes, bytes]] = []
        position += 1
        while match := _OLD_FILE.match(data, position):
            self._files.append((match[1], match[2]))
            position = match.end()

    def path(self, index: int, compiled_in: RawString) -> PathParts:
        if not 1 <= index <= len(self._files):
            return ()
        name, folder = self._files[index - 1]
        return compiled_in, self._folders[read_uleb(folder, 0)[0]], name


class _Files:
    """DWARF 5: two tables that describe their own rows. Both count from 0."""

    def __init__(self, unit: Unit, data: bytes, encoding: UnitEncoding) -> None:
        self._unit = unit
        self._folder_row, self._folders, position = read_table(data, 0, encoding)
        self._file_row, self._files, _ = read_table(data, position, encoding)

    def path(self, index: int, compiled_in: RawString) -> PathParts:
        if not 0 <= index < len(self._files):
            return ()
        file = self._files[index]
        folder_index = number(self._file_row, file, dw.LNCT_DIRECTORY_INDEX) or 0
        folder = self._unit.text(self._folder_row, self._folders[folder_index], dw.LNCT_PATH)
        name = self._unit.text(self._file_row, file, dw.LNCT_PATH)
        # Folder 0 is the one that the unit was compiled in.
        return compiled_in if folder_index else b"", folder, name


def read_table(
    data: bytes, position: int, encoding: UnitEncoding
) -> tuple[EntryFormat, list[AttributeValues], int]:
    """DWARF 5's list of folders or of files: its format, its rows, and the position past it."""
    fields = []
    field_count, position = read_uint(data, position, 1)
    for _ in range(field_count):
        content, position = read_uleb(data, position)
        form, position = read_uleb(data, position)
        fields.append(AttributeSpec(content, form))
    row = EntryFormat(fields, (dw.LNCT_PATH, dw.LNCT_DIRECTORY_INDEX, dw.LNCT_MD5), encoding)
    count, position = read_uleb(data, position)
    if count > len(data):
        raise BadDwarf("a line table has more files than bytes")
    rows = []
    for _ in range(count):
        values, position = row.read(data, position)
        rows.append(values)
    return row, rows, position
