"""The engines of a run, tried in order until one gives all that the debug file holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Resolved
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines.problems import (
    NOT_INSTALLED,
    EngineError,
    EngineProblem,
    of_engine,
)
from symbolize_app.symbolizer.engines.protocol import Engine, EngineResult
from symbolize_app.symbolizer.verify import verify_chains
from symbolize_app.util.files import cause
from symbolize_app.util.once import Once
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.workers import in_background

if TYPE_CHECKING:
    from symbolize_app.binary.index.reader import Index

AUTO = "auto"
INDEX = "index"  # stands for the engine where a debug file's index answered
ENGINES = ("pprof", "docker", "builtin")


@dataclass(frozen=True)
class EngineOptions:
    engine: str = AUTO
    rebuild: bool = False
    offline: bool = False
    quick: bool = False

    @property
    def may_build(self) -> bool:
        return not (self.offline or self.quick)


class Resolution(NamedTuple):
    """The best answer for one debug file."""

    engine: str
    frames: dict[int, Resolved]  # by ELF address; one that lies in no function is left out
    detail: Detail
    losses: tuple[Problem, ...]  # why it has less than the file holds
    passed_over: tuple[Problem, ...]  # each installed engine that failed or gave less


class Engines:
    """Each engine is imported on first use, as a run with a warm cache needs none."""

    def __init__(self, options: EngineOptions, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._engines = dict(zip(ENGINES, map(Once, (self._pprof, self._docker, self._builtin))))
        self._reported: set[Problem] = set()
        self._display_names: Callable[[], dict[str, str]] = dict
        if options.rebuild:  # asked for, so done even where nothing is left to resolve
            try:
                self._engines["docker"]()
            except EngineError as error:
                progress.warn(of_engine(EngineProblem.FAILED, "docker", error.problem))

    def allows(self, engine: str) -> bool:
        """Whether frames that this engine gave earlier may be taken from the cache."""
        return self._options.engine in (AUTO, engine)

    def resolve(
        self,
        debug_file: DebugFile,
        elf_addresses: Sequence[int],
        symbols: Callable[[], SymbolTable],
        subject: str,
    ) -> Resolution:
        """The frames at the sorted, distinct addresses. Raises `EngineError` if no engine answers.

        `symbols` gives the file's symbol table, and is called in a thread while the engine works.
        `subject` names the job in progress lines.
        """
        symbol_table = in_background(symbols)
        passed_over: list[Problem] = []
        engine, result = self._best_result(debug_file, elf_addresses, subject, passed_over)
        table, losses = symbol_table(), result.losses
        if table.damage:
            losses += (Problem(EngineProblem.SYMBOLS_DAMAGED, details={"cause": table.damage}),)
        frames = verify_chains(result.chains, elf_addresses, table, self._display_names)
        self._display_names = dict
        detail = max(result.detail, Detail.NAMES if table else Detail.NONE)
        return Resolution(engine, frames, detail, losses, tuple(passed_over))

    def look_up(self, index: Index, elf_addresses: Sequence[int], subject: str) -> Resolution:
        """As `resolve`, from a debug file's index. Raises `BadIndex`."""
        from symbolize_app.symbolizer.engines.index import look_up

        self._progress.step(f"resolving {subject} with its {INDEX}")
        return Resolution(INDEX, look_up(index, elf_addresses), Detail.INLINES, (), ())

    def _best_result(
        self,
        debug_file: DebugFile,
        addresses: Sequence[int],
        subject: str,
        passed_over: list[Problem],
    ) -> tuple[str, EngineResult]:
        *earlier, last = self._order(debug_file)
        results: list[tuple[str, EngineResult]] = []
        for name in earlier:
            if results and not _is_zstd(debug_file):
                break  # the image's symbolizer would give the same, after minutes of building
            try:
                results.append((name, self._ask(name, debug_file, addresses, subject)))
                causes = results[-1][1].losses
            except EngineError as error:
                causes = (error.problem,)
            if not causes:
                return results[-1]
            problem = of_engine(EngineProblem.PASSED_OVER, name, *causes)
            if problem not in self._reported:
                self._reported.add(problem)
                self._progress.step(problem)
            if causes[0].code not in NOT_INSTALLED:
                passed_over.append(problem)
        try:
            results.append((last, self._ask(last, debug_file, addresses, subject)))
        except EngineError as error:
            if not results:
                is_auto = self._options.engine == AUTO
                code = EngineProblem.FAILED if is_auto else EngineProblem.CHOSEN_FAILED
                raise EngineError(of_engine(code, last, error.problem)) from error
        # The symbol table gives names to any result. Among equals the later engine wins.
        return max(reversed(results), key=lambda each: max(each[1].detail, Detail.NAMES))

    def _ask(
        self, name: str, debug_file: DebugFile, addresses: Sequence[int], subject: str
    ) -> EngineResult:
        engine = self._engines[name]()
        self._progress.step(f"resolving {subject} with {name}")
        try:
            if name == "builtin":
                return engine.resolve(debug_file, addresses)
            return self._without_discarded_code(engine, debug_file, addresses)
        except OSError as error:
            raise EngineError.of(EngineProblem.SYSTEM_ERROR, cause=cause(error)) from error

    def _without_discarded_code(
        self, engine: Engine, debug_file: DebugFile, addresses: Sequence[int]
    ) -> EngineResult:
        """pprof's symbolizers take discarded code for real, so builtin answers where it lies."""
        find_doubtful = in_background(lambda: _under_discarded_code(debug_file, addresses))
        result = engine.resolve(debug_file, addresses)
        if result.detail is Detail.INLINES and (doubtful := find_doubtful()):
            self._progress.detail(
                f"DWARF of discarded code covers {len(doubtful):,} of them; builtin resolves those"
            )
            own = self._engines["builtin"]().resolve(debug_file, doubtful)
            result.chains.update({address: own.chains.get(address, ()) for address in doubtful})
            return result._replace(losses=result.losses + own.losses)
        return result

    def _order(self, debug_file: DebugFile) -> Sequence[str]:
        if self._options.engine != AUTO:
            return [self._options.engine]
        if self._options.quick or not _has_dwarf(debug_file):
            return ["builtin"]  # a symbol table needs no tool, and no tool reads Go's table
        from symbolize_app.symbolizer.engines.query import obstacle

        if why := obstacle(debug_file):  # asked first, so that no image is built in vain
            problem = of_engine(EngineProblem.PASSED_OVER, "pprof and docker", why)
            self._progress.detail(problem)
            return ["builtin"]
        return ENGINES

    def _pprof(self) -> Engine:
        from symbolize_app.symbolizer.engines.pprof import PprofEngine

        return PprofEngine()

    def _docker(self) -> Engine:
        from symbolize_app.symbolizer.engines.docker import DockerEngine
        from symbolize_app.symbolizer.engines.docker_image import prepare

        return DockerEngine(prepare(self._progress, self._options.may_build, self._options.rebuild))

    def _builtin(self) -> Engine:
        from symbolize_app.symbolizer.engines.builtin import BuiltinEngine

        return BuiltinEngine(self._progress, self._options.quick, self._start_display_names)

    def _start_display_names(self, linkage_names: list[str]) -> None:
        """Worker processes make them while this one puts the frames together."""
        self._display_names = in_background(lambda: demangle.display_names(linkage_names))


def _under_discarded_code(debug_file: DebugFile, addresses: Sequence[int]) -> Sequence[int]:
    from symbolize_app.binary.dwarf.discarded import under_discarded_code

    with open_elf(debug_file.path) as elf:
        return under_discarded_code(elf, addresses)


def _has_dwarf(debug_file: DebugFile) -> bool:
    with open_elf(debug_file.path) as elf:
        return elf.has_dwarf


def _is_zstd(debug_file: DebugFile) -> bool:
    with open_elf(debug_file.path) as elf:
        return is_zstd(elf)
