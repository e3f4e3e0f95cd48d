"""One binary during a run: what is remembered of it, and its files, each fetched on first need."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.binary.symbols import SymbolTable, read_symbols
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.debug_file import DebugFile, Unavailable
from symbolize_app.debuginfo.locator import Locator, Wanted
from symbolize_app.symbolizer.frame_cache import Memory, recall, remember
from symbolize_app.symbolizer.identity import Binary
from symbolize_app.util.once import Once


class Build:
    """What needs a file raises `Unavailable` without it, and `BadElf` for a damaged one."""

    def __init__(self, binary: Binary, detail: Detail, locator: Locator, cache: Cache) -> None:
        self.binary, self.detail = binary, detail
        self._locator, self._cache = locator, cache
        self._wanted = Wanted(binary.build_id or "", binary.name, binary.system)
        self._remembered_id = None if binary.unproven or binary.problem else binary.build_id
        self.debug_file = Once(self._find_debug_file)
        self.true_layout = Once(self._find_true_layout)
        self.memory = Memory()
        if self._remembered_id:
            self.memory = recall(cache, locator.scopes, self._remembered_id)
        self.news = Memory()

    def prefetch(self) -> None:
        """Start the download now, unless what is remembered will probably do."""
        details = {known.origin.detail for known in self.memory.addresses.values()}
        if self.binary.build_id and min(details, default=Detail.NONE) < self.detail:
            self._locator.start(self._wanted, self.detail)

    def debug_layout(self) -> Layout:
        """Only its addresses and memory sizes hold."""
        layout = self.memory.debug_layout or self.news.debug_layout
        if layout is None:
            with open_elf(self.debug_file().path) as elf:
                layout = elf.layout
            self.news.debug_layout = layout if layout.segments else None
        return layout

    @cached_property
    def symbols(self) -> SymbolTable:
        with open_elf(self.debug_file().path) as elf:
            return read_symbols(elf)

    def code(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """The executable's bytes at each (file offset, size)."""
        if self.binary.local_file is None:
            return self._locator.code(self._wanted, spans)
        with open_elf(self.binary.local_file) as elf:
            return [elf.read(*span) for span in spans]

    def save(self) -> None:
        """Remember the news where their source is trusted: see `DebugFile.scope`."""
        if self._remembered_id and self.news != Memory():
            try:
                scope = self.debug_file().scope
            except Unavailable:
                return
            if scope is not None:
                remember(self._cache, scope, self._remembered_id, self.news)

    def _find_debug_file(self) -> DebugFile:
        if self.binary.local_file is None:
            return self._locator.debug_file(self._wanted, self.detail)
        with open_elf(self.binary.local_file) as elf:
            return DebugFile(self.binary.local_file, elf.detail)

    def _find_true_layout(self) -> Layout:
        if self.binary.layout:
            return self.binary.layout
        if self.binary.local_file is None:
            return self._locator.layout(self._wanted)
        with open_elf(self.binary.local_file) as elf:
            if not elf.has_code:
                raise Unavailable("--symbols names only its debug file")
            return elf.layout
