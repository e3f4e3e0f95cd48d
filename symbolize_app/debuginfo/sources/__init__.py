"""Gets a build's files from the user (`given.py`) or from a server (`server.py`).

A server's requests go through a `Client`, and then through the `Transport` for HTTP or S3. This
module has what the two transports share: one request for a file, or for a span of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

SMALL_GAP = 4096  # fetching this many unneeded bytes is cheaper than a second request


class Span(NamedTuple):
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def header(self) -> str:
        return f"bytes={self.offset}-{self.end - 1}"


def join_spans(spans: Iterable[Span], gap: int) -> list[Span]:
    """Sorts the spans, and joins those at most `gap` bytes apart to save requests."""
    runs: list[Span] = []
    for span in sorted(spans):
        if runs and span.offset <= runs[-1].end + gap:
            runs[-1] = Span(runs[-1].offset, max(runs[-1].end, span.end) - runs[-1].offset)
        else:
            runs.append(span)
    return runs


class Version(NamedTuple):
    """Identifies one upload of a file, so that parts of two uploads are never mixed."""

    validator: str = ""  # a strong ETag, else the time of modification, else nothing
    size: int | None = None  # of the whole file, not compressed


class Request(NamedTuple):
    build_id: str
    artifact: str  # "debuginfo", "executable" or "section/NAME"
    span: Span | None = None  # None asks for the whole file
    version: Version | None = None  # the upload that the span must come from
    patience: float = 0  # a shorter timeout in seconds; missing it does not rule the server out

    @property
    def path(self) -> str:
        return f"buildid/{self.build_id}/{self.artifact}"


class Reply(NamedTuple):
    version: Version
    is_part: bool  # the body starts at the offset that was asked for; else it is the whole file
    chunks: Iterator[bytes]  # raises `SourceError`
    received: Callable[[], int]  # bytes so far, before any decompression
    compressible: bool = False  # the server may compress the file if all of it is asked for

    @property
    def is_resumable(self) -> bool:
        """Tells whether the server honours Range and identifies the file's version."""
        return self.is_part and bool(self.version.validator and self.version.size)


class Transport(Protocol):
    def open(self, request: Request) -> AbstractContextManager[Reply]:
        """Makes one request, with no retry. Raises `SourceError`.

        The reply may hold the whole file or another version, so the caller must check it.
        """

    def close(self) -> None:
        """Aborts the replies that other threads are reading."""
