"""Fetches the names and paths of the frames found, reading each section once and in order."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Optional

from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.lookup import RawFrame
from symbolize_app.binary.dwarf.names import MOST_REFERENCES, NAMELESS, RawName, follow
from symbolize_app.binary.dwarf.sections import DwarfSections
from symbolize_app.binary.dwarf.units import (
    IN_PACKAGE,
    IN_SUPPLEMENT,
    RawString,
    SectionOffset,
    UnitFile,
    UnitHeader,
    read_headers,
)
from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.util.tuples import from_columns, regroup
from symbolize_app.util.utf8 import decode

OpenSections = Callable[[SectionOffset], Optional[DwarfSections]]
"""New readers for the file with that origin, if it is at hand."""

_ORIGINS = (0, IN_SUPPLEMENT, IN_PACKAGE)


def fetch_strings(
    chains: dict[int, list[RawFrame]],
    open_sections: OpenSections,
    on_names: Callable[[list[str]], object] | None = None,
    on_lost_name: Callable[[], object] | None = None,
) -> dict[int, Chain]:
    """Returns the chains with their names and paths as text. One that cannot be read is empty.

    `on_names` gets the functions' names as soon as they are known. `on_lost_name` is called if
    one is in a file that is damaged or not at hand.
    """
    raw_frames = list(chain.from_iterable(chains.values()))
    raw_names, raw_paths, lines = (list(map(itemgetter(at), raw_frames)) for at in range(3))
    names, paths = _finish_names(set(raw_names), open_sections), set(raw_paths)
    texts = _fetch({*names.values(), *chain.from_iterable(paths)}, open_sections)
    spelled = {name: texts.get(text, "") for name, text in names.items()}
    if on_lost_name and any(text not in texts for n, text in names.items() if n != NAMELESS):
        on_lost_name()
    if on_names:
        on_names(list(spelled.values()))
    joined = {path: _join(tuple([texts.get(part, "") for part in path])) for path in paths}
    frames = from_columns(Frame, map(spelled.get, raw_names), map(joined.get, raw_paths), lines)
    return dict(zip(chains, regroup(frames, chains.values())))


@lru_cache(maxsize=1 << 12)
def _join(parts: tuple[str, ...]) -> str:
    return posixpath.join("", *parts)


def _fetch(
    texts: set[RawString | None], open_sections: OpenSections
) -> dict[RawString | None, str]:
    fetched: dict[RawString | None, str] = {
        text: decode(text) for text in texts if type(text) is bytes
    }
    files = [open_sections(origin) for origin in _ORIGINS]
    for place in sorted(text for text in texts if isinstance(text, int)):
        file, offset = divmod(place, IN_SUPPLEMENT)
        try:
            if sections := files[file]:
                fetched[place] = decode(sections.str.string(offset))
        except DAMAGE:
            continue
    return fetched


def _finish_names(
    names: set[RawName], open_sections: OpenSections
) -> dict[RawName, RawString | None]:
    """Follows references that left their batch, as those of gcc's LTO, dwz and Go do."""
    texts = {name: name[0] for name in names}
    reached = {name: name for name in names if name[1] is not None}
    for _ in range(MOST_REFERENCES):
        waiting = {name for name in reached.values() if name[1] is not None}
        if not waiting:
            break
        further = dict.fromkeys(waiting, NAMELESS)
        for origin in _ORIGINS:
            if sections := open_sections(origin):
                further.update(_follow_all(UnitFile(sections, origin), waiting))
        reached = {name: further.get(last, last) for name, last in reached.items()}
    return texts | {name: text if rest is None else None for name, (text, rest) in reached.items()}


def _follow_all(file: UnitFile, names: set[RawName]) -> dict[RawName, RawName]:
    """Follows the names' references in one pass over a file's units."""
    by_offset: dict[int, list[RawName]] = {}
    for text, place in names:
        if place is not None and 0 <= place - file.origin < file.sections.info.size:
            by_offset.setdefault(place - file.origin, []).append((text, place))
    offsets = sorted(by_offset)
    further = {}
    with suppress(*DAMAGE):
        for header in filter(None, read_headers(file.sections.info) if offsets else ()):
            inside = offsets[bisect_left(offsets, header.offset) : bisect_left(offsets, header.end)]
            if inside:
                waiting = [name for offset in inside for name in by_offset[offset]]
                further.update(_follow_within(file, header, waiting))
            if header.end > offsets[-1]:
                break
    return further


def _follow_within(
    file: UnitFile, header: UnitHeader, names: list[RawName]
) -> dict[RawName, RawName]:
    try:
        unit = file.read(header)
        return {name: follow(name, lambda at: unit if unit.holds(at) else None) for name in names}
    except DAMAGE:
        return {}
