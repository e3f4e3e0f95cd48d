"""The Symbolizer gives the frames for a module's addresses, or the reason why there are none.

    module -> build (matching) -> ELF addresses (normalize, check) -> frames (build)

Loading debug info is nearly all the cost, so each build is resolved once for all its modules.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.frames import Detail, Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.symbolizer.build import Build, Resources
from symbolize_app.symbolizer.engines.select import EngineOptions, Engines
from symbolize_app.symbolizer.frame_cache import Answers, limited
from symbolize_app.symbolizer.matching import Matcher
from symbolize_app.symbolizer.module import Query, is_system
from symbolize_app.symbolizer.normalize import NOWHERE, Match, common_limits
from symbolize_app.symbolizer.problems import Evidence, Reason, evidence_in
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress


@dataclass(frozen=True)
class Options(EngineOptions):
    servers: tuple[str, ...] = ()
    symbols: tuple[Path, ...] = ()
    maps: tuple[tuple[str, Path], ...] = ()  # a mapping's path or base name, and its file
    cache: Path | None = None
    addresses: str | None = None


class Symbolized(NamedTuple):
    frames: list[Resolved | Problem]  # one for each address; a problem's code is a `Reason`
    binary: Build
    doubts: tuple[Problem, ...] = ()  # what makes this module's names less certain
    refused: tuple[str, ...] = ()  # if it stays bare, the IDs of the builds that it refuted


class Symbolizer(ExitStack):
    """Names addresses within a `with` block. It raises for bad options, never for one binary."""

    def __init__(self, options: Options, progress: Progress) -> None:
        super().__init__()
        self._options = options
        self._given = GivenFiles(options.symbols, options.maps)
        detail = Detail.NAMES if options.quick else Detail.INLINES
        engines, locator_for = Engines(options, progress), cache(self._open_locator)
        self._shared = Resources(detail, engines, Cache(options.cache), progress, locator_for)
        self.matcher = Matcher(self._given, self._shared, options.addresses)
        self.callback(self.matcher.builds.clear)  # they hold the symbol tables
        Settings(options.servers)  # so that a bad --server fails even where no name is missing

    def symbolize_all(self, queries: Sequence[Query]) -> list[Symbolized]:
        """Returns a result for each query. System libraries are fetched and resolved last."""
        order = sorted(range(len(queries)), key=lambda at: is_system(queries[at].module))
        matches = dict(zip(order, self.matcher.match([queries[at] for at in order])))
        by_build = grouped(matches.values(), lambda match: match.build)
        answers = {build: self._resolve_together(its) for build, its in by_build.items()}
        in_order = (matches[at] for at in range(len(queries)))
        return [self._result(match, answers[match.build]) for match in in_order]

    def resolve(self, match: Match, addresses: set[ElfAddress]) -> Answers:
        """Maps each address to its frames or to why it has none. Marks the match's files used."""
        build, module = match.build, match.query.module
        self.matcher.usage.use(module, match.files)
        if not build.is_used:
            build.name, build.system, build.is_used = module.title, is_system(module), True
        return build.resolve(addresses)

    def mismatch(self, queries: Sequence[Query]) -> Problem | None:
        """Returns None if any query's stacks confirm the user's binary, or else why none does."""
        why = None
        for match in self.matcher.by_name(queries):
            if match.is_confirmed and not match.problem:
                return None
            why = evidence_in(match.problem) or why or match.problem or Problem(Evidence.NONE)
        return why

    def source_md5s(self) -> dict[str, set[bytes]]:
        """Returns the digests that the debug files at hand record for each source path."""
        found: dict[str, set[bytes]] = {}
        for build in self.matcher.builds.values():
            if build.is_used and not build.system:
                for path, digests in build.source_md5s().items():
                    found.setdefault(path, set()).update(digests)
        return found

    def _resolve_together(self, matches: list[Match]) -> Answers:
        """Returns what to show at the ELF addresses of all the modules of one build."""
        for match in matches:
            if match.query.addresses and not (match.is_by_name or match.problem):
                match.check(self._options.addresses)
        needed = set[ElfAddress]().union(*(match.elf_addresses for match in matches))
        needed.discard(NOWHERE)
        answers = self.resolve(matches[0], needed)
        answers[NOWHERE] = Problem(Reason.OUTSIDE_CODE)
        for address, detail in common_limits(matches).items():
            if address in answers:
                answers[address] = limited(answers[address], detail)
        return answers

    def _result(self, match: Match, answers: Answers) -> Symbolized:
        """Returns one module's frames.

        If the stacks contradict a build ID from perf, which can be wrong, it retries by file name.
        """
        query = match.query
        if match.refused and query.is_from_perf and query.module.build_id:
            by_name = query._replace(module=replace(query.module, build_id=""))
            (other,) = self.symbolize_all([by_name])
            if other.doubts:
                return other
        frames = list(map(answers.__getitem__, match.elf_addresses))
        if match.problem:
            frames = [match.problem] * len(query.addresses)
        return Symbolized(frames, match.build, match.doubts(), match.refused)

    def _open_locator(self, manifest_servers: tuple[str, ...]) -> Locator:
        settings = Settings(self._options.servers, manifest_servers, self._options.offline)
        locator = Locator(settings, self._given, self._shared.cache, self._shared.progress)
        return self.enter_context(locator)
