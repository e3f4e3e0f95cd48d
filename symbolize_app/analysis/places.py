"""Defines the `Place`: a function, a line, a file or a package that a weight belongs to."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.binary.frames import Line
from symbolize_app.profile.table import Table


class Place(NamedTuple):
    name: str
    file: str = ""
    line: int = 0


def line_place(line: Line) -> Place:
    return Place(line.function.name, line.function.filename, line.line)


def places_in(table: Table, stack: int) -> tuple[Place, ...]:
    """Returns each frame of a stack with its file and line, leaf first."""
    return tuple(map(line_place, table.lines(stack)))
