"""Finds out how a debug section is stored, and inflates it a chunk at a time."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import Enum
from typing import IO, NamedTuple

from symbolize_app.binary.elf import ElfFile
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream, find_decoder
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.streams import ChunkReader
from symbolize_app.util.units import format_size

CHUNK_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 16
_ELF_HEADER = struct.Struct("<I4xQ8x")  # Elf64_Chdr: the codec and the inflated size
_GNU_HEADER = struct.Struct(">4sQ")  # of a .zdebug_* section: "ZLIB" and the inflated size


class BadSection(SymbolizeError):
    """A section cannot be inflated."""


class NoZstdDecoder(BadSection):
    """The section is sound, but nothing on this machine reads zstd."""


class SectionOverLimit(BadSection):
    """A section, or the part of one that `what` names, has more than `limit` bytes."""

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(what, limit)
        self.what, self.limit = what, limit

    def __str__(self) -> str:
        return f"{self.what} is over the limit of {format_size(self.limit)}"


class Codec(Enum):
    NONE = 0
    ZLIB = 1  # ELFCOMPRESS_ZLIB
    ZSTD = 2  # ELFCOMPRESS_ZSTD


class StoredSection(NamedTuple):
    name: str
    codec: Codec
    file_offset: int  # past any compression header
    stored_size: int
    size: int  # once inflated, as the header claims


def is_zstd(elf: ElfFile) -> bool:
    """Tells whether any debug section is compressed with zstd."""
    return any(
        elf.read(section.file_offset, 4) == Codec.ZSTD.value.to_bytes(4, "little")
        for section in elf.sections
        if section.name.startswith(".debug_") and section.compressed and section.has_bytes
    )


def find_stored(elf: ElfFile, name: str) -> StoredSection | None:
    """Returns how a `.debug_*` or `.zdebug_*` section is stored, or None. Raises `BadSection`."""
    section = elf.section(name) or elf.section(".z" + name[1:])
    if section is None:
        return None
    if section.file_offset + section.size > elf.size:
        raise BadSection(f"{name} is cut short")
    codec, size, header_size = Codec.NONE, section.size, 0
    if section.compressed:
        header_size = _ELF_HEADER.size
        number, size = _ELF_HEADER.unpack(elf.read(section.file_offset, header_size))
        if number not in (Codec.ZLIB.value, Codec.ZSTD.value):
            raise BadSection(f"{name} is compressed in an unknown way (type {number})")
        codec = Codec(number)
    elif section.name != name and elf.read(section.file_offset, 4) == b"ZLIB":
        codec, header_size = Codec.ZLIB, _GNU_HEADER.size
        _, size = _GNU_HEADER.unpack(elf.read(section.file_offset, header_size))
    if size > limits.SECTION_BYTES:
        raise SectionOverLimit(f"the inflated size of {name}", limits.SECTION_BYTES)
    if codec is Codec.ZSTD and not find_decoder("zstd"):
        raise NoZstdDecoder(f"{name} is compressed with zstd")
    start = section.file_offset + header_size
    return StoredSection(name, codec, start, section.size - header_size, size)


def inflate(stream: IO[bytes], section: StoredSection) -> Iterator[bytes]:
    """Yields a section's inflated bytes, at most `CHUNK_BYTES` at a time. Raises `BadSection`.

    The caller may seek in `stream` between chunks.
    """
    decoder = find_decoder(section.codec.name.lower())
    source = ChunkReader(_blocks(stream, section))
    assert decoder, "`find_stored` refuses a section that cannot be inflated here"
    size = 0
    try:
        while size < section.size and source.peek(1):  # lld writes several zstd frames in a row
            for chunk in decoder.inflate(source, CHUNK_BYTES):
                size += len(chunk)
                if size > section.size:
                    break
                yield chunk
    except BadStream as error:
        raise BadSection(f"{section.name} does not inflate") from error
    except CutStream:  # the size shows whether any content is missing
        pass
    if size != section.size:
        raise BadSection(f"{section.name} does not inflate to the size that it states")


def _blocks(stream: IO[bytes], section: StoredSection) -> Iterator[bytes]:
    for done in range(0, section.stored_size, _BLOCK_BYTES):
        stream.seek(section.file_offset + done)
        yield stream.read(min(_BLOCK_BYTES, section.stored_size - done))
