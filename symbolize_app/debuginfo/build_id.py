"""Validates the build IDs that profiles hold, so that they are safe in a path or a URL."""

from __future__ import annotations

import re

_PADDING = "\0 \t\r\n"
_GNU = re.compile(r"(?:[0-9a-f]{2}){8,32}")
_GO = re.compile(r"[\w-]+(?:/[\w-]+){1,3}", re.ASCII)


def gnu_build_id(field: str) -> str | None:
    """Returns the ID in lowercase hex, or None if the field holds anything else."""
    cleaned = field.strip(_PADDING).lower()
    return unpadded(cleaned) if _GNU.fullmatch(cleaned) and cleaned.strip("0") else None


def unpadded(build_id: str) -> str:
    """Removes the zeros with which perf and simpleperf pad an ID of 8 or 16 bytes to 20."""
    if len(build_id) == 40:
        for digits in (16, 32):
            if not build_id[digits:].strip("0"):
                return build_id[:digits]
    return build_id


def go_build_id(field: str) -> str | None:
    """Returns Go's own build ID, which Parca writes in hex, or None. Servers do not know it."""
    cleaned = field.strip(_PADDING)
    if "/" not in cleaned:
        try:
            cleaned = bytes.fromhex(cleaned).decode("ascii")
        except ValueError:
            return None
    return cleaned if _GO.fullmatch(cleaned) else None
