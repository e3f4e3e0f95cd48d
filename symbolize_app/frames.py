"""What an address resolves to. Names and paths are `str`, invalid UTF-8 kept as surrogates."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Detail(IntEnum):
    """How much an answer tells. More is greater."""

    NONE = 0
    NAMES = 1  # functions, from a symbol table
    INLINES = 2  # also files, lines and inlined calls, from DWARF

    @property
    def label(self) -> str:
        return self.name.lower()


class Frame(NamedTuple):
    linkage_name: str
    file: str = ""
    line: int = 0


Chain = tuple[Frame, ...]
"""The frames at one address, innermost first: all but the last are inlined."""


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
