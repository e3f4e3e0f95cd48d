"""Reads line tables: a header with the files, and a program that gives each address its line.

A program is a series of sequences, often one to a function, each starting from a clean state.
We run only those that hold our addresses, and only as far as the last of these.
"""

from __future__ import annotations

import posixpath
import re
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import DAMAGE, LEB_PATTERN, BadDwarf, read_uint, read_uleb
from symbolize_app.binary.dwarf.forms import AttributeValues, EntryFormat, UnitEncoding
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import DwarfFile, RawString, Unit, number
from symbolize_app.binary.elf import ElfFile
from symbolize_app.util.utf8 import decode

PathParts = tuple[RawString, ...]
"""Folders and a file name, to be joined; an absolute part drops those before it."""

LNS_EXTENDED = 0
LNS_COPY = 1
LNS_ADVANCE_PC = 2
LNS_ADVANCE_LINE = 3
LNS_SET_FILE = 4
LNS_SET_COLUMN = 5
LNS_NEGATE_STMT = 6
LNS_CONST_ADD_PC = 8
LNS_FIXED_ADVANCE_PC = 9
LNE_END_SEQUENCE = 1
LNE_SET_ADDRESS = 2

_CODING = struct.Struct("<xbBB")  # default_is_stmt, line_base, line_range, opcode_base
# Up to DWARF 4, a file has a name, a folder, a time and a size. A folder has only a name.
_OLD_FILE = re.compile(rb"([^\x00]+)\x00(N)NN|.+".replace(b"N", LEB_PATTERN), re.DOTALL)
_OLD_FIELDS = [
    ("DW_LNCT_path", "DW_FORM_string", 0),
    ("DW_LNCT_directory_index", "DW_FORM_udata", 0),
]
_OLD_ROW = EntryFormat(_OLD_FIELDS, UnitEncoding(4, 4))

_Text = TypeVar("_Text", bound=RawString)
_ReadText = Callable[[EntryFormat, AttributeValues, str], _Text]  # such as `Unit.text`


class LineTable:
    """Parses the header of a line table, whose length field ends at `position` in `data`."""

    def __init__(self, data: bytes, offset_size: int, position: int) -> None:
        self.data = data
        self._version, position = read_uint(data, position, 2)
        if self._version == 5:
            position += 2  # the sizes of an address and of a segment
        header_size, position = read_uint(data, position, offset_size)
        self.program_start = position + header_size
        self.instruction_size = data[position]
        position += 2 if self._version >= 4 else 1  # past the operations per instruction, for VLIW
        self.line_base, self.line_range, self.opcode_base = _CODING.unpack_from(data, position)
        has_opcodes = self.line_range and self.opcode_base
        if not (2 <= self._version <= 5 and has_opcodes and self.program_start <= len(data)):
            raise BadDwarf("a line table's header is damaged")
        position += _CODING.size
        self.operand_counts = b"\0" + data[position : position + self.opcode_base - 1]
        names = data[position + self.opcode_base - 1 : self.program_start]
        if self._version == 5:
            encoding = UnitEncoding(5, offset_size)
            self.folder_row, self.folders, position = _read_rows(names, 0, encoding)
            self.file_row, self.files, _ = _read_rows(names, position, encoding)
        else:  # two lists, which end in a zero and count from 1
            folders, has_end, names = (b"\0" + names).partition(b"\0\0")
            if not has_end:
                raise BadDwarf("a line table's folders do not end")
            self.folder_row = self.file_row = _OLD_ROW
            self.folders = [(folder,) for folder in folders.split(b"\0")]
            files = _OLD_FILE.findall(names)
            self.files = [(), *((name, read_uleb(folder, 0)[0]) for name, folder in files if name)]

    def path(self, text: _ReadText[_Text], base: _Text, index: int | None) -> tuple[_Text, ...]:
        """Returns the parts of file `index`'s path, or () for a bad index.

        `text` reads a string field, as `Unit.text` does. `base` is the compilation directory.
        """
        if index is None or not 0 <= index < len(self.files) or not (file := self.files[index]):
            return ()
        folder_index = number(self.file_row, file, "DW_LNCT_directory_index") or 0
        folder = text(self.folder_row, self.folders[folder_index], "DW_LNCT_path")
        name = text(self.file_row, file, "DW_LNCT_path")
        # In DWARF 5, folder 0 is itself the one that the unit was built in.
        return (base, folder, name) if folder_index or self._version < 5 else (folder, name)


