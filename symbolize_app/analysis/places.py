"""What weight is added up by: a function, a line, a file or a package."""

from __future__ import annotations

import re
from collections.abc import Callable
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
    """For each location, its frames' places, innermost first, as indexes into `found`."""

    def __init__(self, table: Table, by: str = "function") -> None:
        self.found: list[Place] = []
        self._table, self._place_of = table, _PLACE_OF[by]
        self._indexes: dict[Place, int] = {}

    def __missing__(self, location: int) -> tuple[int, ...]:
        table = self._table
        binary = table.mappings[table.locations[location].mapping].binary
        lines = table.locations[location].lines
        places = [self._place_of(each, binary) for each in lines]
        indexes = self[location] = tuple(
            map(self.index, places or [Place(table.lines_at(location)[0].function.name)])
        )
        return indexes

    def index(self, place: Place) -> int:
        index = self._indexes.setdefault(place, len(self.found))
        if index == len(self.found):
            self.found.append(place)
        return index


def line_place(line: Line) -> Place:
    return Place(line.function.name, line.function.filename, line.line)


def places_in(table: Table, stack: int) -> tuple[Place, ...]:
    """Each frame with its file and line, leaf first."""
    return tuple(map(line_place, table.lines(stack)))


def package_of(function: Function) -> str:
    """The crate, the outermost namespace or the import path. Empty for a C function."""
    match = _RUST_OR_CPP.match(function.name)
    if match is None and not function.filename.endswith((".c", ".h", ".cc", ".cpp")):
        match = _GO.match(function.name)
    return match[1] if match else ""


def _file_place(line: Line, binary: str) -> Place:
    file = line.function.filename
    return Place(file or NO_FILE, file)


_PLACE_OF: dict[str, Callable[[Line, str], Place]] = {
    "function": lambda line, _: Place(line.function.name),
    "line": lambda line, _: line_place(line),
    "file": _file_place,
    "package": lambda line, binary: Place(package_of(line.function) or binary or "[no package]"),
}
