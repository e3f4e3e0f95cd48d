"""Makes a debug file's index, from what the builtin engine gives at every address of its code."""

from __future__ import annotations

from array import array
from contextlib import suppress
from functools import partial
from pathlib import Path

from symbolize_app.binary import pclntab
from symbolize_app.binary.compression import BadSection, SectionOverLimit
from symbolize_app.binary.dwarf.lines import source_md5s
from symbolize_app.binary.dwarf.reader import DwarfReader
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.format import IndexFacts, check_size
from symbolize_app.binary.index.problems import IndexProblem
from symbolize_app.binary.index.ranges import RangeTable, between_units, tabulate, tabulate_go
from symbolize_app.binary.index.writer import call_bitmaps, stub_symbols, write_index
from symbolize_app.binary.plt import stub_spans
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.debuginfo.debug_file import Wanted, accept
from symbolize_app.debuginfo.sources import given
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines import builtin
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.symbolizer.verify import FRAMES_VERSION
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem, ProblemError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size, plural
from symbolize_app.util.workers import worker_count

_BYTES_PER_WORKER = 2 * MIB  # of inflated .debug_info
_REPORTED_BYTES = 4 * MIB  # of code; less is done too soon to report on
_LAST = (1 << 64) - 1  # the highest address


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
        raise _refusal(Problem.of(EngineProblem.SYMBOLS_DAMAGED, cause=symbol_table.damage))
    tables = _from_dwarf(elf, path, supplement, progress) if elf.has_dwarf else []
    try:
        if elf.has_go_table:
            tables.append(tabulate_go(pclntab.find_table(elf), tables))
    except (SectionOverLimit, *pclntab.DAMAGE) as error:
        if not tables:  # beside DWARF it is only a second source, as for the builtin engine
            raise _refusal(builtin.go_problem(error)) from error

    symbols, stubs = list(symbol_table), list(stub_symbols(elf))
    names = {symbol.name for symbol in (*symbols, *stubs)}
    names.update(*(table.names for table in tables))
    progress.step(f"demangling {plural(len(names), 'name')}")
    display_names = demangle.display_names(names)
    ranges = sum(len(table.starts) for table in tables)
    progress.step(f"compressing {plural(ranges, 'address range')}")
    facts = IndexFacts(
        elf.build_id or elf.go_build_id or "",
        FRAMES_VERSION,
        demangle.spelling(),
        elf.layout,
        elf.has_code,
        elf.has_all_symbols,
        stub_spans(elf),
    )
    calls = call_bitmaps(elf) if elf.has_code else ()
    index = write_index(facts, tables, symbols, stubs, display_names, calls, source_md5s(elf))
    check_size(len(index))
    return index


def _supplement(elf: ElfFile, path: Path, named: Path | None) -> Path | None:
    """Returns the dwz file's path, or None if none is needed. Raises if it is needed but absent."""
    link = find_link(elf)
    if link is None:
        return None
    in_tree = given.SYSTEM_DEBUG_FOLDER / ".build-id" / link.file_id[:2] / link.file_id[2:]
    beside = path.resolve().parent
    places = [beside / link.path, beside / Path(link.path).name, in_tree.with_suffix(".debug")]
    for place in [named] if named else places:
        with suppress(OSError, ValueError, BadElf):
            return accept(place, Wanted(unpadded(link.file_id), ""), "", "").path
    raise _refusal(Problem.of(IndexProblem.NO_SUPPLEMENT, build_id=link.file_id))


def _from_dwarf(
    elf: ElfFile, path: Path, supplement: Path | None, progress: Progress
) -> list[RangeTable]:
    try:
        reader = DwarfReader(elf, path, _supplement(elf, path, supplement))
    except BadSection as error:
        raise _refusal(builtin.section_problem(error)) from error
    workers = worker_count(reader.info_size, _BYTES_PER_WORKER)
    progress.step(f"reading {builtin.describe_search(reader, workers)}")
    code = [section for section in elf.sections if section.is_code]
    start = min((section.elf_address for section in code), default=0)
    end = max((min(section.elf_address + section.size, _LAST) for section in code), default=0)
    edges = {address for address in between_units(elf) if start < address < end}
    cuts = array("Q", sorted({start, end, *edges}))

    tables, done, total = [], 0, sum(section.size for section in code)
    for table in reader.search(partial(tabulate, cuts), cuts[:-1].tolist(), workers):
        tables.append(table)
        before, done = done, done + sum(run.end - run.start for run in table.runs)
        if total >= _REPORTED_BYTES and before * 10 // total < done * 10 // total:  # each tenth
            progress.step(f"  {format_size(done)} of {format_size(total)} of code")
    names, paths = reader.fetch_strings(
        {name for table in tables for name in table.names},
        {parts for table in tables for parts in table.paths},
    )
    if lost := builtin.dwarf_losses(reader):
        raise _refusal(*lost)
    for table in tables:
        table.names = [names[name] for name in table.names]
        table.paths = [paths[parts] for parts in table.paths]
    if nameless := sum(map(_nameless_calls, tables)):  # gcc writes a few in a large program
        progress.step(f"the DWARF has no name for {plural(nameless, 'inlined call')}")
    return tables


def _nameless_calls(table: RangeTable) -> int:
    calls = zip(table.scope_names, table.callers) if "" in table.names else ()
    return sum(not table.names[name] for name, caller in calls if caller)


def _refusal(*causes: Problem) -> ProblemError:
    return ProblemError.of(IndexProblem.NOT_MADE, *causes)
