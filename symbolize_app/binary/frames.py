"""Defines what an address resolves to. Names and paths keep invalid UTF-8 as surrogates."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Detail(IntEnum):
    """Ranks how much is known of an address: nothing, its function, or lines and inlining too."""

    NONE = 0
    NAMES = 1  # functions, from a symbol table
    INLINES = 2  # also files, lines and inlined calls, from DWARF or Go's table

    @property
    def label(self) -> str:
        return self.name.lower()


class Frame(NamedTuple):
    """Holds a function and a line, as the debug info states them."""

    linkage_name: str
    file: str = ""
    line: int = 0


Chain = tuple[Frame, ...]  # the frames at one address; all but the last are inlined into the next


class Function(NamedTuple):
    """Holds a function as it is shown, under pprof's field names."""

    name: str  # the display name
    system_name: str = ""  # the linkage name
    filename: str = ""
    start_line: int = 0


class Line(NamedTuple):
    """Holds a frame as it is shown, like pprof's Line."""

    function: Function
    line: int = 0
    column: int = 0


class Resolved(NamedTuple):
    """Holds the frames shown at one address, innermost first."""

    lines: tuple[Line, ...]
    is_folded: bool = False  # the linker merged several functions into this code
