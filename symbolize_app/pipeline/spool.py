"""Keeps each input's pprof message until its output is written, on disk once there are many."""

from __future__ import annotations

import tempfile
import weakref
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from symbolize_app.profile.model import Profile
from symbolize_app.util.limits import MIB

_IN_MEMORY_BYTES = 8 * MIB


class Spooled(NamedTuple):
    read: Callable[[], bytes]
    size: int
    mappings: Sequence[int]  # the table's index for each of the message's
    locations: array[int]  # likewise

    def load(self) -> Profile:
        return Profile.FromString(self.read())


class Spool:
    def __init__(self) -> None:
        self._size = 0
        self._file: IO[bytes] | None = None

    def keep(self, data: bytes, mappings: Sequence[int], locations: array[int]) -> Spooled:
        self._size += len(data)
        if self._size > _IN_MEMORY_BYTES:
            with suppress(OSError):  # without room for a temporary file, memory has to do
                return Spooled(self._write(data), len(data), mappings, locations)
        return Spooled(lambda: data, len(data), mappings, locations)

    def _write(self, data: bytes) -> Callable[[], bytes]:
        if self._file is None:
            # Unbuffered, so that a full disk shows here and not when the data is read back.
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset, size = self._file.seek(0, 2), len(data)
        if self._file.write(data) != size:
            raise OSError("the disk is full")

        def read() -> bytes:
            assert self._file is not None
            self._file.seek(offset)
            return self._file.read(size)

        return read
