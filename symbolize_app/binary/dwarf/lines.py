"""Line programs: a state machine whose rows give the file and line at each address.

A program is a series of sequences, often one to a function, each starting from a clean state.
We run only those that hold our addresses, and only as far as the last of these.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from symbolize_app.binary.dwarf.constants import (
    LNE_END_SEQUENCE,
    LNE_SET_ADDRESS,
    LNS_ADVANCE_LINE,
    LNS_ADVANCE_PC,
    LNS_CONST_ADD_PC,
    LNS_COPY,
    LNS_EXTENDED,
    LNS_FIXED_ADVANCE_PC,
    LNS_NEGATE_STMT,
    LNS_SET_COLUMN,
    LNS_SET_FILE,
)
from symbolize_app.binary.dwarf.encoding import LEB_PATTERN, BadDwarf
from symbolize_app.binary.dwarf.line_header import LineTable

LineRow = tuple[int, int]  # the file's index and the line's number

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


def find_lines(table: LineTable, addresses: Sequence[int], code_start: int) -> dict[int, LineRow]:
    """The row at each of the sorted addresses that has one."""
    found: dict[int, LineRow] = {}
    program = memoryview(table.data)
    starts = _sequence_starts(table)
    bounds = [*sorted(starts), _NEVER]
    for start, next_start in zip(bounds, bounds[1:]):
        inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, next_start)]
        if inside and start >= code_start:
            _run_sequence(table, iter(program[starts[start] :]), inside, code_start, found)
    # A sequence that opens in an unusual way is found only by running all those before it.
    if missing := [each for each in addresses if each not in found]:
        opcodes = iter(program[table.program_start :])
        missing.append(_NEVER)  # so that each sequence runs to its end
        while _run_sequence(table, opcodes, missing, code_start, found):
            pass
    return found


def row_addresses(table: LineTable) -> set[int]:
    """Every address at which `find_lines` may give another row than just before it."""
    rows = set(_sequence_starts(table))
    opcodes = iter(memoryview(table.data)[table.program_start :])
    while _run_sequence(table, opcodes, (), 0, {}, rows):
        pass
    return rows


def _sequence_starts(table: LineTable) -> dict[int, int]:
    """Positions by address. Where the linker folded functions, the first is the one it kept."""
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
    found: dict[int, LineRow],
    rows: set[int] | None = None,
) -> bool:
    """Runs until the last address is passed. True if it reached the sequence's end instead.

    Given `rows`, it only adds the address of each row to them.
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
    """How far each opcode from `opcode_base` up moves the address, and the line."""
    steps = [divmod(opcode - opcode_base, line_range) for opcode in range(256)]
    return [each[0] * instruction_size for each in steps], [line_base + each[1] for each in steps]


def _unsigned(byte: int, opcodes: Iterator[int]) -> tuple[int, int]:
    """The LEB128 number that starts with `byte`, and its width in bits."""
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
