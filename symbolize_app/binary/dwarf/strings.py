"""Fetches the names and paths of the frames found, reading each section once and in order."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Optional

from symbolize_app.binary.dwarf.encoding import DAMAGE, DwarfFaults
from symbolize_app.binary.dwarf.lines import PathParts
from symbolize_app.binary.dwarf.names import MOST_REFERENCES, NAMELESS, RawName, follow
from symbolize_app.binary.dwarf.units import IN_PACKAGE, IN_SUPPLEMENT, DwarfFile, RawString
from symbolize_app.util.utf8 import decode

_OpenFile = Callable[[int], Optional[DwarfFile]]  # opens the file with that origin, if at hand
_ORIGINS = (0, IN_SUPPLEMENT, IN_PACKAGE)


def fetch_strings(
    names: set[RawName], paths: set[PathParts], open_file: _OpenFile, faults: DwarfFaults
) -> tuple[dict[RawName, str], dict[PathParts, str]]:
    """Returns the text of each name and of each path. One that cannot be read is empty."""
    strings = _finish_names(names, open_file)
    texts = _fetch({*strings.values(), *chain.from_iterable(paths)}, open_file)
    faults.lost_name |= any(raw not in texts for name, raw in strings.items() if name != NAMELESS)
    joined = {path: _join(tuple([texts.get(part, "") for part in path])) for path in paths}
    return {name: texts.get(raw, "") for name, raw in strings.items()}, joined


@lru_cache(maxsize=1 << 12)
def _join(parts: tuple[str, ...]) -> str:
    return posixpath.join("", *parts)


def _fetch(strings: set[RawString | None], open_file: _OpenFile) -> dict[RawString | None, str]:
    texts: dict[RawString | None, str] = {raw: decode(raw) for raw in strings if type(raw) is bytes}
    files = list(map(open_file, _ORIGINS))
    for place in sorted(raw for raw in strings if isinstance(raw, int)):
        number, offset = divmod(place, IN_SUPPLEMENT)
        try:
            if file := files[number]:
                texts[place] = decode(file.str.string(offset))
        except DAMAGE:
            continue
    return texts


def _finish_names(names: set[RawName], open_file: _OpenFile) -> dict[RawName, RawString | None]:
    """Follows references that left their batch, as those of gcc's LTO, dwz and Go do."""
    texts = {name: name[0] for name in names}
    reached = {name: name for name in names if name[1] is not None}
    for _ in range(MOST_REFERENCES):
        waiting = {name for name in reached.values() if name[1] is not None}
        if not waiting:
            break
        further = dict.fromkeys(waiting, NAMELESS)
        for file in filter(None, map(open_file, _ORIGINS)):
            further.update(_follow_all(file, waiting))
        reached = {name: further.get(last, last) for name, last in reached.items()}
    return texts | {name: text if rest is None else None for name, (text, rest) in reached.items()}


def _follow_all(file: DwarfFile, names: set[RawName]) -> dict[RawName, RawName]:
    """Follows the names' references in one pass over a file's units."""
    by_offset: dict[int, list[RawName]] = {}
    for text, place in names:
        if place is not None and 0 <= place - file.origin < file.info.size:
            by_offset.setdefault(place - file.origin, []).append((text, place))
    offsets = sorted(by_offset)
    further = {}
    for header in file.headers() if offsets else ():
        inside = offsets[bisect_left(offsets, header.offset) : bisect_left(offsets, header.end)]
        if waiting := [name for offset in inside for name in by_offset[offset]]:
            with suppress(*DAMAGE):
                unit = file.read(header)
                further.update({name: follow(name, unit.holding) for name in waiting})
        if header.end > offsets[-1]:
            break
    return further
