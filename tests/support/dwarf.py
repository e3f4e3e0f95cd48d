"""The debug files of tests/fixtures/dwarf, their right answers, and altered copies of them."""

import json
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.select import EngineOptions, Engines
from symbolize_app.util.problems import describe
from symbolize_app.util.progress import Progress
from tests.support.tools import require

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "dwarf"
SOURCES = FIXTURES / "sources"
BUILT = FIXTURES / "built"
SHF_COMPRESSED = 0x800


def debug_file(name):
    return BUILT / f"{name}.debug"


def expected(name):
    """A chain for each byte of each function."""
    return {
        address: tuple(Frame(*frame) for frame in chain)
        for first, count, chain in json.loads((BUILT / f"{name}.json").read_text())
        for address in range(first, first + count)
    }


def names_only(chains):
    return {address: (Frame(chain[-1].linkage_name),) for address, chain in chains.items()}


class Answer(NamedTuple):
    chains: dict
    detail: Detail
    loss: str


def resolve(path, addresses, supplement=None, engine="builtin", names_only=False):
    """What the engine gives, checked against the symbol table, as linkage names."""
    file = DebugFile(path, Detail.INLINES, supplement=supplement)
    engines = Engines(EngineOptions(engine, quick=names_only), Progress())
    found = engines.resolve(file, sorted(addresses), lambda: symbols_of(path), "addresses")
    chains = {
        address: tuple(Frame(n.function.system_name, n.function.filename, n.line) for n in lines)
        for address, (lines, _) in found.frames.items()
    }
    return Answer(chains, found.detail, "; ".join(map(describe, found.losses)))


def symbols_of(path):
    with open_elf(path) as elf:
        return read_symbols(elf)


def function_addresses(path):
    command = [require("llvm-nm-19"), "--print-size", "--defined-only", path]
    listing = subprocess.check_output(command, text=True)
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) >= 4]
    spans = [(int(row[0], 16), int(row[1], 16)) for row in rows if row[2] in "tTW"]
    return sorted({address for start, size in spans for address in range(start, start + size)})


def llvm_chains(path, addresses, symbolizer="llvm-symbolizer-19"):
    command = [symbolizer, "--no-demangle", "--output-style=JSON", f"--obj={path}"]
    asked = "".join(f"{address:#x}\n" for address in addresses)
    printed = subprocess.run(command, input=asked, text=True, capture_output=True, check=True)
    return {
        int(answer["Address"], 16): tuple(
            Frame(frame["FunctionName"], frame["FileName"], frame["Line"])
            for frame in answer["Symbol"]
        )
        for answer in map(json.loads, printed.stdout.splitlines())
    }


def section_bytes(path, name):
    with open_elf(path) as elf:
        section = elf.section(name)
        return bytearray(elf.read(section.file_offset, section.size))


def with_sections(source, target, contents, flags=0):
    """Writes a copy in which the named sections hold other bytes, and returns its path."""
    data = bytearray(source.read_bytes())
    with open_elf(source) as elf:
        table, names = elf.header.e_shoff, [section.name for section in elf.sections]
    for name, content in contents.items():
        header = table + 64 * names.index(name)
        struct.pack_into("<Q", data, header + 8, flags)
        struct.pack_into("<QQ", data, header + 24, len(data), len(content))
        data += content
    target.write_bytes(data)
    return target


def compression_header(codec, size):
    return struct.pack("<IIQQ", codec.value, 0, size, 1)


def unit_offsets(info):
    """Of a sound 32-bit .debug_info."""
    offsets, offset = [], 0
    while offset < len(info):
        offsets.append(offset)
        offset += 4 + int.from_bytes(info[offset : offset + 4], "little")
    return offsets
