"""One build's debug file and executable: its symbols, program headers and code."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call
from symbolize_app.binary.elf import Section, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.binary.plt import stub_sections, stub_targets
from symbolize_app.binary.symbols import SymbolTable, read_symbols
from symbolize_app.debuginfo.debug_file import DebugFile, Wanted
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.once import Once


class BuildFiles:
    """Each file is fetched and each table read on first need, and only once.

    What needs a file raises `Unavailable` without it, and `BadElf` or `OSError` for a bad one.
    """

    def __init__(
        self,
        wanted: Wanted,
        detail: Detail,
        locator: Locator,
        debug_layout: Layout | None = None,
    ) -> None:
        self.wanted, self.known_debug_layout = wanted, debug_layout
        self._detail, self._locator = detail, locator
        self._is_call: dict[int, bool] = {}
        self.executable_layouts = Once(lambda: locator.layouts(wanted))
        self._forget_debug_file()

    def prefetch(self) -> None:
        self._locator.start(self.wanted, self._detail)

    def debug_file_at_hand(self) -> DebugFile | None:
        """The best one that needs no download."""
        return self._locator.debug_file_at_hand(self.wanted, self._detail)

    def use(self, debug_file: DebugFile) -> None:
        """Makes it the `debug_file`, so that no better one is looked for."""
        self.debug_file = Once(lambda: debug_file)

    def replace_damaged(self) -> bool:
        """Whether there is another copy of the debug file, which then takes its place."""
        is_replaced = self._locator.replace_damaged(self.wanted, self._detail)
        if is_replaced:
            self._forget_debug_file()
        return is_replaced

    def debug_layout(self) -> Layout:
        """The debug file's program headers, of which only addresses and memory sizes hold."""
        if self.known_debug_layout is None:
            with open_elf(self.debug_file().path) as elf:
                self.known_debug_layout = elf.layout
        return self.known_debug_layout

    @property
    def is_given(self) -> bool:
        """Whether the user gave a file of this build."""
        return bool(self._locator.given.with_id(self.wanted.build_id))

    @property
    def has_executable_at_hand(self) -> bool:
        return bool(self._locator.executables_at_hand(self.wanted))

    def calls_among(self, elf_addresses: Collection[int]) -> set[int]:
        """Those that are the last byte of a call instruction in the executable."""
        layout = self.executable_layouts()[0]
        spans = {
            address: (start - code.elf_address + code.file_offset, LONGEST_CALL)
            for address in sorted(set(elf_addresses) - self._is_call.keys())
            for start in [address + 1 - LONGEST_CALL]
            for code in layout.code
            if code.elf_address <= start <= code.elf_address + code.file_size - LONGEST_CALL
        }
        if spans:
            for address, code in zip(spans, self._locator.code(self.wanted, list(spans.values()))):
                self._is_call[address] = ends_in_call(layout.machine, code)
        return set(filter(self._is_call.get, elf_addresses))

    def stubs_among(self, elf_addresses: Sequence[int]) -> list[int]:
        """Those that lie in the PLT."""
        return [
            address
            for section in self._stub_sections()
            for address in elf_addresses
            if 0 <= address - section.elf_address < section.size
        ]

    def stub_targets(self, elf_addresses: Sequence[int]) -> dict[int, str] | None:
        """The symbols that PLT stubs jump to. None where the executable is not to be had."""
        with suppress(SymbolizeError, OSError):
            return self._locator.read_executable(
                self.wanted, lambda elf: stub_targets(elf, elf_addresses)
            )
        return None

    def has_all_symbols(self) -> bool:
        """Whether the debug file was never stripped."""
        with open_elf(self.debug_file().path) as elf:
            return elf.has_dwarf and bool(elf.section(".symtab"))

    def functions_among(self, elf_addresses: Sequence[int]) -> set[int]:
        """Those that lie in a function or a PLT stub."""
        return {*filter(self.symbols().at, elf_addresses), *self.stubs_among(elf_addresses)}

    def bytes_downloaded(self) -> int:
        return self._locator.bytes_downloaded(self.wanted.build_id)

    def _forget_debug_file(self) -> None:
        self.debug_file = Once(lambda: self._locator.debug_file(self.wanted, self._detail))
        self.symbols = Once(self._read_symbols)
        self._stub_sections = Once(self._read_stub_sections)

    def _read_symbols(self) -> SymbolTable:
        with open_elf(self.debug_file().path) as elf:
            return read_symbols(elf)

    def _read_stub_sections(self) -> list[Section]:
        with open_elf(self.debug_file().path) as elf:
            return stub_sections(elf)
