"""A place in a log of any size. It skips to the next marker at C speed, and decodes only there."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from symbolize_app.backtraces.lines import LogLine, unwrap
from symbolize_app.util import limits

_LINES_BEHIND = 64
_BYTES_BEHIND = 1 << 15
_UP_TO_RARE_LETTER = re.compile(r"(?:\\\W|[\w :@#])*?(0x|ck)")
_NO_BREAK_SPACE = "\xa0".encode()


class _Skipped(NamedTuple):
    data: bytes  # whole lines, without the last newline
    last_number: int


def compile_markers(markers: Iterable[str]) -> list[re.Pattern[bytes]]:
    """Each pattern costs a pass over the log, which is quick if it starts with a rare letter.

    So the markers with `0x` in their first literal share one that starts at the `x`, and those
    with `ck` one that starts at the `k`.
    """
    patterns, by_pair = [], defaultdict(list)
    for marker in dict.fromkeys(markers):
        if rare := _UP_TO_RARE_LETTER.match(marker):
            by_pair[rare[1]].append(f"(?<={rare[0]}){marker[rare.end() :]}")
        else:
            patterns.append(marker)
    patterns += (f"{pair[1]}(?<={pair})(?:{'|'.join(its)})" for pair, its in by_pair.items())
    return [re.compile(each.encode()) for each in patterns]


class LogCursor:
    def __init__(self, chunks: Iterable[bytes], markers: Sequence[re.Pattern[bytes]]) -> None:
        self._blocks, self._markers = _whole_lines(_as_utf8(iter(chunks))), markers
        self._block, self._at, self._number = b"", 0, 0  # `_number` lines lie before `_at`
        self._hits: list[int] = []  # each marker's next one in the block
        self._ahead: deque[LogLine] = deque()
        self._behind: deque[LogLine | _Skipped] = deque(maxlen=_LINES_BEHIND)

    def seek(self) -> LogLine | None:
        """Moves to the next line that may hold a marker. None at the end."""
        while not self._ahead and self._has_data():
            block = self._block
            for index, marker in enumerate(self._markers):
                if self._hits[index] < self._at:
                    match = marker.search(block, self._at)
                    self._hits[index] = match.start() if match else len(block)
            hit = min(self._hits)
            self._skip_to(max(block.rfind(b"\n", self._at, hit) + 1, self._at))
            if hit < len(block):
                self._read_line()
        return self.peek()

    def peek(self, distance: int = 0) -> LogLine | None:
        """The current line, or one that far after it."""
        while len(self._ahead) <= distance and self._has_data():
            self._read_line()
        return self._ahead[distance] if distance < len(self._ahead) else None

    def advance(self, count: int = 1) -> None:
        """Past lines that `peek` has given."""
        for _ in range(count):
            self._behind.append(self._ahead.popleft())

    def before(self, count: int = _LINES_BEHIND) -> Iterator[LogLine]:
        """The lines before the current one, nearest first, back to the last `forget`."""
        return self.remember()(count)

    def remember(self) -> Callable[[int], Iterator[LogLine]]:
        """`before` as it is now, for use after the cursor has moved on."""
        behind = list(reversed(self._behind))
        return lambda count: islice(chain.from_iterable(map(_backwards, behind)), count)

    def forget(self) -> None:
        self._behind.clear()

    def _has_data(self) -> bool:
        if self._at == len(self._block):
            self._block, self._at = next(self._blocks, b""), 0
            self._hits = [-1] * len(self._markers)
        return bool(self._block)

    def _skip_to(self, end: int) -> None:
        block, start = self._block, self._at
        self._at, self._number = end, self._number + block.count(b"\n", start, end)
        if end - start > _BYTES_BEHIND:
            start = block.find(b"\n", end - _BYTES_BEHIND) + 1
            self.forget()
        if start < end:
            self._behind.append(_Skipped(block[start : end - 1], self._number))

    def _read_line(self) -> None:
        end = self._block.index(b"\n", self._at)
        self._number += 1
        self._ahead += unwrap(self._block[self._at : end], self._number)
        self._at = end + 1


def _backwards(item: LogLine | _Skipped) -> Iterator[LogLine]:
    if isinstance(item, LogLine):
        yield item
        return
    end, number = len(item.data), item.last_number
    while end >= 0:
        start = item.data.rfind(b"\n", 0, end) + 1
        yield from reversed(unwrap(item.data[start:end], number))
        end, number = start - 1, number - 1


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Blocks that end in a newline. What a line has past `RECORD_BYTES` is dropped."""
    rest = b""
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = chunk[end:]
        elif len(rest) < limits.RECORD_BYTES:
            rest += chunk
    if rest:
        yield rest + b"\n"


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Undoes what PowerShell, an editor or a chat did to the text, as far as its start shows."""
    head = b""
    while len(head) < _BYTES_BEHIND and (chunk := next(chunks, None)) is not None:
        head += chunk
    chunks = chain([head], chunks)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode = codecs.getincrementaldecoder("utf-16")("replace").decode
        return (decode(each).encode() for each in chunks)
    if head.find(_NO_BREAK_SPACE, 0, _BYTES_BEHIND) >= 0:
        chunks = (each.replace(_NO_BREAK_SPACE, b" ") for each in chunks)
    if b"\n" not in head and b"\r" in head:
        chunks = (each.replace(b"\r", b"\n") for each in chunks)
    return chunks
