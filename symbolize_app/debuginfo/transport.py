"""What HTTP and S3 have in common: one request for a file, or for a span of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol


class Span(NamedTuple):
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def header(self) -> str:
        return f"bytes={self.offset}-{self.end - 1}"


class Version(NamedTuple):
    """Tells one upload of a file from another."""

    validator: str = ""  # a strong ETag, else the time of modification, else nothing
    size: int | None = None  # of the whole file, not compressed


@dataclass
class Reply:
    version: Version
    is_part: bool  # the body starts at the offset that was asked for; else it is the whole file
    chunks: Iterator[bytes]  # raises `Fault`
    received: Callable[[], int]  # bytes so far, before any decompression
    abort: Callable[[], None]  # from another thread: wakes the one that reads `chunks`
    compressible: bool = False  # asked for whole, it might come compressed


class Transport(Protocol):
    def open(
        self, key: str, span: Span | None, version: Version | None
    ) -> AbstractContextManager[Reply]:
        """One try at `buildid/...`. Raises `Fault`.

        The reply may be of the whole file, or of another version: the caller checks.
        """

    def close(self) -> None: ...
