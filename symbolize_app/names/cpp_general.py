"""The same spelling as `cpp` gives, for any C++ name, from the `demangle` package's tree."""

from __future__ import annotations

import re
from typing import Any

import demangle

# What the package has already put into one piece of text: ABI tags, a lambda's parameters, and
# the arguments of std::string and the streams.
_NOT_SHOWN = re.compile(r"\[abi:\w+\]|(?<=^\{lambda)[<(].*\)(?=#\d+\}$)")
_ABBREVIATION = re.compile(r"^(std::basic_\w+)<.*")
_LIMITS = demangle.Limits(max_input=8192)  # its time can grow with the square of the length


def read(linkage_name: str) -> str:
    """Raises `ValueError` or `RecursionError` for a name that is not C++, or is too large."""
    try:
        return _spell(demangle.parse(linkage_name, language="itanium", style="gnu", limits=_LIMITS))
    except demangle.DemanglingError as error:
        raise ValueError("not a C++ name") from error


def _spell(node: Any) -> str:
    if node.kind == "qualified":
        return "::".join(map(_spell, node.parts))
    if node.kind == "template":
        return _spell(node.base)
    if node.kind == "function" and node.name is not None:
        return _spell(node.name)
    if node.kind == "decorated":
        return _spell(node.inner)
    if node.kind == "special":
        return f"{node.label}{_spell(node.inner)}"
    return _ABBREVIATION.sub(r"\1", _NOT_SHOWN.sub("", node.spell()))