def line_table(unit: Unit) -> LineTable | None:
    unit = unit.skeleton or unit
    offset = unit.root_number("DW_AT_stmt_list")
    return None if offset is None else LineTable(*unit.file.line.table_at(offset))


def _read_rows(
    data: bytes, position: int, encoding: UnitEncoding
) -> tuple[EntryFormat, list[AttributeValues], int]:
    """Reads DWARF 5's folders or files. Returns the format, the rows and the position after."""
    fields = []
    field_count, position = read_uint(data, position, 1)
    for _ in range(field_count):
        content, position = read_uleb(data, position)
        form, position = read_uleb(data, position)
        fields.append((dw.LINE_TABLE_CONTENTS[content], dw.FORMS[form], 0))
    row = EntryFormat(fields, encoding)
    count, position = read_uleb(data, position)
    if count > len(data):
        raise BadDwarf("a line table has more files than bytes")
    rows = []
    for _ in range(count):
        values, position = row.read(data, position)
        rows.append(values)
    return row, rows, position


def source_md5s(elf: ElfFile) -> dict[str, set[bytes]]:
    """Returns the 16-byte digests of the source files. Only clang's DWARF 5 has them.

    A path is spelled as in a frame, and has several digests if units were built from different
    versions of the file. This reads all line tables. Raises `BadElf`.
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
    def text(row: EntryFormat, values: AttributeValues, content: str) -> bytes:
        slot = row.slots.get(content)
        if slot and slot.form == "DW_FORM_line_strp":
            return file.line_str.string(values[slot.position])
        return values[slot.position] if slot and slot.form == "DW_FORM_string" else b""

    md5 = table.file_row.slots.get("DW_LNCT_MD5")
    if md5 and md5.form == "DW_FORM_data16" and table.files:
        compiled_in = text(table.folder_row, table.folders[0], "DW_LNCT_path")
        for index, values in enumerate(table.files):
            path = posixpath.join(*table.path(text, compiled_in, index))
            yield decode(path), values[md5.position].to_bytes(16, "little")


_Lines = dict[int, tuple[int, int]]  # by address, the file's index and the line's number

_NEVER = 1 << 200
_SIGNED = [*range(0x40), *range(-0x40, 0)]  # the value of a signed LEB128 number's last byte
# Opcodes that set the file, the column or a flag, and then DW_LNE_set_address.
_OPENING = rb"(?:[\x04\x05]N|[\x06\x07\x0a\x0b]|\x00\x02\x04.){0,8}\x00\x09\x02(.{8})".replace(
    b"N", LEB_PATTERN
)
_FIRST_SEQUENCE = re.compile(_OPENING, re.DOTALL)
# DW_LNE_end_sequence, where its zero cannot be an operand: the byte before it takes none, or is
# itself the operand of DW_LNS_advance_pc.
_LATER_SEQUENCE = re.compile(
    rb"\x00\x01\x01(?:(?<=[^\x00\x02-\x05\x0c]...)|(?<=[^\x00]\x02....))(?=%s)" % _OPENING,
    re.DOTALL,
)


def find_lines(table: LineTable, addresses: Sequence[int], code_start: int) -> _Lines:
    """Maps the sorted addresses to (file index, line), omitting unknown ones and discarded code."""
    found: _Lines = {}
    program = memoryview(table.data)
    starts = _sequence_starts(table)
    bounds = [*sorted(starts), _NEVER]
    for start, next_start in zip(bounds, bounds[1:]):
        inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, next_start)]
        if inside and start >= code_start:
            _run_sequence(table, iter(program[starts[start] :]), inside, code_start, found)
    # A sequence that opens in an unusual way is found only by running all those before it.
    if missing := [address for address in addresses if address not in found]:
        opcodes = iter(program[table.program_start :])
        missing.append(_NEVER)  # so that each sequence runs to its end
        while _run_sequence(table, opcodes, missing, code_start, found):
            pass
    return found


def row_addresses(table: LineTable) -> set[int]:
    """Returns every address at which the file or line may change."""
    rows = set(_sequence_starts(table))
    opcodes = iter(memoryview(table.data)[table.program_start :])
    while _run_sequence(table, opcodes, (), 0, {}, rows):
        pass
    return rows


def _sequence_starts(table: LineTable) -> dict[int, int]:
    """Maps each sequence's first address to its offset. Of duplicates (ICF), the first wins."""
    first = _FIRST_SEQUENCE.match(table.data, table.program_start)
    starts = {int.from_bytes(first[1], "little"): table.program_start} if first else {}
    for match in _LATER_SEQUENCE.finditer(table.data, table.program_start):
        starts.setdefault(int.from_bytes(match[1], "little"), match.end())
    return starts


