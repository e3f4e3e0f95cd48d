"""Go's `debug=2` text, which is what a panic prints:

goroutine 7 [chan receive, 5 minutes]:
main.f(0xc000012345)
    /src/m.go:9 +0x2a
created by main.main in goroutine 1
    /src/m.go:4 +0x1d
"""

from __future__ import annotations

import re
from collections import Counter

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, PlainLabel
from symbolize_app.profile.formats.go_labels import read_labels, with_own
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines
from symbolize_app.profile.formats.reading import DamagedProfile, check_count
from symbolize_app.profile.formats.validate import check_stack_depth
from symbolize_app.util import limits

START = rf"goroutine {NUMBER}(?: (?:gp|m|mp)=\w+)* \["
HEADER = re.compile(START)
ELIDED = "...frames elided..."  # one name whatever their number, so that equal stacks group

_STATUS = re.compile(r"([^\]{]*?)(?:(?: labels:(\{.*\}))?\]|\] (?:labels: ?)?(\{.*\})):")
_WAIT = re.compile(f"({NUMBER}) minutes?")
_GO_PLACE = re.compile(rf"(.*):({NUMBER})( \+{ADDRESS})?(?: fp=\w+ sp=\w+ pc=\w+)?")
_C_PLACE = re.compile(rf"(?:(.*):({NUMBER}) )?pc=({ADDRESS})")
_C_UNNAMED = "non-Go function"
_C_BARE = re.compile(f"{_C_UNNAMED} at pc=({ADDRESS})")
_NO_STACK = "goroutine running on other thread; stack unavailable"
_CREATED_BY = "created by "
_LOCKED = ("locked_to_thread", "true")
_ANCESTOR = "[originating from goroutine "


def read_goroutines(
    lines: Lines, builder: Builder, own: list[PlainLabel], ends: tuple[str, ...]
) -> bool:
    """Adds a sample for each group of equal goroutines, up to a line that starts with `ends`.

    Returns whether Go itself cut the text. The goroutine that the cut fell in is then left out.
    """
    stacks = _Stacks(lines, builder, ends)
    groups: Counter[tuple[tuple[int, ...], tuple[PlainLabel, ...]]] = Counter()
    while (line := lines.take()) and not line.startswith(ends):
        try:
            labels, status = _read_header(line, lines)
            locations, creator = stacks.read(is_locked=_LOCKED in status)
        except DamagedProfile:
            if not _is_cut_by_go(lines):
                raise
        if _is_cut_by_go(lines):
            break
        if creator:
            status.append(("created_by", creator))
        groups[tuple(locations), tuple(with_own(labels, status + own))] += 1
        check_count(len(groups), limits.PROFILE_RECORDS, "records")
    if _is_cut_by_go(lines):
        lines.skip_rest()
    else:
        lines.put_back()
    for (stack, group_labels), count in groups.items():
        builder.sample(stack, [count], group_labels)
    return _is_cut_by_go(lines)


def _is_cut_by_go(lines: Lines) -> bool:
    """Go prints into a buffer that it doubles up to 64 MiB. Other callers pick a power of two."""
    size = lines.size
    return lines.is_at_end and size >= limits.MIB and size & (size - 1) == 0


def _read_header(line: str, lines: Lines) -> tuple[list[PlainLabel], list[PlainLabel]]:
    """The program's labels, and ours for the goroutine's status."""
    start = HEADER.match(line)
    match = start and _STATUS.fullmatch(line, start.end())
    if not match:
        raise lines.unexpected("a goroutine's first line")
    state, *notes = match[1].split(", ")
    status: list[PlainLabel] = [("state", state)]
    if wait := next(filter(None, map(_WAIT.fullmatch, notes)), None):
        status.append(("wait", int(wait[1]), "minutes"))
    if "locked to thread" in notes:
        status.append(_LOCKED)
    return read_labels(match[2] or match[3] or "{}", lines), status


class _Stacks:
    def __init__(self, lines: Lines, builder: Builder, ends: tuple[str, ...]) -> None:
        self._lines, self._builder = lines, builder
        self._ends = (*ends, "goroutine ")
        self._known: dict[tuple[str, str], int] = {}

    def read(self, is_locked: bool) -> tuple[list[int], str]:
        """One goroutine's locations, leaf first, and the function that started it."""
        locations: list[int] = []
        creator = name = ""
        is_own_stack = True
        for line in self._lines:
            if line == _NO_STACK:
                continue
            if not line or line.startswith(self._ends):
                self._lines.put_back()
                return locations, creator
            if line.startswith(_ANCESTOR):
                is_own_stack = False
            elif not is_own_stack:
                continue
            elif line.startswith(_CREATED_BY):
                creator = line[len(_CREATED_BY) :].partition(" in goroutine ")[0]
                self._go_frame(creator, self._place())
            else:
                name, location = self._call(line)
                locations.append(location)
                check_stack_depth(len(locations))
        # Only main, the runtime's goroutines and calls from C (which are locked) have no creator.
        has_root = name.startswith(("main.main", "runtime.")) or (is_locked and bool(locations))
        if not (creator or has_root):
            raise self._lines.cut("in the middle of a goroutine's stack")
        return locations, creator

    def _call(self, line: str) -> tuple[str, int]:
        if line.startswith("...") and line.endswith(" frames elided..."):
            return ELIDED, self._builder.named(Frame(ELIDED))
        if line.startswith(_C_UNNAMED) and (bare := _C_BARE.fullmatch(line)):
            return "", self._builder.bare([int(bare[1], 16)])[0]
        place = self._place()
        name = line.rpartition("(")[0]  # arguments hold braces, never parentheses
        location = self._known.get((name, place))
        if location is None:
            if in_c := _C_PLACE.fullmatch(place):
                return line, self._c_location(line, in_c)
            location = self._known[name, place] = self._builder.named(self._go_frame(name, place))
        return name, location

    def _place(self) -> str:
        place = next(iter(self._lines), None)
        if place is None or (self._lines.unfinished and " +0x" not in place):
            raise self._lines.cut("in the middle of a goroutine's stack")
        return place

    def _go_frame(self, name: str, place: str) -> Frame:
        match = _GO_PLACE.fullmatch(place)
        if not (name and match):
            raise self._lines.unexpected("the file and line of a call")
        return Frame("runtime.gopanic" if name == "panic" else name, match[1], int(match[2]))

    def _c_location(self, name: str, place: re.Match[str]) -> int:
        address = int(place[3], 16)
        if name == _C_UNNAMED:
            return self._builder.bare([address])[0]
        return self._builder.named(Frame(name, place[1] or "", int(place[2] or 0)), address)
