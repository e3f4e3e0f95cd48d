"""Tries the engines in order, until one gives all that the debug file holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.elf import read_elf
from symbolize_app.binary.frames import Detail, Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.verify import EngineResult, verify_chains
from symbolize_app.util.files import cause
from symbolize_app.util.once import Once
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.workers import in_background

AUTO = "auto"
INDEX = "index"  # stands for the engine where a debug file's index answered
ENGINES = ("pprof", "docker", "builtin")
# An engine that is absent is no fault, so the run record leaves these out.
_ABSENT = (EngineProblem.NOT_INSTALLED, EngineProblem.ONLY_GO_PPROF, EngineProblem.ONLY_PERL_PPROF)

# An engine gives the frames at sorted, distinct addresses, or raises `EngineError`.
_Engine = Callable[[DebugFile, Sequence[ElfAddress]], EngineResult]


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
    engine: str
    frames: dict[ElfAddress, Resolved]  # an address that lies in no function is left out
    detail: Detail
    losses: tuple[Problem, ...]  # why it has less than the file holds
    passed_over: tuple[Problem, ...]  # each installed engine that failed or gave less


class Engines:
    """Starts each engine on first use, since a run with a warm cache needs none of them."""

    def __init__(self, options: EngineOptions, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._engines = {name: Once(partial(self._start, name)) for name in ENGINES}
        self._reported: set[Problem] = set()
        if options.rebuild:  # the image is rebuilt even if no address needs an engine
            try:
                self._engines["docker"]()
            except EngineError as error:
                progress.warn(Problem.of(EngineProblem.FAILED, error.problem, engine="docker"))

    def allows(self, engine: str) -> bool:
        """Tells whether frames that this engine gave earlier may be taken from the cache."""
        return self._options.engine in (AUTO, engine)

    def resolve(
        self,
        debug_file: DebugFile,
        addresses: Sequence[ElfAddress],
        symbols: Callable[[], SymbolTable],
        subject: str,
    ) -> Resolution:
        """Returns the frames at the sorted, distinct addresses. Raises `EngineError` if all fail.

        `symbols` gives the file's symbol table, and is called in a thread while the engine works.
        `subject` names the job in progress lines.
        """
        symbol_table = in_background(symbols)
        order = self._order(debug_file)
        passed_over: list[Problem] = []
        results: dict[str, EngineResult] = {}
        for name in order:
            is_last = name == order[-1]
            if results and not is_last and not read_elf(debug_file.path, is_zstd):
                continue  # the image's symbolizer would give the same, after minutes of building
            try:
                results[name] = self._ask(name, debug_file, addresses, subject)
                causes = results[name].losses
            except EngineError as error:
                causes = (error.problem,)
            except OSError as error:
                causes = (Problem.of(EngineProblem.SYSTEM_ERROR, cause=cause(error)),)
            if is_last or not causes:
                break
            problem = Problem.of(EngineProblem.PASSED_OVER, *causes, engine=name)
            if problem not in self._reported:
                self._reported.add(problem)
                self._progress.step(problem)
            if causes[0].code not in _ABSENT:
                passed_over.append(problem)
        if not results:
            is_auto = self._options.engine == AUTO
            code = EngineProblem.FAILED if is_auto else EngineProblem.CHOSEN_FAILED
            raise EngineError.of(code, *causes, engine=order[-1])
        # The symbol table gives names to any result. Among equals the later engine wins.
        best = max(reversed(results), key=lambda name: max(results[name].detail, Detail.NAMES))
        table, losses = symbol_table(), results[best].losses
        if table.damage:
            losses += (Problem.of(EngineProblem.SYMBOLS_DAMAGED, cause=table.damage),)
        frames = verify_chains(results[best].chains, addresses, table, stored_names={})
        detail = max(results[best].detail, Detail.NAMES if table else Detail.NONE)
        return Resolution(best, frames, detail, losses, tuple(passed_over))

    def _ask(
        self, name: str, debug_file: DebugFile, addresses: Sequence[ElfAddress], subject: str
    ) -> EngineResult:
        """Runs one engine, and asks the builtin one where discarded code's DWARF misleads it."""
        from symbolize_app.binary.dwarf.discarded import under_discarded_code

        engine = self._engines[name]()
        self._progress.step(f"resolving {subject} with {name}")
        if name == "builtin":
            return engine(debug_file, addresses)
        search = partial(under_discarded_code, addresses=addresses)
        find_doubtful = in_background(lambda: read_elf(debug_file.path, search))
        result = engine(debug_file, addresses)
        if result.detail is Detail.INLINES and (doubtful := find_doubtful()):
            self._progress.detail(
                f"DWARF of discarded code covers {len(doubtful):,} of them; builtin resolves those"
            )
            own = self._engines["builtin"]()(debug_file, doubtful)
            result.chains.update({address: own.chains.get(address, ()) for address in doubtful})
            return result._replace(losses=result.losses + own.losses)
        return result

    def _order(self, debug_file: DebugFile) -> Sequence[str]:
        if self._options.engine != AUTO:
            return [self._options.engine]
        if self._options.quick or not read_elf(debug_file.path, lambda elf: elf.has_dwarf):
            return ["builtin"]  # a symbol table needs no tool, and no tool reads Go's table
        from symbolize_app.symbolizer.engines.pprof import obstacle

        if why := obstacle(debug_file):  # checked here, so that no image is built in vain
            self._progress.detail(
                Problem.of(EngineProblem.PASSED_OVER, why, engine="pprof and docker")
            )
            return ["builtin"]
        return ENGINES

    def _start(self, name: str) -> _Engine:
        if name == "builtin":
            from symbolize_app.symbolizer.engines import builtin

            return partial(builtin.resolve, self._progress, self._options.quick)
        from symbolize_app.symbolizer.engines import docker, pprof

        if name == "pprof":
            return pprof.PprofEngine().resolve
        client = docker.prepare(self._progress, self._options.may_build, self._options.rebuild)
        return partial(pprof.resolve_in_container, client)
