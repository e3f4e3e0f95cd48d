"""Display names: one readable name for a function, whichever engine or machine named it."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable

_RUST = re.compile(r"_R[A-Z]|_ZN.*17h[0-9a-f]{16}E")


def display_name(linkage_name: str) -> str:
    """The qualified name without hashes. What cannot be read comes back as it went in."""
    if not linkage_name.startswith(("_Z", "_R")) or limitation():
        return linkage_name
    import demangle

    language = "rust" if _RUST.match(linkage_name) else "itanium"
    return demangle.demangle(linkage_name, language=language)


def display_names(linkage_names: Iterable[str]) -> dict[str, str]:
    """`display_name` of each distinct name."""
    return {name: display_name(name) for name in set(linkage_names)}


def limitation() -> str | None:
    """What stays mangled on this Python, if anything."""
    if importlib.util.find_spec("demangle"):
        return None
    return "names stay mangled on this Python; use symbolize.pyz, or Python 3.11 or later"
