"""Text as the readers want it, however it was saved: any line ending, UTF-8 or UTF-16."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator

from symbolize_app.profile.formats.reading import (
    DamagedProfile,
    check_count,
    check_size,
    corrupt,
    truncated,
)
from symbolize_app.util import limits

# Pieces of patterns. Their bounds keep `int` quick, and an address within 64 bits.
NUMBER = r"[0-9]{1,19}"
ADDRESS = r"0x[0-9a-fA-F]{1,16}"
_QUOTED_CHARACTERS = 60
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def head_text(head: bytes) -> str:
    """The start of a file from its first word on, with `\\n` for every line ending."""
    return _plain(_open(head).read()).lstrip()


def _plain(text: str) -> str:
    """Undoes what a terminal or a chat adds to pasted text. Go itself would escape both."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\xa0", " ")


def _open(data: bytes) -> io.TextIOWrapper:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        return io.TextIOWrapper(io.BytesIO(data), "utf-16", "replace")
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape")


class Lines:
    """One pass over the lines, each stripped. Every loop goes on where the last one stopped."""

    def __init__(self, data: bytes) -> None:
        check_count(max(data.count(b"\n"), data.count(b"\r")), limits.TEXT_LINES, "lines")
        self.number = 0
        self.unfinished = False  # the current line is the last and has no line ending
        self._current = ""
        self._again = False
        self._lines = self._read(_open(data))

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def take(self) -> str:
        """The next line that is not blank. Empty at the end."""
        return next(filter(None, self), "")

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        """The next line that is not blank, which must match in full."""
        match = pattern.fullmatch(self.take())
        if not match:
            raise self.unexpected(wanted)
        return match

    def peek(self) -> str:
        line = self.take()
        self.put_back()
        return line

    def put_back(self) -> None:
        """Makes the current line the next one too."""
        self._again = True

    def cut(self, where: str) -> DamagedProfile:
        return truncated(f"it ends at line {self.number:,}, {where}")

    def unexpected(self, wanted: str) -> DamagedProfile:
        """The error for a current line that is not `wanted`."""
        if self.unfinished:
            return self.cut(f"in the middle of {wanted}")
        quoted = self._current[:_QUOTED_CHARACTERS]
        return corrupt(f"line {self.number:,} should be {wanted}, but is {quoted!r}")

    def _read(self, stream: io.TextIOWrapper) -> Iterator[str]:
        while line := stream.readline(limits.RECORD_BYTES + 1):
            self.number += 1
            if line[-1] != "\n":
                check_size(len(line), limits.RECORD_BYTES, f"the length of line {self.number:,}")
                self.unfinished = True
            self._current = line = _plain(line).strip(" \t\n")
            yield line
            while self._again:
                self._again = False
                yield line