def _run_sequence(
    table: LineTable,
    opcodes: Iterator[int],
    addresses: Sequence[int],
    code_start: int,
    found: _Lines,
    rows: set[int] | None = None,
) -> bool:
    """Runs one sequence of a line program, and puts each address's file and line in `found`.

    Returns True if the sequence ended before the last address. Given the set `rows`, it only
    collects the address of every row there.
    """
    opcode_base, instruction_size = table.opcode_base, table.instruction_size
    advances, line_steps = _special_opcodes(
        opcode_base, table.line_base, table.line_range, instruction_size
    )
    address, file, line = 0, 1, 1
    row_file, row_line = 0, 0
    index, target, ended = -1, -1, False  # the first row chooses the first target
    for opcode in opcodes:  # tested in the order of how often each occurs
        if opcode >= opcode_base:
            address += advances[opcode]
            line += line_steps[opcode]
        elif opcode == LNS_SET_COLUMN:
            while next(opcodes) >= 0x80:
                pass
            continue
        elif opcode == LNS_ADVANCE_LINE:
            if (low := next(opcodes)) < 0x80:
                line += _SIGNED[low]
            elif (high := next(opcodes)) < 0x80:
                line += low - 0x80 + _SIGNED[high] * 0x80
            else:
                line += low - 0x80 + _signed(high, opcodes) * 0x80
            continue
        elif opcode == LNS_NEGATE_STMT:
            continue
        elif opcode == LNS_SET_FILE:
            if (file := next(opcodes)) >= 0x80:
                file = _unsigned(file, opcodes)[0]
            continue
        elif opcode == LNS_COPY:
            pass
        elif opcode == LNS_CONST_ADD_PC:
            address += advances[255]
            continue
        elif opcode == LNS_EXTENDED:
            if (size := next(opcodes)) == 2:  # DW_LNE_set_discriminator, which gcc writes often
                next(opcodes)
                next(opcodes)
                continue
            operation = bytes(islice(opcodes, _unsigned(size, opcodes)[0] & 0xFFFF))
            if operation[0] == LNE_SET_ADDRESS:
                address = int.from_bytes(operation[1:], "little")
            if operation[0] != LNE_END_SEQUENCE:
                continue
            ended, target = True, -1
        else:
            if table.operand_counts[opcode]:
                address += _other_advance(table, opcode, opcodes)
            continue

        # A new row. The one before it holds every address below this one's.
        if address > target:
            if rows is not None:
                rows.add(address)
                if ended:
                    return True
                continue
            if index < 0:
                index = bisect_left(addresses, address if address >= code_start else _NEVER)
            while index < len(addresses) and (target := addresses[index]) < address:
                found.setdefault(target, (row_file, row_line))
                index += 1
            if ended or index == len(addresses):
                return ended
        row_file, row_line = file, line
    return False


def _other_advance(table: LineTable, opcode: int, opcodes: Iterator[int]) -> int:
    """Takes the operands of a rarer opcode, and returns how far it moves the address."""
    if opcode == LNS_ADVANCE_PC:
        return _unsigned(next(opcodes), opcodes)[0] * table.instruction_size
    if opcode == LNS_FIXED_ADVANCE_PC:
        return next(opcodes) | next(opcodes) << 8
    for _ in range(table.operand_counts[opcode]):
        _unsigned(next(opcodes), opcodes)
    return 0


@lru_cache(maxsize=16)
def _special_opcodes(
    opcode_base: int, line_base: int, line_range: int, instruction_size: int
) -> tuple[list[int], list[int]]:
    """Returns how far each opcode from `opcode_base` up moves the address and the line."""
    steps = [divmod(opcode - opcode_base, line_range) for opcode in range(256)]
    return [step[0] * instruction_size for step in steps], [line_base + step[1] for step in steps]


def _unsigned(byte: int, opcodes: Iterator[int]) -> tuple[int, int]:
    """Reads the LEB128 number that starts with `byte`. Returns it with its width in bits."""
    value, bits = byte & 0x7F, 7
    while byte >= 0x80:
        if bits > 64:
            raise BadDwarf("a number does not end")
        byte = next(opcodes)
        value |= (byte & 0x7F) << bits
        bits += 7
    return value, bits


def _signed(byte: int, opcodes: Iterator[int]) -> int:
    value, bits = _unsigned(byte, opcodes)
    return value - (value << 1 & 1 << bits)
