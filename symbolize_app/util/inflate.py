"""Inflates gzip, zlib, zstd, bzip2 and xz, a bounded chunk at a time.

This uses each library's decompressor object. The libraries' file objects cannot say where a stream
broke, and some of them ignore what follows it.
"""

from __future__ import annotations

import importlib
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from symbolize_app.util import limits
from symbolize_app.util.streams import ChunkReader

_FIRST_STEP = 256  # small, so that a look at the first bytes is cheap and later damage spares them
_ZSTD_MODULES = ("compression.zstd", "backports.zstd")
_ZSTD_LIBRARIES = (
    "libzstd.so.1",
    "/opt/homebrew/lib/libzstd.1.dylib",
    "/usr/local/lib/libzstd.1.dylib",
    "/opt/local/lib/libzstd.1.dylib",
    "/home/linuxbrew/.linuxbrew/lib/libzstd.so.1",
)


class CutStream(Exception):
    """The data ends inside a compressed stream."""


class BadStream(Exception):
    """A compressed stream is damaged. The message is the library's."""


class Decoder(NamedTuple):
    name: str
    new: Callable[[], Any]  # makes an object with the interface of `bz2.BZ2Decompressor`
    error: type[Exception]

    def inflate(self, source: ChunkReader, chunk_bytes: int) -> Iterator[bytes]:
        """Yields the content of one stream, member or frame, and leaves `source` just past it.

        Raises `CutStream` or `BadStream`.
        """
        inflater, step = self.new(), _FIRST_STEP
        while not inflater.eof:
            block = source.read_some(step) if inflater.needs_input else b""
            if inflater.needs_input and not block:
                raise CutStream
            step = min(4 * step, limits.MIB)
            try:
                chunk = inflater.decompress(block, chunk_bytes)
            except self.error as error:
                raise BadStream(str(error).rpartition(": ")[2].lower()) from error
            yield chunk
        source.put_back(inflater.unused_data)


@cache
def find_decoder(method: str) -> Decoder | None:
    """Returns the method's decoder, or None if this Python was built without its library."""
    if method in ("gzip", "zlib"):
        window = zlib.MAX_WBITS + (16 if method == "gzip" else 0)
        return Decoder("zlib", partial(_Zlib, window), zlib.error)
    if method == "bzip2":
        bz2 = _import("bz2")
        return Decoder("bz2", bz2.BZ2Decompressor, OSError) if bz2 else None
    if method == "xz":
        lzma = _import("lzma")
        new = lzma and partial(lzma.LZMADecompressor, memlimit=limits.PROFILE_BYTES)
        return Decoder("lzma", new, lzma.LZMAError) if lzma else None
    for name in _ZSTD_MODULES:
        if zstd := _import(name):
            return Decoder(name, zstd.ZstdDecompressor, zstd.ZstdError)
    library = _load_libzstd()
    return Decoder("libzstd", partial(_Libzstd, library), ValueError) if library else None


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


class _Zlib:
    def __init__(self, window_bits: int) -> None:
        self._zlib = zlib.decompressobj(window_bits)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, block: bytes, size: int) -> bytes:
        chunk = self._zlib.decompress(block or self._zlib.unconsumed_tail, size)
        self.needs_input = len(chunk) < size
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return chunk


def _load_libzstd() -> Any:
    if not (ctypes := _import("ctypes")):  # a Python built without libffi
        return None
    for name in _ZSTD_LIBRARIES:
        if sys.platform != "linux" and not name.startswith("/"):
            continue  # macOS looks for a bare name in the current folder, which may be a dump
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        library.ZSTD_createDStream.restype = ctypes.c_void_p
        library.ZSTD_freeDStream.argtypes = [ctypes.c_void_p]
        library.ZSTD_decompressStream.argtypes = [ctypes.c_void_p] * 3
        library.ZSTD_decompressStream.restype = ctypes.c_size_t
        library.ZSTD_isError.argtypes = [ctypes.c_size_t]
        return library
    return None


class _Libzstd:
    """Calls the system's libzstd, on a Python or a platform that has no zstd module."""

    def __init__(self, library: Any) -> None:
        self._library, self._stream = library, library.ZSTD_createDStream()
        if not self._stream:
            raise MemoryError
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def __del__(self) -> None:
        self._library.ZSTD_freeDStream(self._stream)

    def decompress(self, block: bytes, size: int) -> bytes:
        import ctypes

        block = block or self.unused_data
        chunk = ctypes.create_string_buffer(min(size, limits.MIB))
        # ZSTD_inBuffer and ZSTD_outBuffer both hold an address, a size and the bytes used.
        buffer = ctypes.c_size_t * 3
        address = ctypes.cast(ctypes.c_char_p(block), ctypes.c_void_p).value or 0
        source = buffer(address, len(block), 0)
        target = buffer(ctypes.addressof(chunk), len(chunk), 0)
        code = self._library.ZSTD_decompressStream(self._stream, target, source)
        if self._library.ZSTD_isError(code):
            raise ValueError("libzstd refuses the data")
        self.eof, self.unused_data = code == 0, block[source[2] :]
        self.needs_input = not self.unused_data and target[2] < len(chunk)
        return ctypes.string_at(chunk, target[2])
