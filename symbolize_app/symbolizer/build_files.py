"""One build's debug file and executable: its symbols, program headers and code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.problems import BadIndex
from symbolize_app.binary.layout import Layout
from symbolize_app.binary.pclntab import DAMAGE, restored_layout
from symbolize_app.binary.plt import stub_sections, stub_targets
from symbolize_app.binary.symbols import SymbolTable, read_symbols
from symbolize_app.debuginfo.debug_file import DebugFile, Wanted
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.symbolizer.calls import Calls, ListedCalls, MachineCode
from symbolize_app.symbolizer.engines.problems import EngineProblem, of_engine
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.once import Once
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

if TYPE_CHECKING:
    from symbolize_app.binary.index.reader import Index

_T = TypeVar("_T")
# A few instructions that run once. A smaller rebuild has them where the code that ran was.
_NEVER_SAMPLED = ("_init", "_fini")


class BuildFiles:
    """Each file is fetched and each table read on first need, and only once.

    What needs a file raises `Unavailable` without it, and `BadElf` or `OSError` for a bad one.
    """

    def __init__(
        self,
        wanted: Wanted,
        detail: Detail,
        locator: Locator,
        progress: Progress,
        debug_layout: Layout | None = None,
    ) -> None:
        self.wanted, self.known_debug_layout = wanted, debug_layout
        self._detail, self._locator, self._progress = detail, locator, progress
        self.passed_over: list[Problem] = []  # an index that was of no use
        self.calls = Once(self._find_calls)
        self.executable_layouts = Once(self._read_executable_layouts)
        self._forget_debug_file()

    def prefetch(self) -> None:
        self._locator.start(self.wanted, self._detail)

    def debug_file_at_hand(self) -> DebugFile | None:
        """Returns the best debug file that needs no download."""
        return self._locator.debug_file_at_hand(self.wanted, self._detail)

    def use(self, debug_file: DebugFile) -> None:
        """Settles on this debug file, so that no better one is looked for."""
        self.debug_file = Once(lambda: debug_file)

    def replace_damaged(self) -> bool:
        """Switches to another copy of the debug file, and returns whether there was one."""
        is_replaced = self._locator.replace_damaged(self.wanted, self._detail)
        if is_replaced:
            self._forget_debug_file()
        return is_replaced

    def from_index(self, read: Callable[[Index], _T]) -> _T | None:
        """Applies `read` to the index. Returns None if there is none, or it is unusable."""
        if self.debug_file().is_indexed:
            try:
                return read(self._index())
            except BadIndex as error:
                self._pass_over_index(error)
        return None

    def debug_layout(self) -> Layout:
        """Returns the debug file's program headers. Only addresses and memory sizes are true."""
        if self.known_debug_layout is None:
            with open_elf(self.debug_file().path) as elf:
                self.known_debug_layout = elf.layout
                with suppress(*DAMAGE):
                    if elf.lost_its_code_sections:
                        self.known_debug_layout = restored_layout(elf)
        return self.known_debug_layout

    @property
    def is_given(self) -> bool:
        """Whether the user gave a file of this build."""
        return bool(self._locator.given.with_id(self.wanted.build_id))

    @property
    def has_executable_at_hand(self) -> bool:
        """An index that was made from the executable counts as one."""
        at_hand = self._locator.executables_at_hand(self.wanted)
        return bool(at_hand or self.from_indexed_code(lambda index: True))

    def cheapest_calls(self) -> Calls:
        """Returns calls that are enough to refute a build. An index then saves the executable."""
        return ListedCalls(self) if self.from_indexed_code(lambda index: True) else self.calls()

    def stubs_among(self, elf_addresses: Sequence[int]) -> list[int]:
        """Returns the addresses that lie in the PLT."""
        return [
            address
            for start, size in self._stub_sections()
            for address in elf_addresses
            if 0 <= address - start < size
        ]

    def stub_targets(self, elf_addresses: Sequence[int]) -> dict[int, str] | None:
        """Returns the symbols that PLT stubs jump to, or None without the executable."""
        with suppress(SymbolizeError, OSError):
            targets = self.from_indexed_code(lambda index: index.stub_targets(elf_addresses))
            if targets is not None:
                return targets
            return self._locator.read_executable(
                self.wanted, lambda elf: stub_targets(elf, elf_addresses)
            )
        return None

    def has_all_symbols(self) -> bool:
        """Whether the debug file was never stripped."""
        if facts := self.from_index(lambda index: index.facts):
            return facts.has_all_symbols
        with open_elf(self.debug_file().path) as elf:
            return elf.has_all_symbols

    def functions_among(self, elf_addresses: Sequence[int]) -> set[int]:
        """Returns the addresses in a PLT stub, or in a function that a profiler could meet."""
        symbols = zip(elf_addresses, map(self.symbols().at, elf_addresses))
        inside = {at for at, symbol in symbols if symbol and symbol.name not in _NEVER_SAMPLED}
        return {*inside, *self.stubs_among(elf_addresses)}

    def source_md5s(self) -> dict[str, set[bytes]]:
        """Returns the source files' digests, if the debug file is at hand and can be read."""
        from symbolize_app.binary.dwarf.checksums import source_md5s

        with suppress(SymbolizeError, OSError):
            if debug_file := self.debug_file_at_hand():
                if debug_file.is_indexed and (
                    found := self.from_index(lambda index: index.source_md5s())
                ):
                    return found
                with open_elf(debug_file.path) as elf:
                    return source_md5s(elf)
        return {}

    def bytes_downloaded(self) -> int:
        return self._locator.bytes_downloaded(self.wanted.build_id)

    def _forget_debug_file(self) -> None:
        self.debug_file = Once(self._find_debug_file)
        self._index = Once(self._open_index)
        self.symbols = Once(self._read_symbols)
        self._stub_sections = Once(self._read_stub_sections)

    def _find_debug_file(self) -> DebugFile:
        try:
            return self._locator.debug_file(self.wanted, self._detail)
        except BadIndex as error:  # one that is too large to download
            self._pass_over_index(error)
            return self.debug_file()

    def _open_index(self) -> Index:
        from symbolize_app.symbolizer.engines.index import open_index

        return open_index(self.debug_file().path)

    def _pass_over_index(self, error: BadIndex) -> None:
        problem = of_engine(
            EngineProblem.PASSED_OVER, f"the index of {self.wanted.name}", error.problem
        )
        self._progress.step(problem)
        self.passed_over.append(problem)
        self.wanted = replace(self.wanted, may_use_index=False)
        self._forget_debug_file()

    def from_indexed_code(self, read: Callable[[Index], _T]) -> _T | None:
        """Applies `read` to an index of the code, if one is at hand and the executable is not."""
        if self._locator.executables_at_hand(self.wanted):
            return None
        at_hand = self.debug_file_at_hand()
        if not (at_hand and at_hand.is_indexed):
            return None
        return self.from_index(lambda index: read(index) if index.facts.has_code else None)

    def _find_calls(self) -> Calls:
        """The code is the stronger evidence, so the debug file serves only without it."""

        def symbols() -> SymbolTable:
            try:
                return self.symbols()
            except Unavailable:  # `pack` checks stripped static binaries, which have no table
                return SymbolTable([], b"")

        try:
            return MachineCode(self.wanted, self._locator, symbols, self.stub_targets)
        except Unavailable:
            return ListedCalls(self)

    def _read_executable_layouts(self) -> list[Layout]:
        layout = self.from_indexed_code(lambda index: index.facts.layout)
        return [layout] if layout else self._locator.layouts(self.wanted)

    def _read_symbols(self) -> SymbolTable:
        if (symbols := self.from_index(lambda index: index.symbols)) is not None:
            return symbols
        with open_elf(self.debug_file().path) as elf:
            return read_symbols(elf)

    def _read_stub_sections(self) -> Sequence[tuple[int, int]]:
        """Returns the start and the size of each section of PLT stubs."""
        if (sections := self.from_index(lambda index: index.facts.plt)) is not None:
            return sections
        with open_elf(self.debug_file().path) as elf:
            return [(each.elf_address, each.size) for each in stub_sections(elf)]
