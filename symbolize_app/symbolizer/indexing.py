"""Makes a debug file's index, from what the builtin engine gives at every address of its code."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain, count
from pathlib import Path

from symbolize_app.binary import pclntab
from symbolize_app.binary.compression import BadSection, SectionOverLimit
from symbolize_app.binary.dwarf.batches import Batches
from symbolize_app.binary.dwarf.checksums import source_md5s
from symbolize_app.binary.dwarf.lookup import RawFrame, SearchResult
from symbolize_app.binary.dwarf.names import NAMELESS
from symbolize_app.binary.dwarf.sections import DwarfSections
from symbolize_app.binary.dwarf.strings import fetch_strings
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.binary.index.format import IndexFacts, check_size
from symbolize_app.binary.index.problems import IndexProblem
from symbolize_app.binary.index.ranges import RangeTable, between_units
from symbolize_app.binary.index.writer import (
    Spelled,
    call_bitmaps,
    stub_symbols,
    tabulate_go,
    write_index,
)
from symbolize_app.binary.plt import stub_sections
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.debuginfo.check import accept
from symbolize_app.debuginfo.debug_file import DebugFile, Wanted
from symbolize_app.debuginfo.sources import given
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines.builtin import DwarfFiles, section_problem
from symbolize_app.symbolizer.engines.builtin_worker import BatchReader
from symbolize_app.symbolizer.engines.index_worker import BatchTabulator
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.symbolizer.verify import FRAMES_VERSION
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem, ProblemError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size, plural
from symbolize_app.util.workers import map_unordered, worker_count

_BYTES_PER_WORKER = 2 * MIB  # of inflated .debug_info
_REPORTED_BYTES = 4 * MIB  # of code; less is done too soon to report on
_Fetch = Callable[[dict[int, list[RawFrame]]], dict[int, Chain]]


def make_index(elf: ElfFile, path: Path, supplement: Path | None, progress: Progress) -> bytes:
    """Returns the index's bytes. Raises `BadElf`, `OSError` or `ProblemError`.

    It refuses to make an index that would lack any detail, since readers use it in place of the
    DWARF and would never see the rest.
    """
    if not elf.layout.code:
        raise _refusal(Problem(IndexProblem.NOT_LINKED))
    if elf.detail < Detail.INLINES:
        raise _refusal(Problem(IndexProblem.NO_DWARF))
    symbol_table = read_symbols(elf)
    if symbol_table.damage:
        details = {"cause": symbol_table.damage}
        raise _refusal(Problem(EngineProblem.SYMBOLS_DAMAGED, details=details))
    tables = []
    if elf.has_dwarf:
        debug_file = DebugFile(path, Detail.INLINES, supplement=_supplement(elf, path, supplement))
        tables += _from_dwarf(elf, debug_file, progress)
    if elf.has_go_table:
        tables += _from_go_table(elf, tables)

    symbols, stubs = list(symbol_table), list(stub_symbols(elf))
    names = {symbol.name for symbol in (*symbols, *stubs)}
    names.update(*(spelled.names for spelled in tables))
    progress.step(f"demangling {plural(len(names), 'name')}")
    display_names = demangle.display_names(names)
    ranges = sum(len(spelled.table.starts) for spelled in tables)
    progress.step(f"compressing {plural(ranges, 'address range')}")
    facts = IndexFacts(
        elf.build_id or elf.go_build_id or "",
        FRAMES_VERSION,
        demangle.spelling(),
        elf.layout,
        elf.has_code,
        elf.has_all_symbols,
        tuple((section.elf_address, section.size) for section in stub_sections(elf)),
    )
    calls = call_bitmaps(elf) if elf.has_code else ()
    index = write_index(facts, tables, symbols, stubs, display_names, calls, source_md5s(elf))
    check_size(len(index))
    return index


def _supplement(elf: ElfFile, path: Path, named: Path | None) -> Path | None:
    """Finds the supplementary file (dwz), if the DWARF needs one."""
    link = find_link(elf)
    if link is None:
        return None
    in_tree = given.SYSTEM_DEBUG_FOLDER / ".build-id" / link.file_id[:2] / link.file_id[2:]
    beside = path.resolve().parent
    places = [beside / link.path, beside / Path(link.path).name, in_tree.with_suffix(".debug")]
    for place in [named] if named else places:
        try:
            return accept(place, Wanted(unpadded(link.file_id), ""), "", "").path
        except (OSError, ValueError, BadElf):
            continue
    raise _refusal(Problem(IndexProblem.NO_SUPPLEMENT, details={"build_id": link.file_id}))


def _from_dwarf(elf: ElfFile, debug_file: DebugFile, progress: Progress) -> list[Spelled]:
    try:
        files = DwarfFiles(elf, debug_file)
    except BadSection as error:
        raise _refusal(section_problem(error)) from error
    workers = worker_count(files.info_size, _BYTES_PER_WORKER)
    progress.step(
        f"reading {format_size(files.info_size)} of DWARF entries"
        f" with {plural(workers or 1, 'process', 'processes')}"
    )
    code = [section for section in elf.sections if section.is_code]
    start = min((section.elf_address for section in code), default=0)
    end = min(
        max((section.elf_address + section.size for section in code), default=0), (1 << 64) - 1
    )
    found = between_units(DwarfSections(elf.stream, files.main[1]))
    cuts = array(
        "Q", sorted({start, end, *(address for address in found if start < address < end)})
    )

    result, tables = SearchResult(), []
    batches = Batches(DwarfSections(elf.stream, files.main[1]), cuts[:-1].tolist(), result.faults)
    advance = _meter(sum(section.size for section in code), progress)
    with closing(BatchReader(files.main, files.package)) as reader:
        for table, losses in map_unordered(BatchTabulator(reader, cuts), batches, workers):
            tables.append(table)
            result.add(losses)
            advance(sum(run.end - run.start for run in table.runs))
    spelled = _spell(tables, files.fetch_strings)
    if lost := files.losses(result):
        raise _refusal(*lost)
    if nameless := sum(map(_nameless_calls, spelled)):  # gcc writes a few in a large program
        progress.step(f"the DWARF has no name for {plural(nameless, 'inlined call')}")
    return spelled


def _from_go_table(elf: ElfFile, earlier: Sequence[Spelled]) -> list[Spelled]:
    try:
        table = tabulate_go(
            pclntab.find_module(elf), [run for spelled in earlier for run in spelled.table.runs]
        )
    except (SectionOverLimit, *pclntab.DAMAGE) as error:
        if earlier:  # beside DWARF it is only a second source, as for the builtin engine
            return []
        is_old = isinstance(error, pclntab.OldPclntab)
        code = EngineProblem.GO_TOO_OLD if is_old else EngineProblem.GO_TABLE_DAMAGED
        raise _refusal(Problem(code)) from error
    return _spell([table], lambda chains: fetch_strings(chains, lambda origin: None))


def _spell(tables: Sequence[RangeTable], fetch: _Fetch) -> list[Spelled]:
    """Fetches each distinct name and path once, as a chain of one frame."""
    names = dict(zip(dict.fromkeys(chain.from_iterable(t.names for t in tables)), count()))
    paths = dict(
        zip(dict.fromkeys(chain.from_iterable(t.paths for t in tables)), count(len(names)))
    )
    asked: dict[int, list[RawFrame]] = {at: [(name, (), 0)] for name, at in names.items()}
    asked.update({at: [(NAMELESS, path, 0)] for path, at in paths.items()})
    texts = fetch(asked)
    return [
        Spelled(
            table,
            [texts[names[name]][0].linkage_name for name in table.names],
            [texts[paths[path]][0].file for path in table.paths],
        )
        for table in tables
    ]


def _nameless_calls(spelled: Spelled) -> int:
    table, names, _ = spelled
    calls = zip(table.scope_names, table.callers)
    return sum(not names[name] for name, caller in calls if caller) if "" in names else 0


def _meter(total: int, progress: Progress) -> Callable[[int], None]:
    """Reports each tenth of `total` bytes of code. Call it with each new count."""
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        before, done = done, done + size
        if total >= _REPORTED_BYTES and before * 10 // total < done * 10 // total:
            progress.step(f"  {format_size(done)} of {format_size(total)} of code")

    return advance


def _refusal(*causes: Problem) -> ProblemError:
    return ProblemError(Problem(IndexProblem.NOT_MADE, causes=causes))
