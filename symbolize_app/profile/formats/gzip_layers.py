"""Taking gzip layers off, without ever holding more than the limit."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from symbolize_app.profile.formats.reading import (
    HEAD_BYTES,
    DamagedProfile,
    check_count,
    check_size,
    corrupt,
    truncated,
)
from symbolize_app.util import limits

_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_INPUT_STEP = 1 << 14  # deflate expands at most 1,032 times, so one step gives under 17 MB
_ENOUGH_TO_JUDGE = 64


def is_gzip(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def inner_head(data: bytes) -> bytes | None:
    """The first bytes under all layers. None where damage or the layer limit hides them."""
    for _ in range(limits.GZIP_LAYERS):
        if not is_gzip(data):
            break
        head = b""
        try:
            for piece in _pieces(data[: 4 * HEAD_BYTES], step=256):
                head += piece
                if len(head) >= HEAD_BYTES:
                    break
        except DamagedProfile:
            if len(head) < _ENOUGH_TO_JUDGE:
                return None
        data = head
    return None if is_gzip(data) else data[:HEAD_BYTES]


def inflate(data: bytes, *, accepted: bool = False) -> bytes:
    """The content under all layers. Raises `DamagedProfile` or `OverLimit`.

    What was `accepted` before goes in large steps, as a thread waits for its turn after each.
    """
    check_size(len(data), limits.PROFILE_BYTES, "the file's size")
    layers = 0
    while is_gzip(data):
        layers += 1
        check_count(layers, limits.GZIP_LAYERS, "gzip layers")
        pieces, size = [], 0
        for piece in _pieces(data, 4 * limits.MIB if accepted else _INPUT_STEP):
            size += len(piece)
            check_size(size, limits.PROFILE_BYTES, "the inflated size")
            pieces.append(piece)
        data = b"".join(pieces)
    return data


def _pieces(data: bytes, step: int) -> Iterator[bytes]:
    """One layer. Not `gzip.GzipFile`, which neither says where it failed nor bounds members."""
    position = members = 0
    while data.startswith(_MAGIC, position):
        members += 1
        check_count(members, limits.GZIP_MEMBERS, "gzip members")
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        while not inflater.eof:
            chunk = data[position : position + step]
            if not chunk:
                raise truncated(f"the gzip stream ends early, at byte {position:,}")
            position += len(chunk)
            try:
                yield inflater.decompress(chunk)
            except zlib.error as error:
                why = str(error).rpartition(": ")[2]
                raise corrupt(f"the gzip stream breaks by byte {position:,} ({why})") from None
        position -= len(inflater.unused_data)
    if data[position:].strip(b"\0\r\n"):  # tape archivers pad, and `echo` adds a newline
        raise corrupt(f"other data follows the gzip stream, at byte {position:,}")
