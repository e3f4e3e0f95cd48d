"""Reading any profile into pprof's model. The content decides the format, never the name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from symbolize_app.profile.formats import (
    folded_stacks,
    go_counts,
    goroutines,
    jemalloc,
    jeprof_symbols,
    legacy_contention,
    legacy_cpu,
    legacy_heap,
    mzfg,
    perf,
    pprof,
)
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.lookalikes import looks_like
from symbolize_app.profile.formats.reading import HEAD_BYTES, DamagedProfile, NotAProfile, Reading
from symbolize_app.profile.kinds import finer_kind

__all__ = [
    "HEAD_BYTES",
    "Content",
    "DamagedProfile",
    "NotAProfile",
    "Reading",
    "could_be_profile",
    "is_recognized",
    "read",
    "with_kind_by_name",
]

_ENOUGH_TO_JUDGE = 64  # bytes before a fault


class Format(NamedTuple):
    recognizes: Callable[[bytes], bool]  # judges the first `HEAD_BYTES`; never raises
    read: Callable[[Content], Reading]  # raises `FormatError` or `OverLimit`


def _whole(read_bytes: Callable[[bytes], Reading]) -> Callable[[Content], Reading]:
    return lambda content: read_bytes(content.whole())


def _read_pprof(data: bytes) -> Reading:
    return goroutines.grouped(pprof.read(data))


FORMATS = (
    Format(goroutines.recognizes, goroutines.read_stream),
    Format(go_counts.recognizes, _whole(go_counts.read)),
    Format(mzfg.recognizes, _whole(mzfg.read)),
    Format(jemalloc.recognizes, _whole(jemalloc.read)),
    Format(legacy_heap.recognizes, _whole(legacy_heap.read)),
    Format(legacy_contention.recognizes, _whole(legacy_contention.read)),
    Format(legacy_cpu.recognizes, _whole(legacy_cpu.read)),
    Format(jeprof_symbols.recognizes, _whole(jeprof_symbols.read)),
    Format(perf.recognizes, perf.read_stream),
    # These have no signature, so they come last.
    Format(pprof.recognizes, _whole(_read_pprof)),
    Format(folded_stacks.recognizes, _whole(folded_stacks.read)),
)


def could_be_profile(head: bytes) -> bool:
    """Whether a file that starts with these `HEAD_BYTES` raw bytes is worth reading."""
    content = Content([head])
    return _breaks_before_its_signature(content) or is_recognized(content)


def is_recognized(content: Content) -> bool:
    return _format_of(content) is not None


def read(file: bytes | Content) -> Reading:
    """Raises `reading.FormatError` or `limits.OverLimit`."""
    content = Content([file]) if isinstance(file, bytes) else file
    if found := _format_of(content):
        return found.read(content)
    other = looks_like(content.head)
    if (
        _breaks_before_its_signature(content) or not other
    ):  # a log may be cut or past the limits, and is still a log
        content.whole()
    if not content.head:
        raise NotAProfile("the file is empty")
    raise NotAProfile(f"not a profile: it looks like {other or 'other binary data'}")


def with_kind_by_name(reading: Reading, kind: str | None) -> Reading:
    """Takes the kind that the file's name says, where the content leaves that open."""
    if kind == "goroutineleak":
        return goroutines.only_leaked(reading)
    if reading.format == folded_stacks.FORMAT and kind not in (None, reading.kind):
        return folded_stacks.of_kind(reading, str(kind))
    return reading._replace(kind=finer_kind(reading.kind, kind))


def _breaks_before_its_signature(content: Content) -> bool:
    return content.has_fault and len(content.head) < _ENOUGH_TO_JUDGE


def _format_of(content: Content) -> Format | None:
    return next((each for each in FORMATS if each.recognizes(content.head)), None)
