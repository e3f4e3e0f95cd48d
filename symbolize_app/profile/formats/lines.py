"""Reads a text profile by lines, whatever its line endings and byte-order mark."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain

from symbolize_app.profile.formats.problems import Corrupt, Truncated
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_size
from symbolize_app.util.streams import ChunkReader
from symbolize_app.util.utf8 import encode, is_utf8, text_decoder

# Pieces of patterns. Their bounds keep `int` quick, and an address within 64 bits.
NUMBER = r"[0-9]{1,19}"
ADDRESS = r"0x[0-9a-fA-F]{1,16}"
_QUOTED_CHARACTERS = 60
_BLOCK_BYTES = 1 << 16
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@lru_cache(maxsize=2)  # each format asks in turn
def head_text(head: bytes) -> str:
    """Returns the start of a file from its first word on, with `\\n` for every line ending."""
    return _plain(_decoder(head).decode(head, final=True)).lstrip()


def starts_with(pattern: str) -> Callable[[bytes], bool]:
    """Returns a test of whether a file's first bytes, as text, match the pattern."""
    return lambda head: bool(re.match(pattern, head_text(head)))


def as_utf8(data: bytes) -> bytes:
    """Converts a UTF-16 file to UTF-8, for a reader that searches bytes before it reads lines."""
    return data if is_utf8(data) else encode(text_decoder(data).decode(data, final=True))


def _plain(text: str) -> str:
    """Removes the colour codes and no-break spaces that pasting from a terminal or page adds."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


def _decoder(start: bytes) -> io.IncrementalNewlineDecoder:
    return io.IncrementalNewlineDecoder(text_decoder(start), translate=True)


def unexpected(number: int, line: str, wanted: str) -> Corrupt:
    return Corrupt(f"line {number:,} should be {wanted}", repr(line.strip()[:_QUOTED_CHARACTERS]))


class Lines:
    """Makes one pass over the stripped lines. Each loop goes on where the last one stopped."""

    def __init__(self, data: bytes | Iterable[bytes]) -> None:
        self.number = 0
        self.unfinished = False  # the current line is the last and has no line ending
        self.is_at_end = False  # the current line is unfinished, or there is none
        self.source = ChunkReader([data] if isinstance(data, bytes) else data)
        self._current = ""
        self._again = False
        self._waiting: deque[str] = deque()
        self._blocks = self._read_blocks()
        self._lines = self._read()

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def take(self) -> str:
        """Returns the next line that is not blank, or an empty string at the end."""
        return next(filter(None, self), "")

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        """Matches the next line that is not blank, and raises unless all of it matches."""
        if match := pattern.fullmatch(self.take()):
            return match
        raise self.unexpected(wanted)

    def peek(self) -> str:
        line = self.take()
        self.put_back()
        return line

    def put_back(self) -> None:
        self._again = True

    def blocks(self, ends: tuple[str, ...]) -> Iterator[str]:
        """Yields the raw text from the current line, stopping before one that starts with `ends`.

        Each block holds many whole lines. That is much faster than reading them one by one.
        """
        end = re.compile(rf"\n[ \t]*(?:{'|'.join(map(re.escape, ends))})")
        ending = "" if self.unfinished else "\n"
        first = "\n".join([self._current, *self._waiting]) + ending
        self._waiting.clear()
        self._again = False
        self.number -= 1
        for block in chain([first], self._blocks):
            found = end.search("\n" + block) if any(word in block for word in ends) else None
            taken = block[: found.start()] if found else block
            self.number += taken.count("\n")
            yield taken
            if found:
                self._waiting += block[found.start() :].removesuffix("\n").split("\n")
                return
        self.number += self.unfinished

    def cut(self, where: str) -> Truncated:
        return Truncated(f"it ends at line {self.number:,}, {where}")

    def unexpected(self, wanted: str) -> Truncated | Corrupt:
        """Returns the error for a current line that is not what was `wanted`."""
        if self.unfinished:
            return self.cut(f"in the middle of {wanted}")
        return unexpected(self.number, self._current, wanted)

    def _read(self) -> Iterator[str]:
        waiting = self._waiting
        while True:
            while waiting:
                self.number += 1
                self._current = line = waiting.popleft().strip(" \t")
                yield line
                while self._again:
                    self._again = False
                    yield line
            if (block := next(self._blocks, None)) is None:
                return
            waiting += block.removesuffix("\n").split("\n")

    def _read_blocks(self) -> Iterator[str]:
        """Yields whole lines. A last line that has no line ending comes by itself."""
        decoder, rest = _decoder(self.source.peek(2)), ""
        while True:
            raw = self.source.read(_BLOCK_BYTES)
            text = _plain(rest + decoder.decode(raw, final=not raw))
            first = text.find("\n")  # no other line can be longer than a block
            what = f"the length of line {self.number + 1:,}"
            check_size(first if first >= 0 else len(text), limits.RECORD_BYTES, what)
            end = text.rfind("\n") + 1
            rest = text[end:]
            if end:
                yield text[:end]
            check_count(self.number, limits.TEXT_LINES, "lines")
            if not raw:
                break
        self.is_at_end = True
        if rest:
            self.unfinished = True
            yield rest
