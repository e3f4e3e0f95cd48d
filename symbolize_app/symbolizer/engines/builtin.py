"""The engine that needs nothing installed: it reads the debug file itself."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from symbolize_app.binary.compression import BadSection, NoZstdDecoder, SectionOverLimit
from symbolize_app.binary.dwarf.batches import Batches
from symbolize_app.binary.dwarf.lookup import SearchResult
from symbolize_app.binary.dwarf.sections import DwarfSections, StoredDwarf, find_dwarf
from symbolize_app.binary.dwarf.strings import fetch_strings
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.builtin_worker import BatchReader
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.protocol import EngineResult
from symbolize_app.util.files import cause
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size, plural
from symbolize_app.util.workers import map_unordered, worker_count

_BYTES_PER_WORKER = 12 * MIB  # of inflated .debug_info


class BuiltinEngine:
    """Gives what DWARF says. Names from the symbol table are added later, by `verify`."""

    def __init__(self, progress: Progress, names_only: bool = False) -> None:
        self._progress = progress
        self._names_only = names_only

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> EngineResult:
        try:
            with open_elf(debug_file.path) as elf:
                if elf_addresses and not self._names_only and elf.detail is Detail.INLINES:
                    return self._read_dwarf(elf, debug_file, elf_addresses)
                return EngineResult({}, Detail.NONE)
        except BadElf as error:
            raise EngineError.of(EngineProblem.UNREADABLE_FILE, cause=str(error)) from error
        except OSError as error:
            raise EngineError.of(EngineProblem.UNREADABLE_FILE, cause=cause(error)) from error
        except MemoryError as error:
            raise EngineError.of(EngineProblem.OUT_OF_MEMORY) from error

    def _read_dwarf(
        self, elf: ElfFile, debug_file: DebugFile, addresses: Sequence[int]
    ) -> EngineResult:
        try:
            dwarf = find_dwarf(elf)
        except BadSection as error:
            return EngineResult({}, Detail.NONE, (_section_problem(error),))
        found = self._search(elf, debug_file.path, dwarf, addresses)
        with ExitStack() as stack:
            files = (elf, dwarf), _open_supplement(debug_file.supplement, stack)

            def open_sections(origin: int) -> DwarfSections | None:
                file = files[bool(origin)]
                return DwarfSections(file[0].stream, file[1]) if file else None

            chains = fetch_strings(found.chains, open_sections)

        losses = [Problem(EngineProblem.SPLIT_DWARF)] if found.split else []
        lacks_names = any(not each.linkage_name for chain in chains.values() for each in chain[:-1])
        if not files[1] and (link := find_link(elf)):
            losses.append(Problem(EngineProblem.NO_SUPPLEMENT, details={"build_id": link.file_id}))
        elif lacks_names and not found.faults.over_limit:
            found.faults.damaged = True
        if found.faults.over_limit:
            losses.append(_section_problem(found.faults.over_limit))
        if found.faults.damaged:
            losses.append(Problem(EngineProblem.DWARF_DAMAGED))
        lost_all = losses and len(chains) <= found.split
        return EngineResult(chains, Detail.NONE if lost_all else Detail.INLINES, tuple(losses))

    def _search(
        self, elf: ElfFile, path: Path, dwarf: StoredDwarf, addresses: Sequence[int]
    ) -> SearchResult:
        """This process inflates .debug_info and cuts it into batches, which the workers search."""
        sections = DwarfSections(elf.stream, dwarf)
        workers = worker_count(sections.info.size, _BYTES_PER_WORKER)
        self._progress.detail(
            f"builtin: searching {format_size(sections.info.size)} of DWARF entries"
            f" with {plural(workers or 1, 'process', 'processes')}"
        )
        result = SearchResult()
        batches = Batches(sections, addresses, result.faults)
        with closing(BatchReader(path, dwarf)) as reader:
            for found in map_unordered(reader, batches, workers):
                result.add(found)
        return result


def _section_problem(error: BadSection) -> Problem:
    if isinstance(error, NoZstdDecoder):
        return Problem(EngineProblem.NO_ZSTD_DECODER)
    if isinstance(error, SectionOverLimit):
        details = {"what": error.what, "limit": format_size(error.limit)}
        return Problem(EngineProblem.DWARF_OVER_LIMIT, details=details)
    return Problem(EngineProblem.DWARF_UNREADABLE, details={"cause": str(error)})


def _open_supplement(path: Path | None, stack: ExitStack) -> tuple[ElfFile, StoredDwarf] | None:
    if path is None:
        return None
    try:
        elf = stack.enter_context(open_elf(path))
        return elf, find_dwarf(elf)
    except (OSError, BadElf, BadSection):
        return None
