"""The reader of .symbolize_index. An input is taken apart, so that checksums stop no mutation."""

from __future__ import annotations

import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from symbolize_app.binary.elf import INDEX_SECTION, open_elf
from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.format import TABLES, Block
from symbolize_app.binary.index.problems import BadIndex
from symbolize_app.binary.index.reader import Index
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.symbolizer.engines.index import look_up

_STORED = Path(__file__).resolve().parents[2] / "tests/fixtures/stored/index-1/server"
_NEXT_BLOCK = b"\n--\n"  # then the table's number, the block's first row in 8 bytes, and its data


def _stored() -> bytes:
    with open_elf(_STORED) as elf:
        section = elf.section(INDEX_SECTION)
        assert section
        return elf.read(section.file_offset, section.size)


_FACTS, _TABLES = index_format.unpack(_stored())
_CODE = _FACTS.layout.code[0]
_INSIDE = range(_CODE.elf_address, _CODE.elf_address + _CODE.memory_size, 401)
_ADDRESSES = list(map(ElfAddress, [0, *_INSIDE, 2**64 - 1]))


def run(data: bytes) -> None:
    with suppress(BadIndex):
        index = Index(_assembled(data))
        index.calls_among(_ADDRESSES)
        index.stub_targets(_ADDRESSES)
        index.source_md5s()
        for lines, _ in look_up(index, _ADDRESSES).values():
            assert lines
            assert all(each.function.name and 0 <= each.line < 1 << 32 for each in lines)


def seeds() -> list[bytes]:
    directory, _ = json.JSONDecoder().raw_decode(_stored()[20:].decode("latin-1"))
    blocks = [
        _NEXT_BLOCK + bytes([number]) + block.first.to_bytes(8, "little") + block.inflate()
        for number, name in enumerate(TABLES)
        for block in _TABLES[name]
    ]
    return [_stored(), json.dumps(directory).encode(), b"".join(blocks)]


def _assembled(data: bytes) -> bytes:
    """From a directory alone, from blocks alone, or as it is."""
    if data.startswith(b"{"):
        blocks = b"".join(block.stored for name in TABLES for block in _TABLES[name])
        checked = data + blocks
        return _stored()[:12] + struct.pack("<II", zlib.crc32(checked), len(data)) + checked
    if not data.startswith(_NEXT_BLOCK):
        return data
    tables: dict[str, list[Block]] = {name: [] for name in TABLES}
    for part in filter(None, data.split(_NEXT_BLOCK)):
        first = int.from_bytes(part[1:9], "little")
        tables[TABLES[part[0] % len(TABLES)]].append(Block.of(first, part[9:]))
    return index_format.pack(_FACTS, tables)
