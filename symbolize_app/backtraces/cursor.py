"""Moves through a log of any size, and decodes only the lines near a marker such as `panic:`."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter

from symbolize_app.backtraces.entries import Entry, has_pods, unwrap
from symbolize_app.util import limits, utf8

_LINES_BEHIND = 64
_OTHERS_LINES = 300  # of other streams, between two lines of a trace
_MOST_HELD = 50_000
_BYTES_BEHIND = 1 << 15
_RARE_LETTERS = "xkFSAKgfpBEj"
_LITERAL = re.compile(r"""\^?(?:\\\W|[\w :@#=,"'\]-])*(?![?*+{])""")
_number_of = attrgetter("number")
_NO_BREAK_SPACE = "\xa0".encode()


def compile_markers(markers: Iterable[str]) -> list[re.Pattern[bytes]]:
    """Returns a few patterns that together find every marker.

    Each pattern costs a pass over the log, which is quick only if it starts with one rare letter.
    So a marker must start with a literal that has one of `_RARE_LETTERS`. It is searched for from
    that letter on, in the same pass as the other markers that have it.
    """
    by_letter: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for marker in markers:
        literal = next(_LITERAL.finditer(marker))[0]
        letter = next(letter for letter in _RARE_LETTERS if letter in literal)
        # Looking behind is slow, so markers that end in the same three characters share a test.
        ending = re.findall(r"\\?.", literal)[-3:]
        start = literal.partition(letter)[2] or f"(?<={''.join(ending)})"
        by_letter[letter][start].append(f"(?<={literal}){marker[len(literal) :]}")
    return [
        re.compile((letter + _any_of(s + _any_of(on) for s, on in starts.items())).encode(), re.M)
        for letter, starts in by_letter.items()
    ]


def _any_of(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def with_hits(markers: list[re.Pattern[bytes]], block: bytes) -> tuple[bytes, list[int]]:
    """Returns a block of whole lines, and the offsets of its markers from last to first."""
    hits = []
    for marker in markers:
        at = block.find(marker.pattern[:1])  # far quicker than `search`
        while at >= 0 and (match := marker.search(block, at)):
            hits.append(match.start())
            at = block.index(b"\n", match.start())
    return block, sorted(hits, reverse=True)


class LogCursor:
    """Reads a log. Between two seeks it shows only one stream, such as one container's lines."""

    def __init__(self, blocks: Iterator[tuple[bytes, list[int]]]) -> None:
        self._blocks = blocks
        self._block, self._at, self._number = b"", 0, 0  # `_number` lines lie before `_at`
        self._hits: list[int] = []  # the block's markers, with the next one last
        self.stream = self._last_stream = self.first_text = ""
        self._ahead: dict[str, deque[Entry]] = {}  # by stream; none is empty
        self._held = 0  # lines in `_ahead`
        self._behind: dict[str, deque[Entry]] = {}
        self._skipped = deque[tuple[bytes, int]](maxlen=_LINES_BEHIND)  # lines; the last number
        self._has_pods = False
        self._position = 0  # the number of the last line that was sought or passed

    def seek(self) -> Entry | None:
        """Moves to the next line that may hold a marker. Returns None at the log's end."""
        while not self._ahead and self._has_data():
            hit = self._hits.pop() if self._hits else len(self._block)
            self._skip_to(max(self._block.rfind(b"\n", self._at, hit) + 1, self._at))
            if self._at <= hit < len(self._block):
                self._read_line()
        if not self._ahead:
            return None
        if len(self._behind) > limits.LOG_STREAMS:
            self._forget()
        line = min((lines[0] for lines in self._ahead.values()), key=_number_of)
        self.stream, self._position = line.stream, line.number
        return line

    def peek(self, distance: int = 0) -> Entry | None:
        """Returns the entry `distance` ahead in the current stream, or None if none follows soon.

        `seek` later stops at every entry that was peeked at, even one without a marker.
        """
        while len(lines := self._ahead.get(self.stream, ())) <= distance:
            gap = self._number - (lines[-1].number if lines else self._position)
            if gap > _OTHERS_LINES or self._held > _MOST_HELD or not self._has_data():
                return None
            self._read_line()
        return lines[distance]

    def advance(self, count: int = 1) -> None:
        """Moves past entries that `peek` has returned."""
        behind = self._behind.setdefault(self.stream, deque(maxlen=_LINES_BEHIND))
        for _ in range(count):
            behind.append(self._ahead[self.stream].popleft())
            self._held, self._position = self._held - 1, behind[-1].number
            if not self._ahead[self.stream]:
                del self._ahead[self.stream]

    def text(self, distance: int = 0) -> str:
        """Returns the text of the entry `distance` ahead, or "" if none or too long for a frame."""
        entry = self.peek(distance)
        return entry.text if entry and len(entry.text) <= limits.FRAME_CHARACTERS else ""

    def before(self, count: int) -> Iterator[Entry]:
        """Yields the stream's entries before the current one, nearest first."""
        skipped = islice(self._skipped_entries(), _OTHERS_LINES)
        own = (entry for entry in skipped if entry.stream == self.stream)
        passed = reversed(self._behind.get(self.stream, ()))
        return islice(heapq.merge(passed, own, key=_number_of, reverse=True), count)

    def _skipped_entries(self) -> Iterator[Entry]:
        """Decodes the lines that `seek` has passed over, nearest first."""
        for data, last_number in reversed(self._skipped):
            for back, line in enumerate(reversed(data.split(b"\n"))):
                yield from reversed(unwrap(line, last_number - back, self._has_pods))

    def _forget(self) -> None:
        self._behind.clear()
        self._skipped.clear()

    def _has_data(self) -> bool:
        if self._at == len(self._block):
            (self._block, self._hits), self._at = next(self._blocks, (b"", [])), 0
            if not self._number:
                head = self._block[:_BYTES_BEHIND]
                self._has_pods = has_pods(head)
                self.first_text = unwrap(head.partition(b"\n")[0], 1, self._has_pods)[0].text
        return bool(self._block)

    def _skip_to(self, end: int) -> None:
        block, start = self._block, self._at
        self._at, self._number = end, self._number + block.count(b"\n", start, end)
        if end - start > _BYTES_BEHIND:
            start = block.find(b"\n", end - _BYTES_BEHIND) + 1
            self._forget()
        if start < end:
            self._skipped.append((block[start : end - 1], self._number))
            self._last_stream = ""

    def _read_line(self) -> None:
        end = self._block.index(b"\n", self._at)
        self._number += 1
        lines = unwrap(self._block[self._at : end], self._number, self._has_pods)
        is_indented = self._block.startswith(b" ", self._at)
        self._at, self._held = end + 1, self._held + len(lines)
        # journalctl indents the further lines of one message, and gives them no prefix.
        if self._last_stream and not lines[0].head and not lines[0].stream and is_indented:
            lines = [line._replace(stream=self._last_stream) for line in lines]
        self._last_stream = lines[0].stream
        self._ahead.setdefault(self._last_stream, deque()).extend(lines)


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields blocks that end in a newline. What a line has past `RECORD_BYTES` is dropped."""
    rest = b""
    for chunk in _as_utf8(iter(chunks)):
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = chunk[end:]
        elif len(rest) < limits.RECORD_BYTES:
            rest += chunk
    if rest:
        yield rest + b"\n"


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Converts UTF-16, no-break spaces and CR line ends, if the start of the log has them."""
    head = b""
    while len(head) < _BYTES_BEHIND and (chunk := next(chunks, None)) is not None:
        head += chunk
    chunks = chain([head], chunks)
    if not utf8.is_utf8(head):
        return map(utf8.encode, map(utf8.text_decoder(head).decode, chunks))
    if head.find(_NO_BREAK_SPACE, 0, _BYTES_BEHIND) >= 0:
        chunks = (chunk.replace(_NO_BREAK_SPACE, b" ") for chunk in chunks)
    if b"\n" not in head and b"\r" in head:
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks
