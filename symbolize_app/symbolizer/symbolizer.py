"""The Symbolizer: frames for a module's addresses, or the reason why there are none.

    module -> build (matching) -> ELF addresses (normalize, check) -> frames (resolver)

Loading debug info is nearly all the cost, so each build is resolved once for all its modules.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from symbolize_app.binary.frames import Detail, Function, Resolved
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.symbolizer.addresses import NOWHERE
from symbolize_app.symbolizer.build_files import BuildFiles
from symbolize_app.symbolizer.calls import Calls
from symbolize_app.symbolizer.engines.select import INDEX, EngineOptions, Engines
from symbolize_app.symbolizer.frame_cache import FrameCache
from symbolize_app.symbolizer.matching import Match, Matcher, Trial
from symbolize_app.symbolizer.module import Module, Query, is_allocator, is_system
from symbolize_app.symbolizer.normalize import Normalized, Normalizer, common_limits
from symbolize_app.symbolizer.problems import FAILURES, Doubt, Evidence, Reason, reason_for
from symbolize_app.symbolizer.resolver import Answers, Binary, Resolver
from symbolize_app.symbolizer.unused import FileUsage
from symbolize_app.util.once import Once
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

__all__ = [
    "Binary",
    "Options",
    "PossibleBuild",
    "Query",
    "Resolved",
    "Symbolized",
    "Symbolizer",
    "is_allocator",
    "is_system",
]

_OUTSIDE_CODE = Problem(Reason.OUTSIDE_CODE)


@dataclass(frozen=True)
class Options(EngineOptions):
    servers: tuple[str, ...] = ()
    symbols: tuple[Path, ...] = ()
    maps: tuple[tuple[str, Path], ...] = ()  # a mapping's path or base name, and its file
    cache: Path | None = None
    addresses: str | None = None


class Symbolized(NamedTuple):
    frames: list[Resolved | Problem]  # one for each address; a problem's code is a `Reason`
    binary: Binary  # one object for each build
    doubts: tuple[Problem, ...] = ()  # what makes this module's names less certain

    @property
    def is_refused(self) -> bool:
        """Whether the module stays bare because its stacks show the file to be another build."""
        first = next(iter(self.frames), None)
        return isinstance(first, Problem) and first.code is Reason.ANOTHER_BUILD


@dataclass(frozen=True, eq=False)
class PossibleBuild:
    """A build that a caller with its own evidence may try. Nothing is read until it is needed."""

    module: Module  # what it is known as: a profile's mapping, or the name of a given file
    _match: Match
    _resolver: Resolver
    _usage: FileUsage

    @property
    def key(self) -> str:
        """Two objects for the same build have the same key."""
        return self._match.key

    @property
    def is_mapped(self) -> bool:
        """Whether --map says that it is this module."""
        return self._match.doubt is Doubt.MATCHED_BY_MAP

    @property
    def build_id(self) -> str:
        return self._match.build_id or ""

    def calls(self) -> Calls:
        return self._resolver.files.calls()

    def resolve(self, elf_addresses: set[int]) -> Answers:
        """Returns the frames. Call it once the evidence shows that this build is the right one."""
        self._usage.use(self.module, self._match.files)
        self._resolver.binary.name = self._resolver.binary.name or self.module.name
        return self._resolver.resolve(elf_addresses)

    def limited(self, answers: Answers, limits: dict[int, Detail]) -> Answers:
        return self._resolver.limited(answers, limits)

    def refuse(self, why: Problem) -> None:
        """Records why the build does not fit, so that its files are not reported as unrelated."""
        self._usage.reject_for_backtrace(self._match.files, self.module, why)


class _Job(NamedTuple):
    position: int  # of its query
    match: Match
    normalized: Normalized | None = None


class Symbolizer:
    """A context manager. It raises `UsageError` for bad options, and never for one binary."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._detail = Detail.NAMES if options.quick else Detail.INLINES
        self._given = GivenFiles(options.symbols, options.maps)
        self._matcher = Matcher(self._given)
        self._cache = Cache(options.cache)
        self._engines = Engines(options, progress)
        self._functions: dict[Function, Function] = {}
        # By the manifest's servers too, so that one dump cannot affect another's names.
        self._locators: dict[tuple[str, ...], Locator] = {}
        self._resolvers: dict[tuple[tuple[str, ...], str], Resolver] = {}
        self._unmatched: dict[str, Binary] = {}
        self._open = ExitStack()
        Settings(options.servers)  # so that a bad --server fails even where no name is missing

    def __enter__(self) -> Symbolizer:
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)
        self._resolvers.clear()  # they hold the symbol tables

    def symbolize(self, module: Module, addresses: Sequence[int]) -> Symbolized:
        return self.symbolize_all([Query(module, addresses)])[0]

    def symbolize_all(self, queries: Sequence[Query]) -> list[Symbolized]:
        """Returns a result for each query. Downloads overlap each other and the engines."""
        results: dict[int, Symbolized] = {}
        jobs: defaultdict[Resolver, list[_Job]] = defaultdict(list)
        without_id = []
        for position, query in sorted(enumerate(queries), key=lambda q: is_system(q[1].module)):
            try:
                match = self._matcher.by_id(query.module)
            except FAILURES as error:
                results[position] = self._bare(query, error)
                continue
            if match is None:
                without_id.append(position)
                continue
            resolver = self._resolver(query.module, match)
            if query.addresses and resolver not in jobs:
                resolver.prefetch()
            jobs[resolver].append(_Job(position, match))

        checks = self._checks([queries[position] for position in without_id])
        for position, check in zip(without_id, checks):
            module = queries[position].module
            try:
                job = _Job(position, *self._matcher.by_name(module, check))
                jobs[self._resolver(module, job.match)].append(job)
            except FAILURES as error:
                results[position] = self._bare(queries[position], error)

        for resolver in sorted(jobs, key=lambda each: each.binary.system):
            results.update(self._resolve(resolver, jobs[resolver], queries))
        # perf stores the ID of the file that replaced the one that ran, which may also be at hand.
        for position, query in enumerate(queries):
            if query.module.build_id and query.is_from_perf and results[position].is_refused:
                by_name = query._replace(module=replace(query.module, build_id=""))
                (other,) = self.symbolize_all([by_name])
                if other.doubts:
                    results[position] = other
        return [results[position] for position in range(len(queries))]

    def mismatch(self, queries: Sequence[Query]) -> Problem | None:
        """Returns why the calls of the file given for these modules confirm none of them."""
        why = None
        for query, check in zip(queries, self._checks(queries)):
            try:
                if self._matcher.by_name(query.module, check)[1].is_confirmed:
                    return None
                why = why or Problem(Evidence.NONE)
            except FAILURES as error:
                reason = reason_for(error)
                why = reason.causes[0] if reason.code is Reason.ANOTHER_BUILD else why or reason
        return why

    def possible_builds(self, module: Module) -> list[PossibleBuild]:
        """Returns the build with the module's ID, or else those that --map or its name suggests."""
        try:
            matches = self._matcher.possible(module)
        except FAILURES:
            return []
        return [self._possible(module, each) for each in matches]

    def given_builds(self, servers: tuple[str, ...] = ()) -> list[PossibleBuild]:
        """Returns every build under --symbols and --map, with those given as one file first."""
        return [
            self._possible(Module(name, "", servers=servers), match)
            for name, match in self._matcher.all_given()
        ]

    def unused_files(self) -> list[Problem]:
        """Returns why each file of --symbols and --map has served no query so far."""
        return self._matcher.usage.unused()

    def _possible(self, module: Module, match: Match) -> PossibleBuild:
        return PossibleBuild(module, match, self._resolver(module, match), self._matcher.usage)

    def source_md5s(self) -> dict[str, set[bytes]]:
        """Returns the digests that the debug files at hand record for each source path."""
        found: dict[str, set[bytes]] = {}
        for resolver in self._resolvers.values():
            if resolver.binary.name and not resolver.binary.system:
                for path, digests in resolver.files.source_md5s().items():
                    found.setdefault(path, set()).update(digests)
        return found

    def _checks(self, queries: Sequence[Query]) -> list[Trial]:
        """Returns a function for each query that tries a build on it, at most once."""

        def check_for(query: Query) -> Trial:
            query = query._replace(steps=Once(query.steps))
            once = cache(lambda match: Once(partial(self._normalize, query, match)))
            return lambda match: once(match)()

        checks = list(map(check_for, queries))
        for query, check in zip(queries, checks):
            self._matcher.note_refusals(query.module, check)
        return checks

    def _normalize(self, query: Query, match: Match) -> Normalized:
        files, stated = self._resolver(query.module, match).files, self._options.addresses
        return Normalizer(query, files, match.layout, stated, match.doubt).normalize()

    def _resolve(
        self, resolver: Resolver, jobs: list[_Job], queries: Sequence[Query]
    ) -> dict[int, Symbolized]:
        binary, results, ready = resolver.binary, {}, []
        if not binary.name:
            module = queries[jobs[0].position].module
            binary.name, binary.system = _name(module), is_system(module)
        for position, match, normalized in jobs:
            query = queries[position]
            try:
                if normalized is None:
                    normalized = (
                        self._normalize(query, match) if query.addresses else Normalized(())
                    )
                ready.append((position, match, normalized))
            except FAILURES as error:
                results[position] = Symbolized([reason_for(error)] * len(query.addresses), binary)
        needed = set().union(*(normalized.elf_addresses for _, _, normalized in ready))
        needed.discard(NOWHERE)
        answers = resolver.resolve(needed)
        answers[NOWHERE] = _OUTSIDE_CODE
        answers = resolver.limited(answers, common_limits([job[2] for job in ready]))
        for position, match, normalized in ready:
            frames = list(map(answers.__getitem__, normalized.elf_addresses))
            results[position] = Symbolized(frames, binary, match.doubts())
        binary.bytes_downloaded = resolver.files.bytes_downloaded()
        return results

    def _bare(self, query: Query, error: BaseException) -> Symbolized:
        module = query.module
        build_id = gnu_build_id(module.build_id)
        key = build_id or go_build_id(module.build_id) or module.path
        if key not in self._unmatched:
            self._unmatched[key] = Binary(_name(module), build_id, is_system(module))
        return Symbolized([reason_for(error)] * len(query.addresses), self._unmatched[key])

    def _resolver(self, module: Module, match: Match) -> Resolver:
        """Returns the build's one resolver. Its binary is named once a module proves to be it."""
        key = module.servers, match.key
        if key not in self._resolvers:
            locator, build_id = self._locator(module.servers), match.build_id
            paths = () if build_id else tuple(each.path for each in match.files)
            by_index = self._engines.allows(INDEX)
            wanted = Wanted(build_id or "", _name(module), is_system(module), paths, by_index)
            cache = FrameCache(self._cache, locator.scopes, build_id) if build_id else None
            layout = cache.debug_layout if cache else None
            files = BuildFiles(wanted, self._detail, locator, self._progress, layout)
            self._resolvers[key] = Resolver(
                Binary("", build_id, key=match.key),
                files,
                cache,
                self._engines,
                self._detail,
                self._functions,
            )
        return self._resolvers[key]

    def _locator(self, manifest_servers: tuple[str, ...]) -> Locator:
        if manifest_servers not in self._locators:
            settings = Settings(self._options.servers, manifest_servers, self._options.offline)
            locator = Locator(settings, self._given, self._cache, self._progress)
            self._locators[manifest_servers] = self._open.enter_context(locator)
        return self._locators[manifest_servers]


def _name(module: Module) -> str:
    return module.name or gnu_build_id(module.build_id) or "(no mapping)"
