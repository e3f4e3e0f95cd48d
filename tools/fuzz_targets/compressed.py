"""The layers of gzip, zstd, bzip2 and xz around any file."""

from __future__ import annotations

import bz2
import gzip
import lzma
from contextlib import suppress

from symbolize_app.profile.formats import Content
from symbolize_app.profile.formats.problems import FormatError
from symbolize_app.util.limits import MIB, OverLimit

_TEXT = b"some text\n"
_ZSTD = b"\x28\xb5\x2f\xfd\0\0" + (len(_TEXT) << 3 | 1).to_bytes(3, "little") + _TEXT  # stored


def run(data: bytes) -> None:
    """Where the file's chunks end makes no difference."""
    with suppress(FormatError, OverLimit):
        whole = b"".join(Content([data]).chunks(MIB))
        middle = len(data) // 2
        assert b"".join(Content([data[:middle], data[middle:]]).chunks(MIB)) == whole


def seeds() -> list[bytes]:
    stored = gzip.compress(_TEXT, 0, mtime=0)
    layered = gzip.compress(stored + stored, 0, mtime=0)
    return [stored, layered, _ZSTD * 2, bz2.compress(_TEXT, 1), lzma.compress(_TEXT, preset=0)]
