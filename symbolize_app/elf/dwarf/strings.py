"""Turns what the batches found into frames, with one ordered pass over each section needed."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Optional

from symbolize_app.elf.dwarf.encoding import DAMAGE
from symbolize_app.elf.dwarf.headers import Header, read_headers
from symbolize_app.elf.dwarf.lookup import RawFrame
from symbolize_app.elf.dwarf.names import MOST_REFERENCES, NAMELESS, Name, follow
from symbolize_app.elf.dwarf.sections import Sections
from symbolize_app.elf.dwarf.units import IN_SUPPLEMENT, Place, Text, UnitFile
from symbolize_app.frames import Chain, Frame, decode

OpenSections = Callable[[Place], Optional[Sections]]
"""New readers for the debug file (0), or for its supplement (`IN_SUPPLEMENT`) if at hand."""

_ORIGINS = (0, IN_SUPPLEMENT)


def spell_out(chains: dict[int, list[RawFrame]], open_sections: OpenSections) -> dict[int, Chain]:
    """A name or a path that cannot be had is left empty."""
    raw_frames = set(chain.from_iterable(chains.values()))
    names = _finish_names({name for name, _, _ in raw_frames}, open_sections)
    paths = {path for _, path, _ in raw_frames}
    texts = _fetch({*names.values(), *chain.from_iterable(paths)}, open_sections)
    spelled = {name: texts.get(text, "") for name, text in names.items()}
    joined = {path: _join(tuple(texts.get(part, "") for part in path)) for path in paths}
    frames = {raw: Frame(spelled[raw[0]], joined[raw[1]], raw[2]) for raw in raw_frames}
    return {address: tuple(map(frames.__getitem__, raws)) for address, raws in chains.items()}


@lru_cache(maxsize=1 << 12)
def _join(parts: tuple[str, ...]) -> str:
    return posixpath.join("", *parts)


def _fetch(texts: set[Text | None], open_sections: OpenSections) -> dict[Text | None, str]:
    fetched: dict[Text | None, str] = {each: decode(each) for each in texts if type(each) is bytes}
    files = [open_sections(origin) for origin in _ORIGINS]
    for place in sorted(each for each in texts if isinstance(each, int)):
        in_supplement, offset = divmod(place, IN_SUPPLEMENT)
        try:
            if sections := files[in_supplement]:
                fetched[place] = decode(sections.str.string(offset))
        except DAMAGE:
            continue
    return fetched


def _finish_names(names: set[Name], open_sections: OpenSections) -> dict[Name, Text | None]:
    """Follows references that left their batch, as those of gcc's LTO, dwz and Go do."""
    finished = {name: name[0] for name in names if name[1] is None}
    reached = {name: name for name in names if name[1] is not None}
    for _ in range(MOST_REFERENCES):
        further: dict[Name, Name] = {}
        for origin in _ORIGINS:
            waiting = {
                name for name in reached.values() if 0 <= _offset(name, origin) < IN_SUPPLEMENT
            }
            if waiting and (sections := open_sections(origin)):
                further.update(_follow_all(UnitFile(sections, origin), waiting))
        reached = {name: further.get(last, NAMELESS) for name, last in reached.items()}
        finished.update((name, None if rest else text) for name, (text, rest) in reached.items())
        reached = {name: last for name, last in reached.items() if last[1] is not None}
    return finished


def _offset(name: Name, origin: Place) -> int:
    return (name[1] or 0) - origin


def _follow_all(file: UnitFile, names: set[Name]) -> dict[Name, Name]:
    """One pass over the units, as far as the last that is referred to."""
    waiting = sorted(names, key=itemgetter(1))
    offsets = [_offset(name, file.origin) for name in waiting]
    further = {}
    with suppress(*DAMAGE):
        for header in filter(None, read_headers(file.sections.info)):
            inside = waiting[bisect_left(offsets, header.offset) : bisect_left(offsets, header.end)]
            if inside:
                further.update(_follow_within(file, header, inside))
            if header.end > offsets[-1]:
                break
    return further


def _follow_within(file: UnitFile, header: Header, names: list[Name]) -> dict[Name, Name]:
    try:
        unit = file.read(header)
        return {name: follow(name, lambda at: unit if unit.holds(at) else None) for name in names}
    except DAMAGE:
        return {}
