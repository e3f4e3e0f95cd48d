"""The engine that needs nothing installed: it reads the ELF file itself."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.compression import BadSection, NoZstdDecoder
from symbolize_app.binary.dwarf.batches import Batches
from symbolize_app.binary.dwarf.lookup import Findings
from symbolize_app.binary.dwarf.sections import Contents, Sections, find_contents
from symbolize_app.binary.dwarf.split import SPLIT_LOSS
from symbolize_app.binary.dwarf.strings import spell_out
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Chain, Detail, Frame
from symbolize_app.binary.symbols import SymbolTable, read_symbols
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.builtin_worker import BatchReader
from symbolize_app.symbolizer.engines.protocol import Answer, EngineError
from symbolize_app.util.limits import MIB, OverLimit
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size, plural
from symbolize_app.util.workers import map_unordered, worker_count

_BYTES_PER_WORKER = 12 * MIB  # of inflated .debug_info

_NO_ZSTD = (
    "its DWARF is compressed with zstd, which nothing here reads; for inlined calls and lines,"
    " install zstd (brew install zstd, apt install libzstd1) or use Python 3.14 or later"
)
_NO_SUPPLEMENT = (
    "dwz moved part of its DWARF to a second file (build ID {}), which is not at hand, so some"
    " inlined calls are left out; pass that file with --symbols"
)
_DAMAGED = (
    "part of its DWARF is damaged, so some addresses have only a function's name;"
    " get the debug file again"
)


class _Dwarf(NamedTuple):
    """What DWARF says. A name that could not be had is empty."""

    chains: dict[int, Chain]
    detail: Detail
    losses: list[str]


class BuiltinEngine:
    def __init__(self, progress: Progress, names_only: bool = False) -> None:
        self._progress = progress
        self._names_only = names_only

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> Answer:
        try:
            with open_elf(debug_file.path) as elf:
                dwarf = _Dwarf({}, Detail.NONE, [])
                if elf_addresses and not self._names_only and elf.detail is Detail.INLINES:
                    dwarf = self._read_dwarf(elf, debug_file, elf_addresses)
                symbols = read_symbols(elf)
        except BadElf as error:
            raise EngineError(f"the debug file cannot be read: {error}") from error
        except OSError as error:
            raise EngineError(f"the debug file cannot be read: {error.strerror}") from error
        except MemoryError as error:
            raise EngineError("the debug file does not fit in memory; try --quick") from error
        chains = {
            address: chain
            for address in elf_addresses
            if (chain := _named(dwarf.chains.get(address, ()), symbols, address))
        }
        detail = max(dwarf.detail, Detail.NAMES if symbols else Detail.NONE)
        return Answer(chains, detail, "; ".join(filter(None, [*dwarf.losses, symbols.damage])))

    def _read_dwarf(self, elf: ElfFile, debug_file: DebugFile, addresses: Sequence[int]) -> _Dwarf:
        try:
            contents = find_contents(elf)
        except NoZstdDecoder:
            return _Dwarf({}, Detail.NONE, [_NO_ZSTD])
        except (BadSection, OverLimit) as error:
            return _Dwarf({}, Detail.NONE, [f"its DWARF is not read: {error}"])
        findings = self._search(elf, debug_file.path, contents, addresses)
        with ExitStack() as stack:
            files = (elf, contents), _open_supplement(debug_file.supplement, stack)

            def open_sections(origin: int) -> Sections | None:
                file = files[bool(origin)]
                return Sections(file[0].stream, file[1]) if file else None

            chains = spell_out(findings.chains, open_sections)

        losses = [SPLIT_LOSS] if findings.split else []
        lacks_names = any(not each.linkage_name for chain in chains.values() for each in chain[:-1])
        if not files[1] and (link := find_link(elf)):
            losses.append(_NO_SUPPLEMENT.format(link.file_id))
        elif lacks_names:
            findings.damaged = True
        if findings.damaged:
            losses.append(_DAMAGED)
        lost_all = losses and len(chains) <= findings.split
        return _Dwarf(chains, Detail.NONE if lost_all else Detail.INLINES, losses)

    def _search(
        self, elf: ElfFile, path: Path, contents: Contents, addresses: Sequence[int]
    ) -> Findings:
        """This process inflates .debug_info while the workers read the batches that it cuts."""
        sections = Sections(elf.stream, contents)
        workers = worker_count(sections.info.size, _BYTES_PER_WORKER)
        self._progress.detail(
            f"builtin: searching {format_size(sections.info.size)} of DWARF entries"
            f" with {plural(workers or 1, 'process', 'processes')}"
        )
        batches = Batches(sections, addresses)
        findings = Findings()
        with closing(BatchReader(path, contents)) as reader:
            for found in map_unordered(reader, batches, workers):
                findings.add(found)
        findings.damaged |= batches.damaged
        return findings


def _open_supplement(path: Path | None, stack: ExitStack) -> tuple[ElfFile, Contents] | None:
    if path is None:
        return None
    try:
        elf = stack.enter_context(open_elf(path))
        return elf, find_contents(elf)
    except (OSError, BadElf, BadSection, OverLimit):
        return None


def _named(chain: Chain, symbols: SymbolTable, address: int) -> Chain:
    """The outermost frame takes its symbol's name, as in LLVM: only that is always qualified.

    A frame that has no name is cut off, with those inlined into it.
    """
    symbol = symbols.at(address)
    if symbol:
        outermost = Frame(symbol.name, *chain[-1][1:]) if chain else Frame(symbol.name)
        chain = (*chain[:-1], outermost)
    for index in reversed(range(len(chain))):
        if not chain[index].linkage_name:
            return chain[index + 1 :]
    return chain
