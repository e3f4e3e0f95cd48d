"""Reads a debug file's DWARF together with its supplementary file (dwz) and its package (.dwp)."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from symbolize_app.binary.compression import BadSection
from symbolize_app.binary.dwarf.batches import Batch, Batches, UnitTask
from symbolize_app.binary.dwarf.encoding import DAMAGE, DwarfFaults
from symbolize_app.binary.dwarf.lines import PathParts
from symbolize_app.binary.dwarf.names import NAMELESS, RawName, finish_names
from symbolize_app.binary.dwarf.package import DwarfPackage, package_paths
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.dwarf.units import IN_PACKAGE, IN_SUPPLEMENT, DwarfFile, RawString
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.util.utf8 import decode
from symbolize_app.util.workers import map_in_order

_T = TypeVar("_T")
_join_path = lru_cache(maxsize=1 << 12)(partial(posixpath.join, ""))


class DwarfReader:
    """Reads a debug file with its dwz and .dwp files; notes damage. May raise `BadSection`."""

    def __init__(self, elf: ElfFile, path: Path, supplement: Path | None) -> None:
        self.link, self.faults = find_link(elf), DwarfFaults()
        self.files = {0: (path, find_dwarf(elf))}  # by origin
        others = [(IN_SUPPLEMENT, supplement)] if supplement else []
        for origin, other in others + [(IN_PACKAGE, found) for found in package_paths(path)]:
            with suppress(OSError, BadElf, BadSection), open_elf(other) as other_elf:
                self.files.setdefault(origin, (other, find_dwarf(other_elf)))
        searched = [file.stored for at, (_, file) in self.files.items() if at != IN_SUPPLEMENT]
        self.info_size = sum(stored["info"].size for stored in searched if "info" in stored)
        self._opened: dict[int, DwarfFile] = {}  # by `_run`, in each process
        self._streams = ExitStack()

    def search(
        self, work: Callable[[Batch], _T], addresses: Sequence[int], workers: int = 0
    ) -> Iterator[_T]:
        """Yields what `work` finds in each batch of the units that hold the sorted addresses.

        This process inflates .debug_info and cuts it into batches, which the workers search.
        """
        with ExitStack() as streams, self._streams:
            self._opened, job = {}, partial(self._run, work)
            batches = Batches(self._open(streams)[0], addresses, self.faults)
            for found, faults in map_in_order(job, batches, workers):
                self.faults.add(faults)
                yield found

    def fetch_strings(
        self, names: set[RawName], paths: set[PathParts]
    ) -> tuple[dict[RawName, str], dict[PathParts, str]]:
        """Returns the text of each name and of each path. One that cannot be read is empty."""
        with ExitStack() as streams:
            strings = finish_names(names, lambda: self._open(streams).values())
            wanted = {*strings.values(), *chain.from_iterable(paths)}
            texts = _read_strings(wanted, self._open(streams))
        needed = (raw for name, raw in strings.items() if name != NAMELESS)
        self.faults.lost_name |= not all(map(texts.__contains__, needed))
        joined = {path: _join_path(*[texts.get(part, "") for part in path]) for path in paths}
        return {name: texts.get(raw, "") for name, raw in strings.items()}, joined

    def _run(self, work: Callable[[Batch], _T], tasks: list[UnitTask]) -> tuple[_T, DwarfFaults]:
        """Calls `work` on one batch of units. Files stay open, so a section is inflated once."""
        self._opened = self._opened or self._open(self._streams)
        batch = Batch(self._opened, tasks)
        return work(batch), batch.faults

    def _open(self, streams: ExitStack) -> dict[int, DwarfFile]:
        opened = {}
        for origin, (path, stored) in self.files.items():
            kind = DwarfPackage if origin == IN_PACKAGE else DwarfFile
            opened[origin] = kind(streams.enter_context(path.open("rb")), stored, origin)
        return opened


def _read_strings(
    strings: set[RawString | None], files: dict[int, DwarfFile]
) -> dict[RawString | None, str]:
    """Reads each .debug_str once and in order. A string that cannot be read is left out."""
    texts: dict[RawString | None, str] = {raw: decode(raw) for raw in strings if type(raw) is bytes}
    for place in sorted(raw for raw in strings if isinstance(raw, int)):
        offset = place % IN_SUPPLEMENT
        try:
            if file := files.get(place - offset):
                texts[place] = decode(file.str.string(offset))
        except DAMAGE:
            continue
    return texts
