"""The engines of a run, tried in order until one gives all that the file holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.protocol import Answer, Engine, EngineError, NotInstalled
from symbolize_app.util.files import cause
from symbolize_app.util.once import Once
from symbolize_app.util.progress import Progress

AUTO = "auto"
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


class Lineup:
    """Each engine is imported on first use, as a run with a warm cache needs none."""

    def __init__(self, options: EngineOptions, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._engines = dict(zip(ENGINES, map(Once, (self._pprof, self._docker, self._builtin))))
        self._said: set[str] = set()
        if options.rebuild:  # asked for, so done even where nothing is left to resolve
            try:
                self._engines["docker"]()
            except EngineError as error:
                progress.warn(f"docker: {error}")

    def allows(self, engine: str) -> bool:
        """Whether that engine's remembered answers count."""
        return self._options.engine in (AUTO, engine)

    def resolve(
        self, debug_file: DebugFile, elf_addresses: Sequence[int], subject: str, notes: list[str]
    ) -> tuple[str, Answer]:
        """The best answer and its engine. Adds to `notes` why any other was passed over.

        Raises `EngineError` if none answers.
        """
        *earlier, last = self._order(debug_file)
        answers = []

        def ask(name: str) -> Answer:
            engine = self._engines[name]()
            self._progress.step(f"resolving {subject} with {name}")
            try:
                answers.append((name, engine.resolve(debug_file, elf_addresses)))
            except OSError as error:
                raise EngineError(cause(error)) from error
            return answers[-1][1]

        for name in earlier:
            if answers and not _is_zstd(debug_file):
                break  # the image's symbolizer would give the same, after minutes of building
            try:
                if not (loss := ask(name).loss):
                    return answers[-1]
                raise EngineError(loss)
            except EngineError as error:
                self._say(f"passing over {name}: {error}")
                if not isinstance(error, NotInstalled):
                    notes.append(f"passed over {name}: {error}")
        try:
            ask(last)
        except EngineError as error:
            if not answers:
                advice = "" if self._options.engine == AUTO else "; --engine auto tries the others"
                raise EngineError(f"{last}: {error}{advice}") from error
        return max(reversed(answers), key=lambda each: each[1].detail)

    def _order(self, debug_file: DebugFile) -> Sequence[str]:
        if self._options.engine != AUTO:
            return [self._options.engine]
        if self._options.quick or debug_file.detail < Detail.INLINES:
            return ["builtin"]  # a symbol table needs no tool
        from symbolize_app.symbolizer.engines.query import obstacle

        if why := obstacle(debug_file):  # asked first, so that no image is built in vain
            self._progress.detail(f"passing over pprof and docker: {why}")
            return ["builtin"]
        return ENGINES

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._progress.step(message)

    def _pprof(self) -> Engine:
        from symbolize_app.symbolizer.engines.pprof import PprofEngine

        return PprofEngine()

    def _docker(self) -> Engine:
        from symbolize_app.symbolizer.engines.docker import DockerEngine
        from symbolize_app.symbolizer.engines.docker_image import prepare

        return DockerEngine(prepare(self._progress, self._options.may_build, self._options.rebuild))

    def _builtin(self) -> Engine:
        from symbolize_app.symbolizer.engines.builtin import BuiltinEngine

        return BuiltinEngine(self._progress, names_only=self._options.quick)


def _is_zstd(debug_file: DebugFile) -> bool:
    with open_elf(debug_file.path) as elf:
        return is_zstd(elf)
