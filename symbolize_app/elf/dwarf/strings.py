"""Turns what the batches found into frames, with one ordered pass over each section needed."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from symbolize_app.elf.dwarf.encoding import DAMAGE
from symbolize_app.elf.dwarf.headers import Header, read_headers
from symbolize_app.elf.dwarf.lookup import RawFrame
from symbolize_app.elf.dwarf.names import MOST_REFERENCES, Name, follow
from symbolize_app.elf.dwarf.sections import Sections
from symbolize_app.elf.dwarf.units import Place, Text, Unit, UnitFile
from symbolize_app.frames import Chain, Frame, decode

OpenSections = Callable[[bool], "Sections | None"]
"""New readers for the debug file, or (given True) for its supplement if that is at hand."""


def spell_out(chains: dict[int, list[RawFrame]], open_sections: OpenSections) -> dict[int, Chain]:
    """A name or a path that cannot be had is left empty."""
    raw_frames = {frame for chain in chains.values() for frame in chain}
    names = _finish_names({name for name, _, _ in raw_frames}, open_sections)
    paths = {path for _, path, _ in raw_frames}
    texts = _fetch({*names.values(), *(part for path in paths for part in path)}, open_sections)
    joined = {path: posixpath.join("", *(texts.get(part, "") for part in path)) for path in paths}
    frames = {
        raw: Frame(texts.get(names[raw[0]], ""), joined[raw[1]], raw[2]) for raw in raw_frames
    }
    return {address: tuple(map(frames.__getitem__, chain)) for address, chain in chains.items()}


def _fetch(texts: Iterable[Text | None], open_sections: OpenSections) -> dict[Text | None, str]:
    fetched: dict[Text | None, str] = {}
    places = []
    for text in texts:
        if isinstance(text, bytes):
            fetched[text] = decode(text)
        elif text:
            places.append(text)
    files = open_sections(False), open_sections(True)
    for place in sorted(places):
        if sections := files[place.in_supplement]:
            with suppress(*DAMAGE):
                fetched[place] = decode(sections.str.string(place.offset))
    return fetched


def _finish_names(names: set[Name], open_sections: OpenSections) -> dict[Name, Text | None]:
    """Follows references that left their batch, as those of gcc's LTO, dwz and Go do."""
    reached = {name: name for name in names}
    for _ in range(MOST_REFERENCES):
        for in_supplement in (False, True):
            waiting = {
                name for name in reached.values() if name.rest and name.rest[0] == in_supplement
            }
            if waiting:
                sections = open_sections(in_supplement)
                further = (
                    _follow_all(UnitFile(sections, in_supplement), waiting) if sections else {}
                )
                for name, last in reached.items():
                    if last in waiting:
                        reached[name] = further.get(last, Name(None))
    return {name: None if last.rest else last.text for name, last in reached.items()}


def _follow_all(file: UnitFile, names: set[Name]) -> dict[Name, Name]:
    """One pass over the units, as far as the last that is referred to."""
    waiting = sorted(((name.rest.offset, name) for name in names if name.rest), key=lambda x: x[0])
    offsets = [offset for offset, _ in waiting]
    further = {}
    with suppress(*DAMAGE):
        for header in filter(None, read_headers(file.sections.info)):
            inside = waiting[bisect_left(offsets, header.offset) : bisect_left(offsets, header.end)]
            if inside:
                further.update(_follow_within(file, header, [name for _, name in inside]))
            if header.end > offsets[-1]:
                break
    return further


def _follow_within(file: UnitFile, header: Header, names: list[Name]) -> dict[Name, Name]:
    try:
        holding = partial(_if_holding, file.read(header))
        return {name: follow(name, holding) for name in names}
    except DAMAGE:
        return {}


def _if_holding(unit: Unit, place: Place) -> Unit | None:
    same_file = place.in_supplement == unit.in_supplement
    return unit if same_file and unit.header.offset <= place.offset < unit.header.end else None
