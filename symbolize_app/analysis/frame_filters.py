"""--focus, --ignore, --hide, --show, --callers and --own-code: the options that act on frames."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.table import Capture, Location, Table

_NO_CALLER = Location((Line(Function("[no caller]")),))
_Flags = Callable[[int], Sequence[bool]]
"""For a location, one flag for each of its frames."""


@dataclass(frozen=True)
class FrameFilters:
    """The first four are pprof's: each is searched for in a function's name, file and binary."""

    focus: re.Pattern[str] | None = None  # keeps the samples that have such a frame
    ignore: re.Pattern[str] | None = None  # drops them
    hide: re.Pattern[str] | None = None  # drops such frames
    show: re.Pattern[str] | None = None  # drops all other frames
    callers: re.Pattern[str] | None = None  # cuts stacks down to the callers of such functions
    own_code: OwnCode | None = None  # drops library frames

    def apply(
        self, table: Table, captures: Sequence[Capture], hidden: HiddenFrames | None
    ) -> list[Capture]:
        """Samples are chosen by their whole stacks, before any frame is hidden."""
        result = list(captures)
        if self.focus or self.ignore:
            result = table.restacked(result, self._chooser(table))
        if self.callers:
            result = _cut_to_callers(table, result, self.callers, hidden)
        elif hidden:
            result = hidden.cut(result)
        if self.hide or self.show:
            result = table.restacked(result, _keeping(table, self._shown(table), or_whole=False))
        if self.own_code:
            result = table.restacked(result, _keeping(table, self.own_code.flags, or_whole=True))
        return result

    def _chooser(self, table: Table) -> Callable[[int], int | None]:
        def having(pattern: re.Pattern[str]) -> Callable[[int], bool]:
            matches = _matcher(table, pattern)
            return cache(lambda location: any(matches(location)))

        is_focused = having(self.focus) if self.focus else lambda _: True
        is_ignored = having(self.ignore) if self.ignore else lambda _: False

        def choose(stack: int) -> int | None:
            locations = table.stacks[stack]
            is_kept = any(map(is_focused, locations)) and not any(map(is_ignored, locations))
            return stack if is_kept else None

        return choose

    def _shown(self, table: Table) -> _Flags:
        hidden = _matcher(table, self.hide or re.compile("(?!)"))
        shown = _matcher(table, self.show or re.compile(""))
        return lambda at: [
            is_shown and not is_hidden for is_shown, is_hidden in zip(shown(at), hidden(at))
        ]


def _matcher(table: Table, pattern: re.Pattern[str]) -> _Flags:
    found = cache(lambda text: pattern.search(text) is not None)

    def matches(location: int) -> list[bool]:
        in_binary = found(table.mappings[table.locations[location].mapping].path)
        functions = [each.function for each in table.lines_at(location)]
        return [in_binary or found(each.name) or found(each.filename) for each in functions]

    return matches


def _with_frames(table: Table, index: int, kept: Sequence[bool]) -> int | None:
    """The location with only those frames."""
    if all(kept) or not any(kept):
        return index if any(kept) else None
    location = table.locations[index]
    return table.add_location(location._replace(lines=tuple(compress(location.lines, kept))))


def _keeping(table: Table, flags: _Flags, or_whole: bool) -> Callable[[int], int | None]:
    """A stack with no frame left stays whole with `or_whole`, and is dropped without."""
    rest_of = cache(lambda location: _with_frames(table, location, flags(location)))

    def change(stack: int) -> int | None:
        rest = tuple([each for each in map(rest_of, table.stacks[stack]) if each is not None])
        if rest:
            return table.stacks.add(rest)
        return stack if or_whole else None

    return change


def _cut_to_callers(
    table: Table, captures: Sequence[Capture], pattern: re.Pattern[str], hidden: HiddenFrames | None
) -> list[Capture]:
    """A visible function gets its direct caller, and a hidden one the nearest visible frame."""
    callers_of = cache(_callers_of(table, pattern))
    if not hidden:
        return table.restacked(captures, callers_of)
    kept = [c.only([callers_of(stack) is not None for stack in c.stacks]) for c in captures]
    results = []
    for visible, past in zip(hidden.cut(kept), hidden.cut(table.restacked(kept, callers_of))):
        direct = zip(map(callers_of, visible.stacks), past.stacks)
        results.append(
            replace(past, stacks=[far if near is None else near for near, far in direct])
        )
    return results


def _callers_of(table: Table, pattern: re.Pattern[str]) -> Callable[[int], int | None]:
    """From the frame that calls the innermost match. Recursion is passed over."""
    matches = cache(lambda at: [bool(pattern.search(e.function.name)) for e in table.lines_at(at)])

    def change(stack: int) -> int | None:
        locations, is_inside = table.stacks[stack], False
        for depth, location in enumerate(locations):
            flags = matches(location)
            for frame, is_match in enumerate(flags):
                if is_inside and not is_match:
                    rest = _with_frames(table, location, [n >= frame for n in range(len(flags))])
                    assert rest is not None
                    return table.stacks.add((rest, *locations[depth + 1 :]))
                is_inside = is_inside or is_match
        return table.stacks.add([table.add_location(_NO_CALLER)]) if is_inside else None

    return change
