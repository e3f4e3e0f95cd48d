"""One build of a binary: its files, the frames at its ELF addresses, and its status in the run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from symbolize_app.binary.elf import ElfFile, open_elf, read_elf
from symbolize_app.binary.frames import Detail, Resolved
from symbolize_app.binary.index.problems import BadIndex
from symbolize_app.binary.layout import ElfAddress, Layout
from symbolize_app.binary.pclntab import DAMAGE, restored_layout
from symbolize_app.binary.plt import stub_spans, stub_targets
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.debug_file import GIVEN_SOURCE, DebugFile, Wanted
from symbolize_app.debuginfo.locator import Locator, Search
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.symbolizer import frame_cache
from symbolize_app.symbolizer.calls import Calls, ListedCalls, MachineCode
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.select import INDEX, Engines, Resolution
from symbolize_app.symbolizer.frame_cache import Answers, FrameCache, Frames, Provenance
from symbolize_app.symbolizer.module import Module, is_system
from symbolize_app.symbolizer.problems import FAILURES, Reason, reason_for
from symbolize_app.symbolizer.verify import FRAMES_VERSION
from symbolize_app.util.once import Once
from symbolize_app.util.problems import Problem, SymbolizeError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural

if TYPE_CHECKING:
    from symbolize_app.binary.index.reader import Index

_T = TypeVar("_T")
_NO_FUNCTION = Resolved(())


class Resources(NamedTuple):
    detail: Detail  # how much the run asks for
    engines: Engines
    cache: Cache
    progress: Progress
    locator_for: Callable[[tuple[str, ...]], Locator]  # takes the servers that a manifest names


class Build:
    """Owns one build's files and frames. It fetches and reads each thing once, on first need.

    Symbols come from the debug file's .symbolize_index if it is usable, and else from ELF tables. A
    method that needs a file raises `Unavailable` without it, `BadElf` or `OSError` for a bad one.
    """

    def __init__(
        self, key: str, module: Module, build_id: str, paths: tuple[Path, ...], shared: Resources
    ) -> None:
        """`key` is empty if no build matched. `paths` are its files if it has no build ID."""
        self.key, self.build_id = key, build_id or None
        self.name, self.system = module.title, is_system(module)
        self.is_used = False  # a module has proved to be this build, and has given it its name
        self._wanted = Wanted(build_id, self.name, self.system, paths, shared.engines.allows(INDEX))
        self._servers, self._shared = module.servers, shared
        self.engine: str | None = None  # with the next two, describes its least detailed frames
        self.detail = Detail.NONE
        self.source: str | None = None
        self.bytes_downloaded = 0
        self.problems: list[Problem] = []  # engines that were passed over, and lost detail
        self.calls = Once(self._find_calls)
        self.executable_layouts = Once(self._read_executable_layouts)
        self._forget_debug_file()

    @cached_property
    def search(self) -> Search:
        return Search(self._shared.locator_for(self._servers), self._wanted, self._shared.detail)

    @cached_property
    def frames(self) -> FrameCache:
        scopes = self._shared.locator_for(self._servers).scopes if self.build_id else []
        return FrameCache(self._shared.cache, scopes, self._wanted.build_id)

    def prefetch(self) -> None:
        """Starts the download, unless the cached frames will probably do."""
        if self.build_id and self.frames.least_stored_detail < self._shared.detail:
            self.search.start()

    def resolve(self, addresses: set[ElfAddress]) -> Answers:
        """Maps each address to its frames or to why it has none. An unmatched build gives {}."""
        if not self.key:
            return {}
        failure = None
        try:
            if new := self.frames.load(addresses, self._shared.engines.allows):
                self._complete(new)
        except EngineError as error:
            failure = Problem.of(Reason.ENGINE_FAILED, error.problem)
        except FAILURES as error:
            failure = reason_for(error)
        self._update_status([failure] if failure else [])
        return self.frames.answers(addresses, failure)

    def debug_layout(self) -> Layout:
        """Returns the debug file's program headers. Only addresses and memory sizes are true."""
        if self.frames.debug_layout is None:
            with open_elf(self.debug_file().path) as elf:
                self.frames.debug_layout = elf.layout
                with suppress(*DAMAGE):
                    if elf.lost_its_code_sections:
                        self.frames.debug_layout = restored_layout(elf)
        return self.frames.debug_layout

    @property
    def has_executable_at_hand(self) -> bool:
        """Tells whether the executable, or an index that was made from it, needs no download."""
        return bool(self.search.executables_at_hand or self.from_indexed_code(lambda index: True))

    def cheapest_calls(self) -> Calls:
        """Returns a reader of the build's call sites, using the index if that spares a download."""
        return ListedCalls(self) if self.from_indexed_code(lambda index: True) else self.calls()

    def stubs_among(self, addresses: Sequence[ElfAddress]) -> list[ElfAddress]:
        """Returns the addresses that lie in the PLT."""
        spans = self._stub_spans()
        return [at for start, size in spans for at in addresses if 0 <= at - start < size]

    def stub_targets(self, addresses: Sequence[int]) -> dict[int, str] | None:
        """Maps each known PLT stub to its target's name. Returns None without the executable."""
        with suppress(SymbolizeError, OSError):
            targets = self.from_indexed_code(lambda index: index.stub_targets(addresses))
            if targets is not None:
                return targets
            return self.search.read_executable(lambda elf: stub_targets(elf, addresses))
        return None

    def source_md5s(self) -> dict[str, set[bytes]]:
        """Maps source paths to their MD5s. It is empty if no readable debug file is local."""
        from symbolize_app.binary.dwarf.lines import source_md5s

        with suppress(SymbolizeError, OSError):
            if debug_file := self.search.debug_file_at_hand():
                if debug_file.is_indexed and (found := self._from_index(lambda i: i.source_md5s())):
                    return found
                return read_elf(debug_file.path, source_md5s)
        return {}

    def _forget_debug_file(self) -> None:
        self.debug_file = Once(self._find_debug_file)
        self._index: Index | None = None
        self.symbols = self._table(lambda index: index.symbols, read_symbols)
        self.has_all_symbols = self._table(
            lambda index: index.facts.has_all_symbols, lambda elf: elf.has_all_symbols
        )
        self._stub_spans = self._table(lambda index: index.facts.plt, stub_spans)

    def _find_debug_file(self) -> DebugFile:
        try:
            return self.search.debug_file()
        except BadIndex as error:  # one that is too large to download
            self._pass_over_index(error)
            return self.debug_file()

    def _table(self, of_index: Callable[[Index], _T], of_elf: Callable[[ElfFile], _T]) -> Once[_T]:
        def read() -> _T:
            if (table := self._from_index(of_index)) is not None:
                return table
            return read_elf(self.debug_file().path, of_elf)

        return Once(read)

    def _from_index(self, read: Callable[[Index], _T]) -> _T | None:
        """Calls `read` on the debug file's .symbolize_index. Returns None without a usable one."""
        if self.debug_file().is_indexed:
            from symbolize_app.symbolizer.engines.index import open_index

            try:
                self._index = self._index or open_index(self.debug_file().path)
                return read(self._index)
            except BadIndex as error:
                self._pass_over_index(error)
        return None

    def from_indexed_code(self, read: Callable[[Index], _T]) -> _T | None:
        """Returns `read(index)` if a local index replaces an absent executable, else None."""
        at_hand = None if self.search.executables_at_hand else self.search.debug_file_at_hand()
        if not (at_hand and at_hand.is_indexed):
            return None
        return self._from_index(lambda index: read(index) if index.facts.has_code else None)

    def _pass_over_index(self, error: BadIndex) -> None:
        engine = f"the index of {self._wanted.name}"
        problem = Problem.of(EngineProblem.PASSED_OVER, error.problem, engine=engine)
        self._shared.progress.step(problem)
        self._note([problem])
        self.search = self.search.without_index()
        self._forget_debug_file()

    def _find_calls(self) -> Calls:
        """Returns a reader of call sites: from the executable if there is one, else from DWARF."""
        try:
            return MachineCode(self)
        except Unavailable:
            return ListedCalls(self)

    def _read_executable_layouts(self) -> list[Layout]:
        layout = self.from_indexed_code(lambda index: index.facts.layout)
        return [layout] if layout else self.search.layouts()

    def _complete(self, addresses: set[ElfAddress]) -> None:
        """Resolves the addresses whose cached frames are missing, outdated or short of detail."""
        frames, detail, debug_file = self.frames, self._shared.detail, None
        if frames.lacking(addresses, detail):
            debug_file = self.debug_file()
            self._note(debug_file.shortfall)
        elif self.search.is_given or any(p.version < FRAMES_VERSION for p in frames.provenances):
            # Cached frames give way to the user's file and to newer code, but cause no download.
            debug_file = self.search.debug_file_at_hand()
        if debug_file is None:
            return
        detail, stamp = min(detail, debug_file.detail), _stamp(debug_file)
        outdated = [
            provenance
            for provenance in frames.provenances
            if provenance.version < FRAMES_VERSION or (stamp and provenance.file != stamp)
            if provenance.detail <= detail or not provenance.engine
        ]
        if asked := frames.lacking(addresses, detail, outdated):
            self.debug_file = Once(lambda: debug_file)  # so that no better one is looked for
            found = self._name_stubs(self.stubs_among(sorted(asked)))
            if rest := sorted(asked - found.keys()):
                found |= self._ask_engines(rest)
            news = frames.add(found)
            if news and self.build_id and (scope := self.debug_file().scope):
                frames.save(scope, news, self.debug_layout())

    def _name_stubs(self, addresses: Sequence[ElfAddress]) -> Frames:
        """Names PLT stubs. Without the executable they are `@plt`, and later runs try again."""
        file, targets = self.debug_file(), self.stub_targets(addresses) if addresses else {}
        version = 0 if targets is None else FRAMES_VERSION
        provenance = Provenance("", Detail.INLINES, file.source, (), version, _stamp(file))
        names = defaultdict(str, targets or {})
        return {at: (provenance, frame_cache.stub_frames(names[at])) for at in addresses}

    def _ask_engines(self, addresses: Sequence[ElfAddress]) -> Frames:
        """Resolves the addresses by the index or an engine. Retries once if the file is damaged."""
        engines = self._shared.engines
        subject = f"{plural(len(addresses), 'address', 'addresses')} of {self.name}"

        def ask_index(index: Index) -> Resolution:
            from symbolize_app.symbolizer.engines.index import look_up

            self._shared.progress.step(f"resolving {subject} with its {INDEX}")
            return Resolution(INDEX, look_up(index, addresses), Detail.INLINES, (), ())

        def ask() -> Resolution:
            indexed = self._from_index(ask_index)
            return indexed or engines.resolve(self.debug_file(), addresses, self.symbols, subject)

        try:
            answer = ask()
        except EngineError as error:
            if not self._replace_if_damaged(error.problem.causes):
                raise
            answer = ask()
        else:
            answer = ask() if self._replace_if_damaged(answer.losses) else answer
        file = self.debug_file()
        self._note((*file.shortfall, *answer.passed_over))
        provenance = Provenance(
            answer.engine, answer.detail, file.source, answer.losses, FRAMES_VERSION, _stamp(file)
        )
        return {at: (provenance, answer.frames.get(at, _NO_FUNCTION)) for at in addresses}

    def _replace_if_damaged(self, problems: Iterable[Problem]) -> bool:
        is_replaced = frame_cache.shows_damage(problems) and self.search.replace_damaged()
        if is_replaced:
            self._forget_debug_file()
        return is_replaced

    def _note(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys((*self.problems, *problems)))

    def _update_status(self, failures: list[Problem]) -> None:
        self.bytes_downloaded, provenances = self.search.bytes_downloaded, self.frames.provenances
        self._note(failures + [loss for provenance in provenances for loss in provenance.losses])
        if provenances:
            least = min(provenances, key=lambda p: (not p.engine, p.detail, p.source, p.engine))
            self.engine, self.source = least.engine or "builtin", least.source
            self.detail = least.detail if self.frames.has_names else Detail.NONE


def _stamp(debug_file: DebugFile) -> str:
    """Returns the size and mtime of a debug file that the user gave, or "" for any other file."""
    if debug_file.source == GIVEN_SOURCE:
        with suppress(OSError):
            status = debug_file.path.stat()
            return f"{status.st_size} {status.st_mtime_ns}"
    return ""
