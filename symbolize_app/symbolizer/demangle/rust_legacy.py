"""Rust's legacy mangling: an escaped path and a hash, in the form of a C++ nested name."""

from __future__ import annotations

import re

from symbolize_app.symbolizer.demangle.rust_v0 import DROP_GLUE

SHAPE = re.compile(r"_ZN([0-9].*?)17h[0-9a-f]{16}E(?:[.@].*)?")

_LENGTH = re.compile(r"[1-9][0-9]{0,5}")
_ESCAPE = re.compile(r"\$(?:u([0-9a-f]{1,6})|([A-Z]{1,2}))\$")
_PUNCTUATION = {
    "SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ",",
}  # fmt: skip
_ANGLES = re.compile(r"(<|(?<!-)>)")


def read(path: str) -> str:
    """From the group of `SHAPE`. Raises `ValueError` or `LookupError`."""
    parts, at = [], 0
    while length := _LENGTH.match(path, at):
        at = length.end() + int(length[0])
        part = path[length.end() : at]
        parts.append(part[1:] if part.startswith("_$") else part)
    if at != len(path):
        raise ValueError("the lengths do not add up")
    spelled = "::".join(parts).replace("..", "::").replace(".$GT$", "-$GT$")
    return _without_generics(_ESCAPE.sub(_unescape, spelled)) if "$" in spelled else spelled


def _unescape(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16)) if escape[1] else _PUNCTUATION[escape[2]]
    if not character.isprintable():
        raise ValueError("rustc escapes no such character")
    return character


def _without_generics(spelled: str) -> str:
    """Angle brackets after a name hold its arguments; any others, as in `<T as U>::f`, stay."""
    kept, depth = "", 0
    for piece in _ANGLES.split(spelled):
        if depth:
            depth += (piece == "<") - (piece == ">")
        elif piece == "<" and re.match(r"\w", kept[-1:]) and not kept.endswith(DROP_GLUE):
            depth = 1
        else:
            kept += piece
    if depth:
        raise ValueError("an angle bracket is never closed")
    return kept
