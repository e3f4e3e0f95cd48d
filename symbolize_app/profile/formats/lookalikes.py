"""Naming what a file is when it is not a profile."""

from __future__ import annotations

import re

from symbolize_app.profile.formats.lines import head_text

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


def looks_like(head: bytes) -> str | None:
    """What these first bytes are, as a noun phrase. None for binary data of no known kind."""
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
