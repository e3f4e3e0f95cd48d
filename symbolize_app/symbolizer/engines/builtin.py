"""The builtin engine needs nothing installed: it reads the DWARF and Go's table itself."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.binary import pclntab
from symbolize_app.binary.compression import BadSection, NoZstdDecoder, SectionOverLimit
from symbolize_app.binary.dwarf.batches import Batch, RawFrame
from symbolize_app.binary.dwarf.call_sites import FunctionCalls, find_calls
from symbolize_app.binary.dwarf.names import RawName
from symbolize_app.binary.dwarf.reader import DwarfReader
from symbolize_app.binary.dwarf.units import IN_PACKAGE, IN_SUPPLEMENT
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Chain, Detail, Frame
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.verify import EngineResult
from symbolize_app.util.files import cause
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size, plural
from symbolize_app.util.workers import worker_count

_BYTES_PER_WORKER = 12 * MIB  # of inflated .debug_info


def resolve(
    progress: Progress, names_only: bool, debug_file: DebugFile, addresses: Sequence[ElfAddress]
) -> EngineResult:
    """Returns frames from DWARF or Go's pclntab, never ELF symbols. `names_only` skips DWARF."""
    try:
        with open_elf(debug_file.path) as elf:
            result = EngineResult({}, Detail.NONE)
            if addresses and elf.has_dwarf and not names_only:
                result = _read_dwarf(progress, elf, debug_file, addresses)
            has_names = elf.section(".symtab") and not elf.lost_its_code_sections
            if elf.has_go_table and not (names_only and has_names):
                result = add_go_frames(result, elf, addresses)
            return result
    except (BadElf, OSError) as error:
        raise EngineError.of(EngineProblem.UNREADABLE_FILE, cause=cause(error)) from error
    except MemoryError as error:
        raise EngineError.of(EngineProblem.OUT_OF_MEMORY) from error


def _read_dwarf(
    progress: Progress, elf: ElfFile, debug_file: DebugFile, addresses: Sequence[ElfAddress]
) -> EngineResult:
    try:
        reader = DwarfReader(elf, debug_file.path, debug_file.supplement)
    except BadSection as error:
        return EngineResult({}, Detail.NONE, (section_problem(error),))
    workers = worker_count(reader.info_size, _BYTES_PER_WORKER)
    progress.detail(f"builtin: searching {describe_search(reader, workers)}")
    found: dict[int, list[RawFrame]] = {}
    for part in reader.search(Batch.look_up, addresses, workers):
        found.update(part)
    names, paths = reader.fetch_strings(
        {name for frames in found.values() for name, _, _ in frames},
        {path for frames in found.values() for _, path, _ in frames},
    )
    chains = {
        ElfAddress(address): tuple(
            Frame(names[name], paths[path], line) for name, path, line in frames
        )
        for address, frames in found.items()
    }
    losses = dwarf_losses(reader)
    lost_all = losses and len(chains) <= reader.faults.split
    return EngineResult(chains, Detail.NONE if lost_all else Detail.INLINES, losses)


def add_go_frames(
    result: EngineResult, elf: ElfFile, addresses: Sequence[ElfAddress]
) -> EngineResult:
    """Adds what Go's table says about the addresses that `result` lacks. Raises `BadElf`."""
    missing = [address for address in addresses if address not in result.chains]
    if not missing:
        return result
    found: dict[ElfAddress, Chain] = {}
    try:
        found, damaged = pclntab.find_chains(pclntab.find_table(elf), missing)
        losses = (Problem(EngineProblem.GO_TABLE_DAMAGED),) if damaged else ()
    except (SectionOverLimit, *pclntab.DAMAGE) as error:
        losses = (go_problem(error),)
    result = result._replace(chains=result.chains | found)
    if result.detail is Detail.INLINES:  # the table was only a second source
        return result
    # Under cgo, an address that is left may be C code, which a debug file would describe.
    is_complete = len(found) == len(missing) or elf.detail is Detail.INLINES
    detail = Detail.NONE if not found else Detail.INLINES if is_complete else Detail.NAMES
    return result._replace(detail=detail, losses=result.losses + losses)


def read_call_sites(
    debug_file: DebugFile, addresses: Sequence[int]
) -> tuple[dict[int, FunctionCalls], dict[RawName, str]]:
    """Returns the calls of the function at each sorted address, and the names of their callees.

    A function whose DWARF is absent or damaged is left out. Raises `BadElf` or `OSError`.
    """
    try:
        with open_elf(debug_file.path) as elf:
            reader = DwarfReader(elf, debug_file.path, debug_file.supplement)
    except BadSection:
        return {}, {}
    parts = reader.search(lambda batch: batch.gather(find_calls), addresses)
    found = {address: calls for part in parts for address, calls in part.items()}
    callees = {
        callee for own in found.values() for callee in (*own.calls.values(), *own.tail_calls)
    }
    return found, reader.fetch_strings({c for c in callees if isinstance(c, tuple)}, set())[0]


def describe_search(reader: DwarfReader, workers: int) -> str:
    processes = plural(workers or 1, "process", "processes")
    return f"{format_size(reader.info_size)} of DWARF entries with {processes}"


def dwarf_losses(reader: DwarfReader) -> tuple[Problem, ...]:
    """Returns why the reader's results so far lack frames, such as damage or a missing file."""
    faults, losses = reader.faults, []
    if faults.split and IN_PACKAGE in reader.files:
        losses.append(Problem(EngineProblem.WRONG_PACKAGE))
    elif faults.split:
        losses.append(Problem(EngineProblem.SPLIT_DWARF))
    link = None if IN_SUPPLEMENT in reader.files else reader.link
    if link:
        losses.append(Problem.of(EngineProblem.NO_SUPPLEMENT, build_id=link.file_id))
    if faults.over_limit:
        losses.append(section_problem(faults.over_limit))
    if faults.damaged or (faults.lost_name and not (link or faults.over_limit)):
        losses.append(Problem(EngineProblem.DWARF_DAMAGED))
    return tuple(losses)


def section_problem(error: BadSection) -> Problem:
    if isinstance(error, NoZstdDecoder):
        return Problem(EngineProblem.NO_ZSTD_DECODER)
    if isinstance(error, SectionOverLimit):
        return _over_limit(EngineProblem.DWARF_OVER_LIMIT, error)
    return Problem.of(EngineProblem.DWARF_UNREADABLE, cause=str(error))


def go_problem(error: BaseException) -> Problem:
    if isinstance(error, SectionOverLimit):
        return _over_limit(EngineProblem.GO_TABLE_OVER_LIMIT, error)
    is_old = isinstance(error, pclntab.OldPclntab)
    return Problem(EngineProblem.GO_TOO_OLD if is_old else EngineProblem.GO_TABLE_DAMAGED)


def _over_limit(code: EngineProblem, error: SectionOverLimit) -> Problem:
    return Problem.of(code, what=error.what, limit=format_size(error.limit))
