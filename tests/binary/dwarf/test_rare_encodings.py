"""What the format allows and the compilers of the fixtures do not emit."""

import io
import struct
from types import SimpleNamespace

import pytest
from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM, ENUM_DW_TAG
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.binary.compression import Codec, StoredSection
from symbolize_app.binary.dwarf.abbreviations import AbbreviationTable
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_sleb, read_uleb
from symbolize_app.binary.dwarf.forms import EntryFormat, UnitEncoding
from symbolize_app.binary.dwarf.lines import find_lines
from symbolize_app.binary.dwarf.ranges import entry_ranges
from symbolize_app.binary.dwarf.sections import StoredDwarf
from symbolize_app.binary.dwarf.units import DwarfFile

NUMBERS = ENUM_DW_TAG | ENUM_DW_AT | ENUM_DW_FORM
CODE_START = 0x1000
ALL_ONES = 2**64 - 1
seeded = settings(max_examples=60, derandomize=True, deadline=None)


def leb(value, signed=False):
    low, rest = value & 0x7F, value >> 7
    if rest == (-1 if signed and low & 0x40 else 0):
        return bytes([low])
    return bytes([low | 0x80]) + leb(rest, signed)


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def sections(**contents):
    stream, stored = io.BytesIO(), {}
    for name, data in contents.items():
        stored[name] = StoredSection(name, Codec.NONE, stream.tell(), len(data), len(data))
        stream.write(data)
    return DwarfFile(stream, StoredDwarf(stored, CODE_START))


@seeded
@given(st.integers(-(2**127), 2**127))
def test_leb128(value):
    signed, unsigned = leb(value, signed=True), leb(abs(value))
    assert read_sleb(b"." + signed, 1) == (value, 1 + len(signed))
    assert read_uleb(b"." + unsigned, 1) == (abs(value), 1 + len(unsigned))


def test_a_number_without_end():
    with pytest.raises(BadDwarf):
        read_uleb(b"\x80" * 99, 0)


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        ("DW_FORM_indirect", bytes([NUMBERS["DW_FORM_data2"], 1, 2])),
        ("DW_FORM_flag_present", b""),
        ("DW_FORM_strx3", b"abc"),
        ("DW_FORM_data16", bytes(16)),
        ("DW_FORM_block2", b"\x03\0abc"),
        ("DW_FORM_block4", b"\x03\0\0\0abc"),
        ("DW_FORM_exprloc", leb(200) + bytes(200)),
        ("DW_FORM_ref_sup8", bytes(8)),
    ],
)
def test_the_field_after_a_rare_form(form, stored):
    row = EntryFormat([("rare", form, 0), ("next", "DW_FORM_data1", 0)], UnitEncoding(5, 4))
    values, end = row.read(stored + b"\x07", 0)
    assert values[row.slots["next"].position] == 7
    assert end == row.skip(stored + b"\x07", 0) == len(stored) + 1


@seeded
@given(st.lists(st.sampled_from([0, 1, 33, 64, -1, 128, 8192]), min_size=1, max_size=200))
def test_implicit_constants_that_look_like_the_end_of_a_declaration(lines):
    opening = bytes(
        [
            NUMBERS["DW_TAG_inlined_subroutine"],
            0,
            NUMBERS["DW_AT_call_line"],
            NUMBERS["DW_FORM_implicit_const"],
        ]
    )
    declared = b"".join(
        leb(code) + opening + leb(line, signed=True) + b"\0\0" for code, line in enumerate(lines, 1)
    )
    next_table = b"\x01" + opening + b"\x09\0\0\0"
    reader = sections(abbrev=declared + b"\0" + next_table).abbrev
    table = AbbreviationTable(reader, 0, UnitEncoding(5, 4))
    found = [table[code].read(b"", 0)[0] for code in range(len(lines), 0, -1)]
    assert found == [(line,) for line in reversed(lines)]


