"""Text as the readers want it, however it was saved: any line ending, UTF-8 or UTF-16."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from symbolize_app.profile.formats.reading import (
    Corrupt,
    DamagedProfile,
    Truncated,
    check_count,
    check_size,
)
from symbolize_app.util import limits
from symbolize_app.util.streams import ChunkReader

# Pieces of patterns. Their bounds keep `int` quick, and an address within 64 bits.
NUMBER = r"[0-9]{1,19}"
ADDRESS = r"0x[0-9a-fA-F]{1,16}"
_QUOTED_CHARACTERS = 60
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # PowerShell's `>` writes UTF-16
_BLOCK_BYTES = 1 << 18
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@lru_cache(maxsize=2)  # each format asks in turn
def head_text(head: bytes) -> str:
    """The start of a file from its first word on, with `\\n` for every line ending."""
    return _plain(_decoder(head).decode(head, final=True)).lstrip()


def as_utf8(data: bytes) -> bytes:
    """For a reader that searches the bytes before it reads their lines."""
    return data.decode("utf-16", "replace").encode() if data.startswith(_UTF16_MARKS) else data


def _plain(text: str) -> str:
    """Undoes what a terminal or a chat adds to pasted text. Go itself would escape both."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\xa0", " ")


def _decoder(start: bytes) -> io.IncrementalNewlineDecoder:
    if start.startswith(_UTF16_MARKS):
        encoding, errors = "utf-16", "replace"
    else:
        encoding, errors = "utf-8-sig", "surrogateescape"
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)


class Lines:
    """One pass over the lines, each stripped. Every loop goes on where the last one stopped."""

    def __init__(self, data: bytes | Iterable[bytes]) -> None:
        self.number = 0
        self.unfinished = False  # the current line is the last and has no line ending
        self.is_at_end = False  # the current line is unfinished, or there is none
        self._source = ChunkReader([data] if isinstance(data, bytes) else data)
        self._current = ""
        self._again = False
        self._lines = self._read()

    @property
    def size(self) -> int:
        """The bytes read so far. At the end, those of the whole text."""
        return self._source.position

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

    def skip_rest(self) -> None:
        while self.take():
            pass

    def cut(self, where: str) -> DamagedProfile:
        return Truncated(f"it ends at line {self.number:,}, {where}")

    def unexpected(self, wanted: str) -> DamagedProfile:
        """The error for a current line that is not `wanted`."""
        if self.unfinished:
            return self.cut(f"in the middle of {wanted}")
        quoted = self._current[:_QUOTED_CHARACTERS]
        return Corrupt(f"line {self.number:,} should be {wanted}", repr(quoted))

    def _read(self) -> Iterator[str]:
        for batch in self._batches():
            for line in batch:
                self.number += 1
                self._current = line = line.strip(" \t")
                yield line
                while self._again:
                    self._again = False
                    yield line

    def _batches(self) -> Iterator[list[str]]:
        decoder, rest = _decoder(self._source.peek(2)), ""
        while True:
            block = self._source.read(_BLOCK_BYTES)
            *batch, rest = _plain(rest + decoder.decode(block, final=not block)).split("\n")
            check_count(self.number + len(batch), limits.TEXT_LINES, "lines")
            first = batch[0] if batch else rest  # no other can be longer than a block
            check_size(len(first), limits.RECORD_BYTES, f"the length of line {self.number + 1:,}")
            yield batch
            if not block:
                break
        self.is_at_end = True
        if rest:
            self.unfinished = True
            yield [rest]
