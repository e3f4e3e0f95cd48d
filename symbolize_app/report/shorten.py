"""Fits a long Rust, C++ or Go name into a column so that the function itself stays visible."""

from __future__ import annotations

import re

from symbolize_app.report.text import printable

_GAP = "..."
_IMPORT_PATH = re.compile(r"^[\w.~-]+(?:/[\w.~%-]+)*/(?=[\w%-]+\.)")
_BRACKET = re.compile(r"operator ?(?:<=>|<<?=?|>>?=?|\(\)|\[\])|->|[<>()\[\]]")
_MODULES = re.compile(r"\b(?:[a-z_][a-z0-9_]*::)+(?=[A-Z])")


def shorten(name: str, width: int | None) -> str:
    """Printable, and at most `width` long. The least telling parts go first."""
    name = printable(name)
    if width is None:
        return name
    for step in (without_import_path, _without_arguments, _without_modules):
        if len(name) > width:
            name = step(name)
    return name if len(name) <= width else _GAP + name[len(name) - width + len(_GAP) :]


def without_import_path(name: str) -> str:
    return _IMPORT_PATH.sub("", name)


def _without_modules(name: str) -> str:
    return _MODULES.sub("", name)


def _without_arguments(name: str) -> str:
    """Empties argument lists, but not Rust's `<T as Trait>` or Go's `(*T)`."""
    kept, start, depth = [], 0, 0
    for match in _BRACKET.finditer(name):
        token, position = match[0], match.start()
        if token in "<([" and (depth or _opens_arguments(name, position)):
            depth += 1
            if depth == 1:
                kept.append(name[start : position + 1])
                start = position + 1
        elif token in ">)]" and depth:
            depth -= 1
            if not depth:
                kept.append(min(name[start:position], _GAP, key=len))
                start = position
    return "".join(kept) + name[start:]


def _opens_arguments(name: str, position: int) -> bool:
    before = name[max(position - 3, 0) : position]
    if before.endswith("::"):
        return name[position] == "<" and not name.startswith("<impl ", position)
    return before != "" and (before[-1].isalnum() or before[-1] in "_<>)]=")
