"""Reading any profile into the one model. The content decides the format, never the name."""

from __future__ import annotations

from typing import Protocol

from symbolize_app.profile.formats import (
    go_counts,
    goroutines,
    gzip_layers,
    jemalloc,
    legacy_contention,
    legacy_cpu,
    legacy_heap,
    mzfg,
    pprof,
)
from symbolize_app.profile.formats.lookalikes import looks_like
from symbolize_app.profile.formats.reading import HEAD_BYTES, DamagedProfile, NotAProfile, Reading
from symbolize_app.profile.model import Profile

__all__ = [
    "HEAD_BYTES",
    "DamagedProfile",
    "NotAProfile",
    "Reading",
    "could_be_profile",
    "read",
    "read_again",
]


class Format(Protocol):
    """What the module of a format offers."""

    def recognizes(self, head: bytes) -> bool:
        """Judges the first `HEAD_BYTES` inflated bytes. Never raises."""

    def read(self, data: bytes) -> Reading:
        """Reads inflated data that it recognized. Raises `DamagedProfile` or `OverLimit`."""


# pprof is last because it alone has no signature.
FORMATS: tuple[Format, ...] = (
    goroutines,
    go_counts,
    mzfg,
    jemalloc,
    legacy_heap,
    legacy_contention,
    legacy_cpu,
    pprof,
)


def could_be_profile(head: bytes) -> bool:
    """Whether a file that starts with these `HEAD_BYTES` raw bytes is worth reading."""
    inner = gzip_layers.inner_head(head)
    return inner is None or _format_of(inner) is not None


def read(data: bytes) -> Reading:
    """Raises `NotAProfile`, `DamagedProfile` or `limits.OverLimit`."""
    head = gzip_layers.inner_head(data)
    if head and not _format_of(head) and looks_like(head):
        raise _not_a_profile(head)  # before inflating: a log may be cut, or past the limits
    data = gzip_layers.inflate(data)
    head = data[:HEAD_BYTES]
    found = _format_of(head)
    if not found:
        raise _not_a_profile(head)
    return found.read(data)


def read_again(data: bytes, its_format: str) -> Profile:
    """The profile of bytes that `read` has accepted, without checking them twice."""
    return (
        pprof.read_again(gzip_layers.inflate(data, accepted=True))
        if its_format == "pprof"
        else read(data).profile
    )


def _format_of(head: bytes) -> Format | None:
    return next((each for each in FORMATS if each.recognizes(head)), None)


def _not_a_profile(head: bytes) -> NotAProfile:
    if not head:
        return NotAProfile("the file is empty")
    return NotAProfile(f"not a profile: it looks like {looks_like(head) or 'other binary data'}")
