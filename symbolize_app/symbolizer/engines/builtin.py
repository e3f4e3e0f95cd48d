"""The engine that needs nothing installed: it reads the debug file itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path

from symbolize_app.binary.compression import BadSection, NoZstdDecoder, SectionOverLimit
from symbolize_app.binary.dwarf.batches import Batches
from symbolize_app.binary.dwarf.call_sites import FunctionCalls, find_calls
from symbolize_app.binary.dwarf.encoding import DAMAGE, DwarfFaults
from symbolize_app.binary.dwarf.lookup import RawFrame, SearchResult
from symbolize_app.binary.dwarf.names import RawName
from symbolize_app.binary.dwarf.package import package_paths
from symbolize_app.binary.dwarf.sections import DwarfSections, find_dwarf
from symbolize_app.binary.dwarf.strings import fetch_strings
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.dwarf.units import IN_PACKAGE, IN_SUPPLEMENT, Unit
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.builtin_worker import BatchReader, DwarfFile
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
    """Gives what DWARF or Go's table says. `verify` then adds the symbol table's names."""

    def __init__(
        self,
        progress: Progress,
        names_only: bool = False,
        on_names: Callable[[list[str]], object] | None = None,
    ) -> None:
        """`on_names` gets the names in DWARF a little before `resolve` returns."""
        self._on_names = on_names
        self._progress = progress
        self._names_only = names_only

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> EngineResult:
        try:
            with open_elf(debug_file.path) as elf:
                result = EngineResult({}, Detail.NONE)
                if elf_addresses and elf.has_dwarf and not self._names_only:
                    result = self._read_dwarf(elf, debug_file, elf_addresses)
                has_names = elf.section(".symtab") and not elf.lost_its_code_sections
                if elf.has_go_table and not (self._names_only and has_names):
                    from symbolize_app.symbolizer.engines.builtin_go import add_go_frames

                    result = add_go_frames(result, elf, elf_addresses)
                return result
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
            files = DwarfFiles(elf, debug_file)
        except BadSection as error:
            return EngineResult({}, Detail.NONE, (section_problem(error),))
        found = self._search(elf, files, addresses)
        chains = files.fetch_strings(found.chains, self._on_names)
        losses = files.losses(found)
        lost_all = losses and len(chains) <= found.split
        return EngineResult(chains, Detail.NONE if lost_all else Detail.INLINES, losses)

    def _search(self, elf: ElfFile, files: DwarfFiles, addresses: Sequence[int]) -> SearchResult:
        """This process inflates .debug_info and cuts it into batches, which the workers search."""
        sections = DwarfSections(elf.stream, files.main[1])
        workers = worker_count(files.info_size, _BYTES_PER_WORKER)
        self._progress.detail(
            f"builtin: searching {format_size(files.info_size)} of DWARF entries"
            f" with {plural(workers or 1, 'process', 'processes')}"
        )
        result = SearchResult()
        batches = Batches(sections, addresses, result.faults)
        with closing(BatchReader(files.main, files.package)) as reader:
            for found in map_unordered(reader, batches, workers):
                result.add(found)
        return result


class DwarfFiles:
    """A debug file with its supplementary file (dwz) and package (.dwp). Raises `BadSection`."""

    def __init__(self, elf: ElfFile, debug_file: DebugFile) -> None:
        self._elf = elf
        self._lost_a_name = False
        self.main = debug_file.path, find_dwarf(elf)
        self.supplement = _first_with_dwarf(list(filter(None, [debug_file.supplement])))
        self.package = _first_with_dwarf(package_paths(debug_file.path))
        self.info_size = sum(file[1].size_of("info") for file in (self.main, self.package) if file)

    def fetch_strings(
        self,
        chains: dict[int, list[RawFrame]],
        on_names: Callable[[list[str]], object] | None = None,
    ) -> dict[int, Chain]:
        files = {0: self.main, IN_SUPPLEMENT: self.supplement, IN_PACKAGE: self.package}
        with ExitStack() as stack:

            def open_sections(origin: int) -> DwarfSections | None:
                if not (file := files[origin]):
                    return None
                return DwarfSections(stack.enter_context(file[0].open("rb")), file[1])

            return fetch_strings(chains, open_sections, on_names, self._note_lost_name)

    def losses(self, found: SearchResult) -> tuple[Problem, ...]:
        """Of the search, and of the strings fetched so far."""
        losses = []
        if found.split:
            losses.append(
                Problem(EngineProblem.WRONG_PACKAGE if self.package else EngineProblem.SPLIT_DWARF)
            )
        if not self.supplement and (link := find_link(self._elf)):
            losses.append(Problem(EngineProblem.NO_SUPPLEMENT, details={"build_id": link.file_id}))
        elif self._lost_a_name and not found.faults.over_limit:
            found.faults.damaged = True
        if found.faults.over_limit:
            losses.append(section_problem(found.faults.over_limit))
        if found.faults.damaged:
            losses.append(Problem(EngineProblem.DWARF_DAMAGED))
        return tuple(losses)

    def _note_lost_name(self) -> None:
        self._lost_a_name = True


def read_call_sites(
    debug_file: DebugFile, addresses: Sequence[int]
) -> tuple[dict[int, FunctionCalls], dict[RawName, str]]:
    """Returns the calls of the function at each sorted address, and the names of their callees.

    A function whose DWARF is absent or damaged is left out. Raises `BadElf` or `OSError`.
    """
    found: dict[int, FunctionCalls] = {}
    with open_elf(debug_file.path) as elf:
        try:
            files = DwarfFiles(elf, debug_file)
        except BadSection:
            return {}, {}
        batches = Batches(DwarfSections(elf.stream, files.main[1]), addresses, DwarfFaults())
        with closing(BatchReader(files.main, files.package)) as reader:
            for header, data, held in chain.from_iterable(batches):
                with suppress(*DAMAGE):
                    file, package = reader.files()
                    unit = Unit(file, header, data)
                    split = package.unit_for(unit) if package and unit.is_skeleton else None
                    for inside, calls in find_calls(split or unit, held):
                        found.update(dict.fromkeys(inside, calls))
        names = list({site.name for calls in found.values() for site in calls.sites})
        frames = files.fetch_strings({n: [(name, (), 0)] for n, name in enumerate(names)})
    return found, {name: frames[n][0].linkage_name for n, name in enumerate(names)}


def section_problem(error: BadSection) -> Problem:
    if isinstance(error, NoZstdDecoder):
        return Problem(EngineProblem.NO_ZSTD_DECODER)
    if isinstance(error, SectionOverLimit):
        details = {"what": error.what, "limit": format_size(error.limit)}
        return Problem(EngineProblem.DWARF_OVER_LIMIT, details=details)
    return Problem(EngineProblem.DWARF_UNREADABLE, details={"cause": str(error)})


def _first_with_dwarf(paths: Sequence[Path]) -> DwarfFile | None:
    for path in paths:
        with suppress(OSError, BadElf, BadSection), open_elf(path) as elf:
            return path, find_dwarf(elf)
    return None
