"""Reads any profile into pprof's model. The content decides the format, never the name."""

from __future__ import annotations

import re

from symbolize_app.profile.formats import folded, goroutines, legacy, mzfg, perf, pprof
from symbolize_app.profile.formats.builder import Reading
from symbolize_app.profile.formats.content import HEAD_BYTES, Content
from symbolize_app.profile.formats.lines import head_text
from symbolize_app.profile.formats.problems import DamagedProfile, NotAProfile
from symbolize_app.profile.kinds import finer_kind

__all__ = ["HEAD_BYTES", "Content", "DamagedProfile", "NotAProfile", "Reading"]

_ENOUGH_TO_JUDGE = 64  # bytes before a fault

# Each format has a test of the first `HEAD_BYTES`, which never raises, and a reader.
FORMATS = (
    (goroutines.recognizes, goroutines.read),
    (legacy.is_counts, legacy.read_counts),
    (mzfg.recognizes, mzfg.read),
    *legacy.JEPROF_FORMATS,
    (legacy.has_names, legacy.read_with_names),
    (perf.recognizes, perf.read),
    # These have no signature, so they come last.
    (pprof.recognizes, pprof.read),
    (folded.recognizes, folded.read),
)


def could_be_profile(head: bytes) -> bool:
    """Tells from a file's first `HEAD_BYTES`, still compressed, whether it is worth reading."""
    content = Content([head])
    is_known = any(recognizes(content.head) for recognizes, _ in FORMATS)
    return is_known or _breaks_before_its_signature(content)


def read(file: bytes | Content) -> Reading:
    """Reads a profile of any format. Raises `FormatError` or `OverLimit`."""
    content = Content([file]) if isinstance(file, bytes) else file
    for recognizes, read_format in FORMATS:
        if recognizes(content.head):
            return read_format(content)
    other = _looks_like(content.head)
    # Reading on raises the error of a damaged file. A log is spared, as it may be cut or huge.
    if _breaks_before_its_signature(content) or not other:
        content.whole()
    if not content.head:
        raise NotAProfile("the file is empty")
    raise NotAProfile(f"not a profile: it looks like {other or 'other binary data'}")


def with_kind_by_name(reading: Reading, kind: str | None) -> Reading:
    """Applies the kind that a file's name suggests, where its content leaves the kind open."""
    if kind == "goroutineleak":
        return goroutines.only_leaked(reading)
    if reading.format == folded.FORMAT and kind not in (None, reading.kind):
        return folded.of_kind(reading, str(kind))
    return reading._replace(kind=finer_kind(reading.kind, kind))


def _breaks_before_its_signature(content: Content) -> bool:
    return content.has_fault and len(content.head) < _ENOUGH_TO_JUDGE


_SIGNATURES = [
    (rb"\x7fELF", "an ELF binary (give it to --symbols)"),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive"),
    (rb"(?s).{257}ustar", "a tar archive"),
    (rb"\x04\x22\x4d\x18", "lz4 data (decompress it first)"),
    (rb"go 1\.\d+ trace\0", "a Go execution trace (open it with `go tool trace`)"),
    (rb"FLR\0", "a Java flight recording"),
    (rb"\0\x05\x16\x07", "macOS file metadata"),
    (rb"\x89PNG|\xff\xd8\xff", "an image"),
]
_TEXTS = [
    (r"\Z", "blank text"),
    (r"(?i)<(!doctype html|html|head|body)", "an HTML page"),
    (r"<[?a-zA-Z]", "XML"),
    (r'\{\s*["}]|\[\s*[\[\]{"]', "JSON"),
    (r"--- (heapz|threadz|contentionz|Thread) ", "a Java or threadz profile (use `pprof -proto`)"),
    (r"# (HELP|TYPE) ", "Prometheus metrics"),
    (r'[\w" ]+(,[\w" ]+)+\n', "CSV"),
]
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a\x1c-\x1f]")  # not ESC: logs have colours


def _looks_like(head: bytes) -> str | None:
    """Names what a file is if it is no profile, as in "an HTML page". Returns None if unknown."""
    for signature, description in _SIGNATURES:
        if re.match(signature, head):
            return description
    text = head_text(head)
    if _CONTROL.search(text):
        return None
    for pattern, description in _TEXTS:
        if re.match(pattern, text):
            return description
    return "a log or other text"
