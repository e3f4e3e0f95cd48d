"""Packs and unpacks an index: a header, a directory in JSON, and tables of compressed blocks."""

from __future__ import annotations

import json
import struct
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from symbolize_app.binary.index.problems import BadIndex, IndexProblem
from symbolize_app.binary.layout import Layout
from symbolize_app.util import limits
from symbolize_app.util.units import format_size

MAGIC = b"SYMINDEX"
FORMAT_VERSION = 1
TABLES = ("ranges", "symbols", "stubs", "names", "files", "calls", "md5s")
SCOPE_MASK = 0xFFFF  # a range's scope is a difference, modulo 2^16
GROUP_ROWS = 32  # the first range of each group is also stored in full, to spare adding up
DEEPEST_CHAIN = 2000

# The readers check few bounds, so a contradiction shows as one of Python's own errors.
DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    RecursionError,
    struct.error,
    zlib.error,
)

_HEADER = struct.Struct("<8sIII")  # magic, version, the CRC-32 of what follows, directory size
_COLUMN = struct.Struct("<IB")  # how many numbers, and how many bytes each has
_ARRAY_TYPES = {1: "B", 2: "H", 3: "I", 4: "I", 5: "Q", 6: "Q", 7: "Q", 8: "Q"}


class IndexFacts(NamedTuple):
    """Holds an index's metadata: facts about the binary, and the versions of the index's maker."""

    build_id: str  # GNU's, else Go's, else empty
    resolver: int  # the version of the code that read the DWARF
    spelling: str  # the version of the code that made the display names
    layout: Layout
    has_code: bool  # so `layout` has true file offsets, and the stubs and calls are there
    has_all_symbols: bool  # the file was never stripped
    plt: tuple[tuple[int, int], ...]  # the start and the size of each section of stubs


class Block(NamedTuple):
    first: int  # the address or the number of its first row
    size: int  # once inflated
    stored: bytes | memoryview

    @classmethod
    def of(cls, first: int, data: bytes) -> Block:
        return cls(first, len(data), zlib.compress(data, 6))

    def inflate(self) -> bytes:
        inflater = zlib.decompressobj()
        data = inflater.decompress(self.stored, self.size + 1)
        if len(data) != self.size or not inflater.eof:
            raise ValueError("a block does not have the size that it states")
        return data


Tables = Mapping[str, Sequence[Block]]


def pack(facts: IndexFacts, tables: Tables) -> bytes:
    listed = {name: [[b.first, b.size, len(b.stored)] for b in tables[name]] for name in TABLES}
    fields = {**facts._asdict(), "layout": facts.layout.to_json(), "tables": listed}
    directory = json.dumps(fields, separators=(",", ":")).encode()
    blocks = b"".join(block.stored for name in TABLES for block in tables[name])
    checksum = zlib.crc32(blocks, zlib.crc32(directory))
    return _HEADER.pack(MAGIC, FORMAT_VERSION, checksum, len(directory)) + directory + blocks


def unpack(data: bytes) -> tuple[IndexFacts, Tables]:
    """Parses an index into metadata and compressed blocks. Raises `BadIndex` or one of `DAMAGE`."""
    magic, version, checksum, directory_size = _HEADER.unpack_from(data)
    if magic == MAGIC and version > FORMAT_VERSION:
        raise BadIndex.of(IndexProblem.TOO_NEW, version=version)
    rest = memoryview(data)[_HEADER.size :]
    if (magic, version, checksum) != (MAGIC, FORMAT_VERSION, zlib.crc32(rest)):
        raise ValueError("the checksum differs")
    check_size(directory_size, limits.INDEX_BLOCK_BYTES)
    directory = json.loads(bytes(rest[:directory_size]))
    listed, position = dict(directory["tables"]), directory_size
    tables: dict[str, list[Block]] = {}
    for name in TABLES:
        blocks = tables.setdefault(name, [])
        for first, size, stored_size in map(_numbers, listed.get(name, ())):
            check_size(size, limits.INDEX_BLOCK_BYTES)
            if blocks and first < blocks[-1].first:
                raise ValueError("the blocks are out of order")
            blocks.append(Block(first, size, rest[position : position + stored_size]))
            position += stored_size
    if position > len(rest):
        raise ValueError("the blocks are cut short")
    inflated_size = sum(block.size for blocks in tables.values() for block in blocks)
    check_size(inflated_size, limits.INDEX_INFLATED_BYTES)
    facts = IndexFacts(
        str(directory["build_id"]),
        _numbers([directory["resolver"]])[0],
        str(directory["spelling"]),
        Layout.from_json(directory["layout"]),
        directory["has_code"] is True,
        directory["has_all_symbols"] is True,
        tuple((start, size) for start, size in map(_numbers, directory["plt"])),
    )
    return facts, tables


def check_size(size: int, limit: int = limits.INDEX_BYTES) -> None:
    if size > limit:
        raise BadIndex.of(IndexProblem.OVER_LIMIT, limit=format_size(limit))


def pack_columns(*columns: Sequence[int]) -> bytes:
    """Stores each column's low bytes first, then its next bytes, as that compresses best."""
    parts = []
    for column in columns:
        width = max((max(column, default=0).bit_length() + 7) // 8, 1)
        numbers = struct.pack(f"<{len(column)}Q", *column)
        parts += [_COLUMN.pack(len(column), width), *(numbers[at::8] for at in range(width))]
    return b"".join(parts)


def unpack_columns(data: bytes, count: int) -> list[Sequence[int]]:
    position = 0
    columns: list[Sequence[int]] = []
    for _ in range(count):
        length, width = _COLUMN.unpack_from(data, position)
        position += _COLUMN.size
        column = array(_ARRAY_TYPES[width])
        if position + length * width > len(data):
            raise ValueError("a column is cut short")
        numbers = bytearray(length * column.itemsize)
        for at in range(width):
            numbers[at :: column.itemsize] = data[position : position + length]
            position += length
        column.frombytes(numbers)
        if sys.byteorder == "big":
            column.byteswap()
        columns.append(column)
    return columns


def _numbers(row: Any) -> list[int]:
    if not all(type(number) is int and 0 <= number < 1 << 64 for number in row):
        raise ValueError("the directory holds something other than a number")
    return list(row)
