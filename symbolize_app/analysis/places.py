"""Defines the places that weights are added up by: functions, lines, files or packages."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.own_code import package_of
from symbolize_app.profile.table import Table

GROUPINGS = ("function", "line", "file", "package")


class Place(NamedTuple):
    name: str
    file: str = ""
    line: int = 0


class Places(dict[int, tuple[int, ...]]):
    """Maps a location to the function, line, file or package of each frame, innermost first.

    The values are indexes into `found`.
    """

    def __init__(self, table: Table, by: str = "function") -> None:
        self.table, self.by, self.found = table, by, list[Place]()
        self.index, self._index_of_frame = cache(self._add), cache(self._add_frame)

    def __missing__(self, index: int) -> tuple[int, ...]:
        location, is_by_line = self.table.locations[index], self.by == "line"
        indexes = [
            self._index_of_frame(function, line if is_by_line else 0, location.mapping)
            for function, line, _ in location.lines
        ]
        self[index] = tuple(indexes or [self.index(line_place(self.table.lines_at(index)[0]))])
        return self[index]

    def _add(self, place: Place) -> int:
        self.found.append(place)
        return len(self.found) - 1

    def _add_frame(self, function: Function, line: int, mapping: int) -> int:
        if self.by == "file":
            return self.index(Place(function.filename or "[no file]", function.filename))
        if self.by == "package":  # a C function's package is its binary
            binary = self.table.mappings[mapping].binary
            return self.index(Place(package_of(function) or binary or "[no package]"))
        return self.index(
            Place(function.name, function.filename if self.by == "line" else "", line)
        )


def line_place(line: Line) -> Place:
    return Place(line.function.name, line.function.filename, line.line)


def places_in(table: Table, stack: int) -> tuple[Place, ...]:
    """Returns each frame of a stack with its file and line, leaf first."""
    return tuple(map(line_place, table.lines(stack)))
