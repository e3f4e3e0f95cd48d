"""Writes a zip that stays under a size, with entries that say what was left out."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from symbolize_app.util.errors import UsageError
from symbolize_app.util.units import format_size


class ZipEntry(NamedTuple):
    name: str
    data: bytes


Describe = Callable[[list[str], list[str]], list[ZipEntry]]
"""Makes the entries that are always there, from the names that are held and left out."""


def pack(
    overview: Sequence[ZipEntry],
    per_node_names: Sequence[str],
    per_node: Iterable[ZipEntry],
    describe: Describe,
    max_size: int,
) -> tuple[bytes, list[ZipEntry]]:
    """Returns the zip, and the entries that `describe` made for it. Pass the most wanted first.

    No per-node file is held once one of the overview is left out. Raises `UsageError`.
    """
    names = [*(entry.name for entry in overview), *per_node_names]
    room = max_size - len(_zip(describe(names, names)))  # they are never longer than that
    held, room = _take(overview, room)
    if len(held) == len(overview):
        held += _take(per_node, room)[0]
    while True:
        held_names = dict.fromkeys(entry.name for entry in held)
        descriptions = describe(list(held_names), [n for n in names if n not in held_names])
        data = _zip([*descriptions, *held])
        if len(data) <= max_size:
            return data, descriptions
        if not held:
            needed = format_size(len(data) + 100)  # so that rounding never suggests too little
            raise UsageError(f"the summary and the records alone need --max-size '{needed}'")
        held.pop()  # a shorter text can compress worse


def _take(entries: Iterable[ZipEntry], room: int) -> tuple[list[ZipEntry], int]:
    """Returns the entries that fit, and the room that is left."""
    taken = []
    for entry in entries:
        size = len(_zip([entry]))
        if size <= room:
            taken.append(entry)
            room -= size
    return taken, room


def _zip(entries: Iterable[ZipEntry]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries:
            info = zipfile.ZipInfo(name)  # with no time: equal runs give equal bytes
            info.create_system, info.external_attr = 3, 0o100644 << 16
            method = zipfile.ZIP_STORED if name.endswith(".gz") else zipfile.ZIP_DEFLATED
            archive.writestr(info, data, method)
    return buffer.getvalue()
