"""A place is what weights are added up by: a function, a line, a file or a package."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.table import Table

GROUPINGS = ("function", "line", "file", "package")
NO_FILE = "[no file]"

_RUST_OR_CPP = re.compile(r"(?:[<&*\[(]|mut |dyn |const )*(?:\w+ as )?([A-Za-z_]\w*)::")
_GO = re.compile(r"((?:[\w.~%-]+/)*[\w%-]+)\.[\w(]")


class Place(NamedTuple):
    name: str
    file: str = ""
    line: int = 0


class Places(dict[int, tuple[int, ...]]):
    """Maps a location to its frames' places, innermost first, as indexes into `found`."""

    def __init__(self, table: Table, by: str = "function") -> None:
        self.table, self.found = table, list[Place]()
        self._place_of, self._is_by_line = _PLACE_OF[by], by == "line"
        self._indexes: dict[Place, int] = {}
        self._of_function: dict[Function, int] = {}

    def __missing__(self, location: int) -> tuple[int, ...]:
        lines, known = self.table.locations[location].lines, self._of_function
        if lines:
            indexes = [known.get(line.function) or self._add(line, location) for line in lines]
        else:
            indexes = [self.index(Place(self.table.lines_at(location)[0].function.name))]
        result = self[location] = tuple(indexes)
        return result

    def index(self, place: Place) -> int:
        index = self._indexes.setdefault(place, len(self.found))
        if index == len(self.found):
            self.found.append(place)
        return index

    def only(self, places: Iterable[Place]) -> dict[int, list[int]]:
        """Returns the indexes of those places at each location that has any of them."""
        wanted = set(map(self.index, places))
        every = map(self.__getitem__, range(len(self.table.locations)))
        return {
            location: [index for index in indexes if index in wanted]
            for location, indexes in enumerate(every)
            if not wanted.isdisjoint(indexes)
        }

    def _add(self, line: Line, location: int) -> int:
        place = self._place_of(line)
        if place is None:  # a C function's package is its binary
            mapping = self.table.mappings[self.table.locations[location].mapping]
            return self.index(Place(mapping.binary or "[no package]"))
        index = self.index(place)
        if not self._is_by_line:
            self._of_function[line.function] = index
        return index


def line_place(line: Line) -> Place:
    return Place(line.function.name, line.function.filename, line.line)


def places_in(table: Table, stack: int) -> tuple[Place, ...]:
    """Returns each frame of a stack with its file and line, leaf first."""
    return tuple(map(line_place, table.lines(stack)))


def package_of(function: Function) -> str:
    """Returns the crate, the outermost namespace or the import path. A C function has none."""
    match = _RUST_OR_CPP.match(function.name)
    if match is None and not function.filename.endswith((".c", ".h", ".cc", ".cpp")):
        match = _GO.match(function.name)
    return match[1] if match else ""


_PLACE_OF: dict[str, Callable[[Line], Place | None]] = {
    "function": lambda line: Place(line.function.name),
    "line": line_place,
    "file": lambda line: Place(line.function.filename or NO_FILE, line.function.filename),
    "package": lambda line: Place(name) if (name := package_of(line.function)) else None,
}
