"""Keeps an unfinished download, so that a later run can resume it."""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from symbolize_app.debuginfo.check import checksum

PARTIAL_SUFFIX = ".download"
_JOURNAL = struct.Struct("<32sQI")  # a hash of what is being fetched; bytes so far; their CRC-32


class Partial:
    """Appends to a file, and records after each chunk how much of it can be trusted."""

    def __init__(self, stream: BinaryIO, journal: BinaryIO, identity: str) -> None:
        self._stream, self._journal = stream, journal
        self._identity = hashlib.sha256(identity.encode()).digest()
        self.size, self._checksum = self._intact_start() or (0, 0)
        stream.truncate(self.size)
        stream.seek(self.size)

    def append(self, chunk: bytes) -> None:
        self._stream.write(chunk)
        self._stream.flush()
        self.size += len(chunk)
        self._checksum = zlib.crc32(chunk, self._checksum)
        self._journal.seek(0)
        self._journal.write(_JOURNAL.pack(self._identity, self.size, self._checksum))
        self._journal.flush()

    def _intact_start(self) -> tuple[int, int] | None:
        record = self._journal.read(_JOURNAL.size)
        if len(record) < _JOURNAL.size:
            return None
        identity, size, expected = _JOURNAL.unpack(record)
        if identity != self._identity or size > self._stream.seek(0, 2):
            return None
        self._stream.truncate(size)  # a kill may have come between a chunk and its record
        self._stream.seek(0)
        return (size, expected) if checksum(self._stream) == expected else None


@contextmanager
def resuming(path: Path, identity: str) -> Iterator[Partial]:
    """Opens the download, and empties it unless it is an intact start of `identity`.

    Raises `OSError`.
    """
    journal_path = _journal_path(path)
    path.touch()
    journal_path.touch()
    with path.open("r+b") as stream, journal_path.open("r+b") as journal:
        yield Partial(stream, journal, identity)


def discard(path: Path) -> None:
    for file in (path, _journal_path(path)):
        with suppress(OSError):
            file.unlink()


def _journal_path(path: Path) -> Path:
    return path.with_suffix(".journal")