def ranges_of(version, stored):
    """Of a unit whose base address is 0x2000."""
    fields = [
        NUMBERS["DW_AT_low_pc"],
        NUMBERS["DW_FORM_addr"],
        NUMBERS["DW_AT_ranges"],
        NUMBERS["DW_FORM_sec_offset"],
    ]
    fields += [NUMBERS["DW_AT_addr_base"], NUMBERS["DW_FORM_sec_offset"]]
    header = b"\5\0\1\x08\0\0\0\0" if version == 5 else b"\4\0\0\0\0\0\x08"
    body = header + b"\1" + u64(0x2000) + bytes(8)
    file = sections(
        info=struct.pack("<I", len(body)) + body,
        abbrev=bytes([1, NUMBERS["DW_TAG_compile_unit"], 0, *fields, 0, 0]),
        addr=u64(0x3000, 0x3010, 0, ALL_ONES),
        rnglists=stored + b"\0",
        ranges=stored + u64(0, 0),
    )
    unit = file.read(next(file.headers()))
    return list(entry_ranges(unit, unit.root, unit.root_values))


@pytest.mark.parametrize(
    ("version", "stored", "ranges"),
    [
        (5, b"\2\0\1", [(0x3000, 0x3010)]),
        (5, b"\3\1\4", [(0x3010, 0x3014)]),
        (5, b"\6" + u64(0x4000, 0x4001), [(0x4000, 0x4001)]),
        (5, b"\4\1\2" * 300, [(0x2001, 0x2002)] * 300),
        (5, b"\1\0\4" + leb(2**64 - 0x10) + leb(2**64 - 8), [(0x2FF0, 0x2FF8)]),
        (5, b"\1\2\4" + leb(0x2000) + leb(0x2008), []),
        (5, b"\1\3\4" + leb(0x2000) + leb(0x2008), []),
        (4, u64(1, 2) * 100, [(0x2001, 0x2002)] * 100),
        (4, u64(ALL_ONES, 0, 0x4000, 0x4001), [(0x4000, 0x4001)]),
        (4, u64(ALL_ONES, 1, 0x2000, 0x2008), []),
    ],
    ids=[
        *("two indexes", "index and length", "two addresses", "long", "wrapping, as in Go"),
        *("discarded base", "tombstone base", "long pairs", "base reset", "discarded pairs"),
    ],
)
def test_range_lists(version, stored, ranges):
    assert ranges_of(version, stored) == ranges


END, COPY = b"\0\1\1", b"\1"


def at(address):
    return b"\0\x09\2" + u64(address)


def down(lines):
    return b"\3" + leb(lines, signed=True)


def lines_of(program, addresses):
    table = SimpleNamespace(
        data=program,
        program_start=0,
        opcode_base=14,
        line_base=-5,
        line_range=14,
        instruction_size=1,
        operand_counts=bytes([0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 2]),
    )
    found = find_lines(table, addresses, CODE_START)
    return [found[address][1] if address in found else None for address in addresses]


def test_bytes_that_only_look_like_the_end_of_a_sequence():
    column_0_and_two_rows = b"\5\0" + COPY + COPY
    program = at(0x2000) + down(9) + column_0_and_two_rows + at(0x2010) + COPY + b"\2\x10" + END
    assert lines_of(program, [0x2000, 0x2018, 0x2020]) == [10, 10, None]


def test_a_sequence_that_opens_in_an_unusual_way():
    first = at(0x2000) + COPY + b"\x09\x10\0" + END
    second = down(70000) + b"\x0d\x81\1\2" + at(0x3000) + COPY + b"\2\x10" + END
    assert lines_of(first + second, [0x200F, 0x2010, 0x3000]) == [1, None, 70001]


def test_of_folded_functions_the_first_gives_the_line():
    program = b"".join(at(0x2000) + down(n) + COPY + b"\2\x10" + END for n in (4, 8))
    assert lines_of(program, [0x2001]) == [5]


def test_a_discarded_sequence_gives_no_line():
    assert lines_of(at(0) + COPY + b"\2" + leb(0x9000) + END, [0x2000]) == [None]
