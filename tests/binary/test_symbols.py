import lzma
import struct

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.symbols import Symbol, read_symbols
from symbolize_app.util import limits
from tests.support import dwarf

FUNCTION, OBJECT, IFUNC = 0x12, 0x11, 0x1A


def symbols_of(path):
    with open_elf(path) as elf:
        return read_symbols(elf)


def table_of(tmp_path, *rows):
    symbols, names = bytes(24), b"\0"
    for name, kind, section, start, size in rows:
        symbols += struct.pack("<IBxHQQ", len(names), kind, section, start, size)
        names += name + b"\0"
    contents = {".symtab": symbols, ".strtab": names}
    return symbols_of(dwarf.with_sections(dwarf.debug_file("gcc-5"), tmp_path / "f", contents))


def test_a_symbol_ends_at_its_size(tmp_path):
    table = table_of(tmp_path, (b"g", IFUNC, 1, 200, 1), (b"f\xff", FUNCTION, 1, 100, 10))
    f, g = Symbol("f\udcff", 100, 10), Symbol("g", 200, 1)
    assert list(map(table.at, [0, 99, 100, 109, 110, 200, 201])) == [
        None,
        None,
        f,
        f,
        None,
        g,
        None,
    ]


def test_only_defined_functions_with_a_size_count(tmp_path):
    table = table_of(
        tmp_path,
        (b"f", FUNCTION, 1, 100, 50),
        (b"label", FUNCTION, 1, 110, 0),
        (b"data", OBJECT, 1, 200, 10),
        (b"imported", FUNCTION, 0, 300, 10),
    )
    assert (len(table), table.at(110).name, table.at(200), table.at(300)) == (1, "f", None, None)


def test_of_several_at_one_address_the_largest_wins_and_then_the_last(tmp_path):
    sizes = {b"z": 10, b"m": 10, b"short": 5}
    table = table_of(tmp_path, *((name, FUNCTION, 1, 100, size) for name, size in sizes.items()))
    assert table.at(100) == Symbol("m", 100, 10)
    assert sorted(table.aliases(table.at(100))) == ["m", "short", "z"]


@pytest.mark.parametrize(
    ("embedded", "said"),
    [
        (b"junk" * 9, "does not inflate"),
        (lzma.compress(b"junk", preset=0), "not an ELF file"),
        (lzma.compress(bytes(3 * limits.MIB), preset=0), "over the limit"),
    ],
    ids=["not xz", "not ELF", "too large"],
)
def test_a_damaged_table_leaves_the_others(embedded, said, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNIT_BYTES", 2 * limits.MIB)
    source = dwarf.BUILT / "gnu-debugdata.so"
    table = symbols_of(dwarf.with_sections(source, tmp_path / "f", {".gnu_debugdata": embedded}))
    assert len(table) == len(symbols_of(dwarf.BUILT / "dynsym.so")) == 5
    assert said in table.damage
