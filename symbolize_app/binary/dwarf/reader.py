"""Reads a debug file's DWARF together with its supplementary file (dwz) and its package (.dwp)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

from symbolize_app.binary.compression import BadSection
from symbolize_app.binary.dwarf.batches import Batches, UnitTask
from symbolize_app.binary.dwarf.encoding import DwarfFaults
from symbolize_app.binary.dwarf.lines import PathParts
from symbolize_app.binary.dwarf.lookup import Batch
from symbolize_app.binary.dwarf.names import RawName
from symbolize_app.binary.dwarf.package import DwarfPackage, package_paths
from symbolize_app.binary.dwarf.sections import StoredDwarf, find_dwarf
from symbolize_app.binary.dwarf.strings import fetch_strings
from symbolize_app.binary.dwarf.units import IN_PACKAGE, IN_SUPPLEMENT, DwarfFile
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.util.workers import map_in_order

_Found = TypeVar("_Found")
_Files = dict[int, tuple[Path, StoredDwarf]]  # by origin


class DwarfReader:
    """Finds the files, and gathers the faults of all that is read. Raises `BadSection`."""

    def __init__(self, elf: ElfFile, path: Path, supplement: Path | None) -> None:
        self.elf, self.faults = elf, DwarfFaults()
        self.files: _Files = {0: (path, find_dwarf(elf))}
        others = [(IN_SUPPLEMENT, supplement)] if supplement else []
        for origin, other in others + [(IN_PACKAGE, found) for found in package_paths(path)]:
            with suppress(OSError, BadElf, BadSection), open_elf(other) as other_elf:
                self.files.setdefault(origin, (other, find_dwarf(other_elf)))
        searched = [file.stored for at, (_, file) in self.files.items() if at != IN_SUPPLEMENT]
        self.info_size = sum(stored["info"].size for stored in searched if "info" in stored)

    def open_main(self) -> DwarfFile:
        return DwarfFile(self.elf.stream, self.files[0][1])

    def search(
        self, work: Callable[[Batch], _Found], addresses: Sequence[int], workers: int = 0
    ) -> Iterator[_Found]:
        """Yields what `work` finds in each batch of the units that hold the sorted addresses.

        This process inflates .debug_info and cuts it into batches, which the workers search.
        """
        batches = Batches(self.open_main(), addresses, self.faults)
        with ExitStack() as streams:
            for found, faults in map_in_order(_Job(work, self.files, streams), batches, workers):
                self.faults.add(faults)
                yield found

    def fetch_strings(
        self, names: set[RawName], paths: set[PathParts]
    ) -> tuple[dict[RawName, str], dict[PathParts, str]]:
        with ExitStack() as streams:
            return fetch_strings(names, paths, partial(_open, self.files, streams), self.faults)


@dataclass
class _Job(Generic[_Found]):
    """Is sent to each worker. It keeps the files open, so that a section is inflated only once."""

    work: Callable[[Batch], _Found]
    files: _Files
    streams: ExitStack

    def __call__(self, tasks: list[UnitTask]) -> tuple[_Found, DwarfFaults]:
        batch = Batch(*self._opened, tasks)
        return self.work(batch), batch.faults

    @cached_property
    def _opened(self) -> tuple[DwarfFile, DwarfPackage | None]:
        main, package = (_open(self.files, self.streams, origin) for origin in (0, IN_PACKAGE))
        assert main
        return main, DwarfPackage(package) if package else None


def _open(files: _Files, streams: ExitStack, origin: int) -> DwarfFile | None:
    if origin not in files:
        return None
    path, stored = files[origin]
    return DwarfFile(streams.enter_context(path.open("rb")), stored, origin)
