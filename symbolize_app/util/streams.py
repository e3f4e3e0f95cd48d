"""Reads bytes that arrive in chunks of any size."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Iterable
from typing import cast


class ChunkReader:
    """Reads an iterable of chunks like a file, and holds little more than one chunk at a time."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._held, self._start = b"", 0
        self.position = 0

    def peek(self, count: int) -> bytes:
        if len(self._held) - self._start < count:
            parts = [self._held[self._start :]]
            size = len(parts[0])
            while size < count and (chunk := next(self._chunks, None)) is not None:
                parts.append(chunk)
                size += len(chunk)
            self._held, self._start = b"".join(parts), 0
        return self._held[self._start : self._start + count]

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        self._start += len(data)
        self.position += len(data)
        return data

    def read_some(self, count: int) -> bytes:
        """Reads at most `count` bytes, and takes a new chunk only if none are held.

        The bytes before a fault in the next chunk are therefore still delivered.
        """
        self.peek(1)
        return self.read(min(count, len(self._held) - self._start))

    def skip(self, count: int) -> None:
        while count > 0 and (data := self.read(min(count, 1 << 20))):
            count -= len(data)

    def put_back(self, data: bytes) -> None:
        """Undoes the reading of `data`, which must end the last read. No `peek` may lie between."""
        self._start -= len(data)
        self.position -= len(data)


def has_piped_input() -> bool:
    """Tells whether stdin is a pipe or a file with data. It waits for a pipe's first byte."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
        is_redirected = stat.S_ISFIFO(mode) or stat.S_ISREG(mode)
        return is_redirected and bool(cast("io.BufferedReader", sys.stdin.buffer).peek(1))
    except (OSError, ValueError):
        return False
