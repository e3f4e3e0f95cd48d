"""A place in a log of any size. It skips to the next marker at C speed, and decodes only there."""

from __future__ import annotations

import codecs
import heapq
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import NamedTuple

from symbolize_app.backtraces.lines import LogLine, unwrap
from symbolize_app.util import limits

_LINES_BEHIND = 64
_OTHERS_LINES = 300  # of other sources, between two lines of a trace
_MOST_HELD = 50_000
_MOST_SOURCES = 1_000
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
    """From one `seek` to the next it sees only the lines of one source, such as one container."""

    def __init__(self, chunks: Iterable[bytes], markers: Sequence[re.Pattern[bytes]]) -> None:
        self._blocks, self._markers = _whole_lines(_as_utf8(iter(chunks))), markers
        self._block, self._at, self._number = b"", 0, 0  # `_number` lines lie before `_at`
        self._hits: list[int] = []  # each marker's next one in the block
        self.source = self._last_source = ""
        self._ahead: dict[str, deque[LogLine]] = {}  # by source; none is empty
        self._held = 0  # lines in `_ahead`
        self._behind: dict[str, deque[LogLine]] = {}
        self._skipped: deque[_Skipped] = deque(maxlen=_LINES_BEHIND)
        self._forgotten: dict[str, int] = {}  # up to this line
        self._position = 0  # the number of the last line that was sought or passed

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
        if not self._ahead:
            return None
        if len(self._behind) > _MOST_SOURCES:
            self._forget_all()
        line = min((lines[0] for lines in self._ahead.values()), key=_number_of)
        self.source, self._position = line.source, line.number
        return line

    def peek(self, distance: int = 0) -> LogLine | None:
        """The current line, or one that far after it. None where its source has fallen silent."""
        while len(lines := self._ahead.get(self.source, ())) <= distance:
            gap = self._number - (lines[-1].number if lines else self._position)
            if gap > _OTHERS_LINES or self._held > _MOST_HELD or not self._has_data():
                return None
            self._read_line()
        return lines[distance]

    def advance(self, count: int = 1) -> None:
        """Past lines that `peek` has given."""
        behind = self._behind.setdefault(self.source, deque(maxlen=_LINES_BEHIND))
        for _ in range(count):
            behind.append(self._ahead[self.source].popleft())
            self._held, self._position = self._held - 1, behind[-1].number
            if not self._ahead[self.source]:
                del self._ahead[self.source]

    def before(self, count: int = _LINES_BEHIND) -> Iterator[LogLine]:
        """The lines before the current one, nearest first, back to the last `forget`."""
        return self.remember()(count)

    def remember(self) -> Callable[[int], Iterator[LogLine]]:
        """`before` as it is now, for use after the cursor has moved on."""
        source, floor = self.source, self._forgotten.get(self.source, 0)
        passed, skipped = (
            list(reversed(self._behind.get(source, ()))),
            list(reversed(self._skipped)),
        )

        def lines(count: int) -> Iterator[LogLine]:
            decoded = islice(chain.from_iterable(map(_backwards, skipped)), _OTHERS_LINES)
            recent = takewhile(lambda each: each.number > floor, decoded)
            own = (each for each in recent if each.source == source)
            return islice(heapq.merge(passed, own, key=_number_of, reverse=True), count)

        return lines

    def forget(self) -> None:
        self._behind.setdefault(self.source, deque(maxlen=_LINES_BEHIND)).clear()
        self._forgotten[self.source] = self._position

    def _forget_all(self) -> None:
        self._behind, self._forgotten = {}, {}
        self._skipped.clear()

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
            self._forget_all()
        if start < end:
            self._skipped.append(_Skipped(block[start : end - 1], self._number))
            self._last_source = ""

    def _read_line(self) -> None:
        end = self._block.index(b"\n", self._at)
        self._number += 1
        lines = unwrap(self._block[self._at : end], self._number)
        self._at, self._held = end + 1, self._held + len(lines)
        # journalctl indents the further lines of one message, and gives them no prefix.
        if self._last_source and not lines[0].source and lines[0].raw.startswith(" "):
            lines = [each._replace(source=self._last_source) for each in lines]
        self._last_source = lines[0].source
        self._ahead.setdefault(self._last_source, deque()).extend(lines)


def _number_of(line: LogLine) -> int:
    return line.number


def _backwards(item: _Skipped) -> Iterator[LogLine]:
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
