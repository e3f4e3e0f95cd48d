"""What an address resolves to. Names and paths are `str`, invalid UTF-8 kept as surrogates."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Detail(IntEnum):
    """How much an answer tells. More is greater."""

    NONE = 0
    NAMES = 1  # functions, from a symbol table
    INLINES = 2  # also files, lines and inlined calls, from DWARF or Go's table

    @property
    def label(self) -> str:
        return self.name.lower()


class Frame(NamedTuple):
    """A function and a line, as debug info states them."""

    linkage_name: str
    file: str = ""
    line: int = 0


Chain = tuple[Frame, ...]
"""The frames at one address, innermost first: all but the last are inlined."""


class Function(NamedTuple):
    """A function as it is shown, under pprof's field names."""

    name: str  # the display name
    system_name: str = ""  # the linkage name
    filename: str = ""
    start_line: int = 0


class Line(NamedTuple):
    """A frame as it is shown: pprof's Line."""

    function: Function
    line: int = 0
    column: int = 0


class Resolved(NamedTuple):
    """The frames shown at one address, innermost first."""

    lines: tuple[Line, ...]
    is_folded: bool = False  # the linker merged several functions into this code
