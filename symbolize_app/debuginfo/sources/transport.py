"""What HTTP and S3 have in common: one request for a file, or for a span of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from symbolize_app.debuginfo.spans import Span, Version


@dataclass
class Reply:
    version: Version
    is_part: bool  # the body starts at the offset that was asked for; else it is the whole file
    chunks: Iterator[bytes]  # raises `SourceError`
    received: Callable[[], int]  # bytes so far, before any decompression
    abort: Callable[[], None]  # from another thread: wakes the one that reads `chunks`
    compressible: bool = False  # asked for whole, it might come compressed

    @property
    def is_resumable(self) -> bool:
        """Without a validator, nothing would show that two parts are of one file."""
        return self.is_part and bool(self.version.validator and self.version.size)


class Transport(Protocol):
    def open(
        self, key: str, span: Span | None, version: Version | None, patience: float | None
    ) -> AbstractContextManager[Reply]:
        """One try at `buildid/...`. Raises `SourceError`.

        The reply may be of the whole file, or of another version: the caller checks.
        `patience` is a timeout in seconds, in place of a longer one.
        """

    def close(self) -> None: ...
