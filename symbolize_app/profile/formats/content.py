"""A file's content under any layers of gzip, zstd, bzip2 or xz, inflated as it is read."""

from __future__ import annotations

import importlib
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from symbolize_app.profile.formats.reading import (
    HEAD_BYTES,
    Corrupt,
    FormatError,
    Truncated,
    Unsupported,
    check_count,
    check_size,
)
from symbolize_app.util import limits, zstd
from symbolize_app.util.limits import MIB, OverLimit
from symbolize_app.util.streams import ChunkReader

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # pzstd starts with a skip
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}
_LONGEST_SIGNATURE = 10
_CHUNK_BYTES = 4 * MIB  # large, as a thread waits for its turn after each
_FIRST_STEP = 256  # small, so that a look at the first bytes is cheap and later damage spares them


class Content:
    """Can be read once. A fault is raised only when the reading gets to it.

    The faults are `FormatError`, `OverLimit`, and whatever the file's own chunks raise.
    """

    def __init__(self, file: Iterable[bytes]) -> None:
        self._ready: list[bytes] = []
        self._fault: Exception | None = None
        self._rest = iter(file)
        self.is_compressed = False
        self.size = 0  # of what `chunks` has given so far
        self.head = self._take_layers_off()  # the first `HEAD_BYTES`, or all before a fault

    @property
    def has_fault(self) -> bool:
        return self._fault is not None

    def load(self, size: int) -> None:
        """Inflates about that many bytes ahead of the reading."""
        size -= sum(map(len, self._ready))
        try:
            while size > 0 and not self._fault and (chunk := next(self._rest, None)) is not None:
                self._ready.append(chunk)
                size -= len(chunk)
        except Exception as fault:
            self._fault = fault

    def chunks(self, limit: int) -> Iterator[bytes]:
        what = "the inflated size" if self.is_compressed else "the file's size"
        for chunk in _resumed(self._ready, self._fault, self._rest):
            self.size += len(chunk)
            check_size(self.size, limit, what)
            yield chunk

    def whole(self) -> bytes:
        return b"".join(self.chunks(limits.PROFILE_BYTES))

    def _take_layers_off(self) -> bytes:
        for layers in range(limits.COMPRESSION_LAYERS + 1):
            self.load(_LONGEST_SIGNATURE)
            method = _method_of(self._start())
            if not method:
                self.load(HEAD_BYTES)
                return self._start()
            if layers < limits.COMPRESSION_LAYERS:
                layer = _resumed(self._ready, self._fault, self._rest)
                self._ready, self._fault, self.is_compressed = [], None, True
                self._rest = _zstd(layer) if method == "zstd" else _members(method, layer)
        self._ready = []
        self._fault = OverLimit("the number of compression layers", str(limits.COMPRESSION_LAYERS))
        return b""

    def _start(self) -> bytes:
        return b"".join(chunk[:HEAD_BYTES] for chunk in self._ready)[:HEAD_BYTES]


def _resumed(ready: list[bytes], fault: Exception | None, rest: Iterator[bytes]) -> Iterator[bytes]:
    ready.reverse()
    while ready:
        yield ready.pop()
    if fault:
        raise fault
    yield from rest


def _method_of(start: bytes) -> str | None:
    return next((name for name, each in _SIGNATURES.items() if each.match(start)), None)


def _members(method: str, layer: Iterator[bytes]) -> Iterator[bytes]:
    """Not `gzip.open` and its like, which neither say where they failed nor bound the members."""
    new_inflater, faults = _inflaters(method)
    source = ChunkReader(layer)
    members = 0
    while _SIGNATURES[method].match(source.peek(_LONGEST_SIGNATURE)):
        members += 1
        check_count(members, limits.GZIP_MEMBERS, f"{method} members")
        inflater, step = new_inflater(), _FIRST_STEP
        while not inflater.eof:
            block = source.read_some(step) if inflater.needs_input else b""
            if inflater.needs_input and not block:
                raise Truncated(f"the {method} stream ends early, at byte {source.position:,}")
            step = min(4 * step, MIB)
            try:
                chunk = inflater.decompress(block, _CHUNK_BYTES)
            except faults as error:
                why = str(error).rpartition(": ")[2].lower()
                where = f"by byte {source.position:,}"
                raise Corrupt(f"the {method} stream breaks {where} ({why})") from None
            yield chunk
        source.put_back(inflater.unused_data)
    end = source.position
    while rest := source.read(MIB):
        check_size(source.position - end, limits.PROFILE_BYTES, "the padding's size")
        if rest.strip(b"\0\r\n"):  # tape archivers pad, and `echo` adds a newline
            raise Corrupt(f"other data follows the {method} stream, at byte {end:,}")


def _inflaters(method: str) -> tuple[Callable[[], Any], type[Exception]]:
    if method == "gzip":
        return _GzipInflater, zlib.error
    try:
        module = importlib.import_module("bz2" if method == "bzip2" else "lzma")
    except ImportError:
        raise _no_decoder(method) from None
    if method == "bzip2":
        return module.BZ2Decompressor, OSError
    return lambda: module.LZMADecompressor(memlimit=limits.PROFILE_BYTES), module.LZMAError


class _GzipInflater:
    """zlib, behind the interface that bz2 and lzma share."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, block: bytes, size: int) -> bytes:
        chunk = self._zlib.decompress(block or self._zlib.unconsumed_tail, size)
        self.needs_input = len(chunk) < size
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return chunk


def _zstd(layer: Iterator[bytes]) -> Iterator[bytes]:
    if not (yield from inflate_zstd(layer)):
        raise Truncated("the zstd stream ends early")


def inflate_zstd(blocks: Iterable[bytes]) -> zstd.Inflating:
    decoder = zstd.find_decoder()
    if not decoder:
        raise _no_decoder("zstd")
    try:
        return (yield from decoder.inflate(blocks, MIB))
    except ValueError:
        raise Corrupt("the zstd stream cannot be inflated") from None


def _no_decoder(method: str) -> FormatError:
    return Unsupported(f"this Python cannot inflate {method}; decompress the file first")
