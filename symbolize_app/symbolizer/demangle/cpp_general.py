"""The same spelling as `cpp` gives, for any C++ name, from the `demangle` package's tree."""

from __future__ import annotations

import re
from typing import Any

import demangle

from symbolize_app.symbolizer.demangle.cpp import closure_name

# What the package has already put into one piece of text.
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_CLOSURE = re.compile(r"'(lambda|unnamed)(\d{0,9})'")
_ABBREVIATION = re.compile(r"std::(?:basic_)?(string|istream|ostream|iostream)(?:<.*)?")
_LIMITS = demangle.Limits(max_input=8192)  # its time can grow with the square of the length


def read(linkage_name: str) -> str:
    """Raises `ValueError` or `RecursionError` for a name that is not C++, or is too large."""
    try:
        return _spell(demangle.parse(linkage_name, language="itanium", limits=_LIMITS))
    except demangle.DemanglingError as error:
        raise ValueError("not a C++ name") from error


def _spell(node: Any) -> str:
    if node.kind == "qualified":
        *scopes, last = map(_spell, node.parts)
        if scopes and last in ("", "~"):  # LLVM's style leaves a closure's constructor nameless
            last += scopes[-1].rpartition("::")[2]
        return "::".join((*scopes, last))
    if node.kind == "template":
        return _spell(node.base)
    if node.kind == "function" and node.name is not None:
        return _spell(node.name)
    if node.kind == "decorated":
        return _spell(node.inner)
    if node.kind == "special":
        return f"{node.label}{_spell(node.inner)}"
    return _spell_text(_ABI_TAG.sub("", node.spell()))


def _spell_text(text: str) -> str:
    if closure := _CLOSURE.match(text):
        return closure_name(closure[1] == "lambda", closure[2])
    abbreviation = _ABBREVIATION.fullmatch(text)
    return f"std::basic_{abbreviation[1]}" if abbreviation else text
