"""The record that gperftools' and Go's text profiles share: numbers, `@`, return addresses.

Go follows it with `#` lines, which name the frames but do not pair with the addresses, and a
blank line:

    2 @ 0x43a 0x46b
    # labels: {"job":"7"}
    #   0x46a   main.f+0x2a   /src/m.go:9
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, PlainLabel
from symbolize_app.profile.formats.go_traceback import parse_labels
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines
from symbolize_app.profile.formats.memory_map import HEADINGS
from symbolize_app.profile.formats.validate import check_stack_depth

_ADDRESSES = re.compile(rf"(?:\s+{ADDRESS})*")
_FRAME = re.compile(rf"#\s+({ADDRESS})(?:\s+(\S.*))?")
_OFFSET = re.compile(r"\+0x[0-9a-f]+\s+")
_PLACE = re.compile(rf"(.*):(-?{NUMBER})")
_LABELS = "# labels: "


class StackRecord(NamedTuple):
    numbers: list[int]
    locations: list[int]  # leaf first
    labels: list[PlainLabel]


class StackRecords:
    """Iterates up to the end, or to a line that starts with one of `ends`, which it leaves."""

    def __init__(
        self,
        lines: Lines,
        builder: Builder,
        numbers: re.Pattern[str],
        ends: tuple[str, ...] = ("---", *HEADINGS),
        of_goroutines: bool = False,
    ) -> None:
        self.has_names = False
        self._of_goroutines = of_goroutines
        self._lines, self._builder, self._numbers, self._ends = lines, builder, numbers, ends
        self._frames: dict[str, tuple[int, int]] = {}  # a line's address and location
        self._goexit: int | None = None  # the one return address that gets no `#` line

    def __iter__(self) -> Iterator[StackRecord]:
        for line in filter(None, self._lines):
            if line.startswith(self._ends):
                self._lines.put_back()
                return
            if not line.startswith("#"):
                yield self._record(line)
            elif _FRAME.match(line):
                raise self._lines.unexpected("a stack's first line")

    def _record(self, line: str) -> StackRecord:
        before, at, stack = line.partition("@")
        numbers = self._numbers.fullmatch(before.rstrip())
        if not (at and numbers and _ADDRESSES.fullmatch(stack)) or self._lines.unfinished:
            raise self._lines.unexpected("a stack")
        addresses = [address for word in stack.split() if (address := int(word, 16))]
        labels, named = self._annotations(addresses)
        if self._of_goroutines and len(addresses) == 1 and not named:  # it has not started yet
            named = [self._builder.named(Frame("runtime.goexit"), addresses[0] - 1)]
        locations = named or self._builder.callers(addresses)
        return StackRecord(list(map(int, numbers.groups())), locations, labels)

    def _annotations(self, addresses: list[int]) -> tuple[list[PlainLabel], list[int]]:
        labels: list[PlainLabel] = []
        locations: list[int] = []
        root = None
        for line in self._lines:
            if line.startswith(_LABELS):
                if (parsed := parse_labels(line[len(_LABELS) :])) is None:
                    raise self._lines.unexpected("a set of labels")
                labels = list(parsed)
            elif frame := self._frames.get(line) or self._frame(line):
                root, location = frame
                if root:
                    locations.append(location)
                    check_stack_depth(len(locations))
            elif self._lines.unfinished and line.startswith("#"):
                raise self._lines.unexpected("a frame")
            else:
                self._lines.put_back()
                if root and addresses and root + 1 != addresses[-1]:
                    self._goexit = addresses[-1]
                return labels, locations
        # No blank line closed the last record, which an editor's trimming also explains.
        if (self.has_names or labels) and not self._is_root(root, addresses):
            raise self._lines.cut("in the middle of a stack")
        return labels, locations

    def _is_root(self, address: int | None, addresses: list[int]) -> bool:
        if not address or not addresses:
            return address is not None or len(addresses) <= 1
        roots = addresses[-2:] if self._goexit in (None, addresses[-1]) else addresses[-1:]
        return address + 1 in roots

    def _frame(self, line: str) -> tuple[int, int] | None:
        match = _FRAME.fullmatch(line)
        if not match:
            return None
        address = int(match[1], 16)
        if not match[2]:  # C code, or the 0 that Go prints for an empty stack
            if address and self._lines.unfinished:
                raise self._lines.unexpected("a frame")
            location = self._builder.bare([address])[0] if address else 0
        else:
            name, *rest = _OFFSET.split(match[2], maxsplit=1)
            place = _PLACE.fullmatch("".join(rest))
            if not place:
                raise self._lines.unexpected("a frame")
            location = self._builder.named(Frame(name, place[1], int(place[2])), address)
        self.has_names = True
        self._frames[line] = (address, location)
        return address, location
