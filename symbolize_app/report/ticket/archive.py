"""A zip that stays under a size, and knows what it left out."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from symbolize_app.util.errors import UsageError
from symbolize_app.util.units import format_size


class Entry(NamedTuple):
    name: str
    data: bytes


Describe = Callable[[list[str], list[str]], list[Entry]]
"""Makes the entries that are always there, from the names that are held and left out."""


def pack(
    overview: Sequence[Entry],
    per_node: dict[str, Callable[[], bytes]],
    describe: Describe,
    max_size: int,
) -> tuple[bytes, list[Entry]]:
    """The zip, and what `describe` made for it. Both groups come most wanted first.

    No per-node file is held once one of the overview is left out. Raises `UsageError`.
    """
    names = [*(entry.name for entry in overview), *per_node]
    room = max_size - len(_zip(describe(names, names)))  # they are never longer than that
    held, room = _take(overview, room)
    if len(held) == len(overview):
        held += _take((Entry(name, make()) for name, make in per_node.items()), room)[0]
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


def _take(entries: Iterable[Entry], room: int) -> tuple[list[Entry], int]:
    """Those that fit, and the room that is left."""
    taken = []
    for entry in entries:
        size = len(_zip([entry]))
        if size <= room:
            taken.append(entry)
            room -= size
    return taken, room


def _zip(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries:
            info = zipfile.ZipInfo(name)  # with no time: equal runs give equal bytes
            info.create_system, info.external_attr = 3, 0o100644 << 16
            method = zipfile.ZIP_STORED if name.endswith(".gz") else zipfile.ZIP_DEFLATED
            archive.writestr(info, data, method)
    return buffer.getvalue()
