"""Text as the readers want it, however it was saved: any line ending, UTF-8 or UTF-16."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator

from symbolize_app import limits
from symbolize_app.profile.formats.reading import DamagedProfile, check_count, corrupt, truncated

_QUOTED_CHARACTERS = 60


def head_text(head: bytes) -> str:
    """The start of a file from its first word on, with `\\n` for every line ending."""
    return _open(head).read().lstrip()


def _open(data: bytes) -> io.TextIOWrapper:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        return io.TextIOWrapper(io.BytesIO(data), "utf-16", "replace")
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape")


class Lines:
    """One pass over the lines, without their endings. Each loop goes on where the last stopped."""

    def __init__(self, data: bytes) -> None:
        check_count(max(data.count(b"\n"), data.count(b"\r")), limits.TEXT_LINES, "lines")
        self.number = 0
        self.unfinished = False  # the current line is the last and has no line ending
        self._current = ""
        self._lines = self._read(_open(data))

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def first(self) -> str:
        """The next line that is not blank, stripped."""
        return next(filter(None, map(str.strip, self)), "")

    def cut(self, where: str) -> DamagedProfile:
        return truncated(f"it ends at line {self.number:,}, {where}")

    def unexpected(self, wanted: str) -> DamagedProfile:
        """The error for a current line that is not `wanted`."""
        if self.unfinished:
            return self.cut(f"in the middle of {wanted}")
        quoted = self._current.strip()[:_QUOTED_CHARACTERS]
        return corrupt(f"line {self.number:,} should be {wanted}, but is {quoted!r}")

    def _read(self, stream: io.TextIOWrapper) -> Iterator[str]:
        while line := stream.readline(limits.RECORD_BYTES):
            self.number += 1
            if line[-1] == "\n":
                line = line[:-1]
            elif len(line) == limits.RECORD_BYTES:
                size = f"{limits.RECORD_BYTES // limits.MIB} MiB"
                raise limits.OverLimit(f"the length of line {self.number:,}", size)
            else:
                self.unfinished = True
            self._current = line
            yield line
