"""Gives each function one readable display name, whichever engine or machine named it.

A display name is the function's qualified name, without hashes, generic arguments, parameters or
what the compiler adds to a copy of it. docs/addresses.md has examples.
"""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable
from itertools import chain

from symbolize_app import __version__
from symbolize_app.binary.frames import Resolved
from symbolize_app.symbolizer.demangle import cpp, rust
from symbolize_app.util import limits, workers

_CHARACTERS_PER_WORKER = 1_000_000  # a fifth of a second, a few times what a worker costs to start
_BATCH = 1000
_UNREADABLE = (ValueError, LookupError, RecursionError)
_NUMBERED_COPIES = "cold|isra|part|constprop|lto_priv|llvm|specialized|__uniq|__part"
_COPY = rf"\.(?:cold|localalias|(?:{_NUMBERED_COPIES})\.\d+)"
# A C function, or a C++ one for which DWARF holds only the source's name.
_UNMANGLED = re.compile(
    r"(?!\w+\.cold$)"  # also what Go calls the function `cold` of a package
    rf"(operator(?:\(\)|\[\])|~?(?!operator\b)\w+)(?:<.*>|(?:{_COPY})*(?:@@?[A-Z][\w.]*)?)",
    re.ASCII,
)
# An operator, or what else gcc writes for a lambda: its constructor, destructor and static invoker.
# The operators of the global scope, such as `operator new` and `operator==`, are left alone.
_NEEDS_SCOPE = re.compile(r"(?:operator(?:\(\)|\[\]|->|=)|_FUN|~?<lambda>)$")
LAMBDA = "operator() ["
_OF_A_LAMBDA = re.compile(r"<lambda\(|Ul\w+E\d*_(?!cl)")  # as gcc spells and mangles its type


def is_mangled(name: str) -> bool:
    """Tells whether a name starts as a C++ or Rust linkage name does. It may be unreadable."""
    return name.startswith(("_Z", "_RN", "_RI"))


def display_name(linkage_name: str, file: str = "") -> str:
    """Demangles a name, or returns it unchanged if unreadable. A lambda's name gets `file`."""
    if len(linkage_name) > limits.LINKAGE_NAME_CHARACTERS:
        return linkage_name
    try:
        return with_file(_read(linkage_name) or linkage_name, file)
    except _UNREADABLE:
        return linkage_name


def display_names(linkage_names: Iterable[str]) -> dict[str, str]:
    """Returns the display name of each distinct name. Many names are spread over the cores."""
    names = list(dict.fromkeys(linkage_names))
    count = workers.worker_count(sum(map(len, names)), _CHARACTERS_PER_WORKER)
    batches = (names[at : at + _BATCH] for at in range(0, len(names), _BATCH))
    shown = list(chain.from_iterable(workers.map_in_order(_display, batches, count)))
    return dict(zip(names, shown))


def with_file(shown: str, file: str) -> str:
    """Adds the source file's base name to a display name that says nothing without its scope.

    gcc records no linkage name for an inlined function with internal linkage, so every lambda is
    just `operator()`. Its file is all that every engine knows of it.
    """
    if file and _NEEDS_SCOPE.match(shown):
        return f"{shown} [{file.rpartition('/')[2]}]"
    return shown


def place_lambdas(resolved: Resolved) -> Resolved:
    """Adds a line number to each `operator() [file]`, so that the lambdas of a file stay apart.

    The number is the line where the enclosing function calls the lambda or passes it on, so all of
    a lambda's code gets the same one. Of the callers in the same file that are no template over a
    lambda, the one on the nearest line is taken. Without any, the lambda's own line is used.
    """
    lines = resolved.lines
    for depth, (function, line, _) in enumerate(lines):
        if function.name.startswith(LAMBDA):
            callers = (
                caller.line
                for caller in lines[depth + 1 :]
                if caller.function.filename == function.filename
                and not _OF_A_LAMBDA.search(caller.function.system_name)
            )
            _, nearest = min(((abs(at - line), at) for at in callers), default=(0, line))
            placed = function._replace(name=f"{function.name[:-1]}:{nearest}]")
            lines = (*lines[:depth], lines[depth]._replace(function=placed), *lines[depth + 1 :])
    return resolved if lines is resolved.lines else resolved._replace(lines=lines)


def limitation() -> str | None:
    """Returns a message on which names stay mangled on this Python, or None if none do."""
    if importlib.util.find_spec("demangle"):
        return None
    return (
        "a few C++ names, such as thunks and conversion operators, stay mangled;"
        " symbolize.pyz reads them, as does an installation on Python 3.11 or later"
    )


def spelling() -> str:
    """Returns the version of the demangler, which is stored with the display names it made."""
    return f"{__version__} {'limited' if limitation() else 'full'}"


def _display(linkage_names: list[str]) -> list[str]:
    return list(map(display_name, linkage_names))


def _read(linkage_name: str) -> str:
    if linkage_name.startswith(("_RN", "_RI")):
        return rust.V0Reader(linkage_name).path(is_last=True)
    if linkage_name.startswith("_Z"):
        legacy = rust.LEGACY.fullmatch(linkage_name)
        return rust.read_legacy(legacy[1]) if legacy else _read_cpp(linkage_name)
    unmangled = _UNMANGLED.fullmatch(linkage_name)
    # Go's symbol table marks assembly functions, and its other tables do not.
    return unmangled[1] if unmangled else linkage_name.removesuffix(".abi0")


def _read_cpp(linkage_name: str) -> str:
    try:
        return cpp.read(linkage_name)
    except _UNREADABLE:
        if limitation():
            raise
    return cpp.read_any(linkage_name)
