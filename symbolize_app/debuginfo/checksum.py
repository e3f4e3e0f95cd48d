"""The CRC-32 of a file, as .gnu_debuglink and the cache use it."""

from __future__ import annotations

import zlib
from typing import IO

from symbolize_app.util.limits import MIB


def checksum(stream: IO[bytes]) -> int:
    """From the stream's position on. It guards against accidents, not against forgery."""
    value = 0
    while chunk := stream.read(MIB):
        value = zlib.crc32(chunk, value)
    return value
