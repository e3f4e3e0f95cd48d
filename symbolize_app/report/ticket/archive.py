"""A zip that stays under a size, and knows what it left out."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from symbolize_app.errors import UsageError
from symbolize_app.units import format_size


class Entry(NamedTuple):
    name: str
    data: bytes


def choose(
    overview: Iterable[Entry], per_node: Iterable[Entry], max_size: int
) -> tuple[list[Entry], list[str]]:
    """The entries that fit, most wanted first, and the names of the others.

    No per-node file is taken once one of the overview is left out.
    """
    chosen: list[Entry] = []
    left_out: list[str] = []
    room = max_size
    for entries in (overview, per_node):
        is_closed = bool(left_out)
        for entry in entries:
            size = len(_zip([entry]))
            if size <= room and not is_closed:
                chosen.append(entry)
                room -= size
            else:
                left_out.append(entry.name)
    return chosen, left_out


def fit(
    entries: Sequence[Entry],
    left_out: Sequence[str],
    describe: Callable[[list[str], list[str]], Iterable[Entry]],
    max_size: int,
) -> tuple[bytes, list[Entry]]:
    """The zip, and the entries that `describe` made from the names held and left out.

    Those need room too, and grow with each file that they displace. Raises `UsageError`.
    """
    held, dropped = list(entries), list(left_out)
    while True:
        descriptions = list(describe([each.name for each in held], dropped))
        data = _zip([*descriptions, *held])
        excess = len(data) - max_size
        if excess <= 0:
            return data, descriptions
        if not held:
            needed = format_size(len(data) + 100)  # so that rounding never suggests too little
            raise UsageError(f"the summary and the run record alone need --max-size '{needed}'")
        while held and excess > 0:
            entry = held.pop()
            dropped.insert(0, entry.name)
            excess -= len(_zip([entry]))


def _zip(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries:
            info = zipfile.ZipInfo(name)  # with no time: equal runs give equal bytes
            info.create_system, info.external_attr = 3, 0o100644 << 16
            method = zipfile.ZIP_STORED if name.endswith(".gz") else zipfile.ZIP_DEFLATED
            archive.writestr(info, data, method)
    return buffer.getvalue()
