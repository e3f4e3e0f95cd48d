"""Parts and versions of a file on a server."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

SMALL_GAP = 4096  # bytes that are cheaper to fetch than to ask around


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
    """In order, with those at most `gap` bytes apart made one, to save requests."""
    runs: list[Span] = []
    for span in sorted(spans):
        if runs and span.offset <= runs[-1].end + gap:
            runs[-1] = Span(runs[-1].offset, max(runs[-1].end, span.end) - runs[-1].offset)
        else:
            runs.append(span)
    return runs


class Version(NamedTuple):
    """Tells one upload of a file from another."""

    validator: str = ""  # a strong ETag, else the time of modification, else nothing
    size: int | None = None  # of the whole file, not compressed
