"""A zstd decoder, from wherever this Python can get one."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Generator, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

_MODULES = ("compression.zstd", "backports.zstd")
_LIBRARIES = (
    "libzstd.so.1",
    "/opt/homebrew/lib/libzstd.1.dylib",
    "/usr/local/lib/libzstd.1.dylib",
    "/opt/local/lib/libzstd.1.dylib",
    "/home/linuxbrew/.linuxbrew/lib/libzstd.so.1",
)

Inflating = Generator[bytes, None, bool]  # returns whether the last frame was whole


class ZstdDecoder(NamedTuple):
    """`inflate(blocks, chunk_size)` takes any number of frames, as lld writes several in a row.

    It yields chunks of at most `chunk_size` bytes, and raises `ValueError` for damage.
    """

    name: str
    inflate: Callable[[Iterable[bytes], int], Inflating]


@cache
def find_decoder() -> ZstdDecoder | None:
    for name in _MODULES:
        try:
            return ZstdDecoder(name, partial(_inflate_with_module, importlib.import_module(name)))
        except ImportError:
            continue
    library = _load_library()
    return ZstdDecoder("libzstd", partial(_inflate_with_library, library)) if library else None


def _inflate_with_module(module: Any, blocks: Iterable[bytes], chunk_size: int) -> Inflating:
    frame, is_whole = module.ZstdDecompressor(), True
    for block in blocks:
        while block or not (is_whole or frame.needs_input):
            try:
                yield frame.decompress(block, chunk_size)
            except module.ZstdError as error:
                raise ValueError(str(error)) from error
            block, is_whole = b"", frame.eof
            if frame.eof:
                block, frame = frame.unused_data, module.ZstdDecompressor()
    return is_whole


def _load_library() -> Any:
    try:
        import ctypes
    except ImportError:  # a Python built without libffi
        return None
    for name in _LIBRARIES:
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


def _inflate_with_library(library: Any, blocks: Iterable[bytes], chunk_size: int) -> Inflating:
    import ctypes

    class Buffer(ctypes.Structure):  # both ZSTD_inBuffer and ZSTD_outBuffer
        _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("used", ctypes.c_size_t))

    chunk = ctypes.create_string_buffer(chunk_size)
    stream = library.ZSTD_createDStream()
    if not stream:
        raise MemoryError
    is_whole = True
    try:
        for block in blocks:
            source = Buffer(ctypes.cast(ctypes.c_char_p(block), ctypes.c_void_p), len(block), 0)
            target = Buffer(ctypes.addressof(chunk), chunk_size, 0)
            while source.used < source.size or target.used == chunk_size:
                target.used, used = 0, source.used
                code = library.ZSTD_decompressStream(
                    stream, ctypes.byref(target), ctypes.byref(source)
                )
                if library.ZSTD_isError(code):
                    raise ValueError("libzstd refuses the data")
                if target.used or source.used > used:
                    is_whole = code == 0
                yield ctypes.string_at(chunk, target.used)
        return is_whole
    finally:
        library.ZSTD_freeDStream(stream)
