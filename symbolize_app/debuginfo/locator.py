"""Gets a build's debug file, program headers and code, from whichever source has them.

The `Locator` holds what a run's builds share, and each build has its own `Search`. A search
looks on this machine, then asks the servers, and can say why none of them had enough.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.elf import BadElf, ElfFile, read_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache, Notes, Store
from symbolize_app.debuginfo.debug_file import (
    GIVEN_SOURCE,
    Candidate,
    Contents,
    DebugFile,
    Symbols,
    Wanted,
    accept,
)
from symbolize_app.debuginfo.jobs import Jobs
from symbolize_app.debuginfo.problems import Declined, Fault, Missing, NotFound, Unavailable
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources import Span, given
from symbolize_app.debuginfo.sources.client import Client, read_spans
from symbolize_app.debuginfo.sources.server import DEBUGINFO, EXECUTABLE, Failures, ServerFile
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

T = TypeVar("T")
_TOO_SLOW = Problem(Missing.TOO_SLOW)


class Locator:
    """Holds what every `Search` shares. Files that are found last until its `with` block ends."""

    def __init__(
        self, settings: Settings, given: given.GivenFiles, cache: Cache, progress: Progress
    ) -> None:
        self.settings, self.given, self.progress = settings, given, progress
        self.scopes = list(dict.fromkeys([TRUSTED_SCOPE, *(s.scope for s in settings.servers())]))
        """The cache scopes that this run may trust, best first."""
        self.store, self.jobs = Store(cache, progress), Jobs()
        self.clients = {
            server: Client(server, settings, progress)
            for server in settings.all_servers()
            if server.scheme != "file" and not settings.offline
        }
        self.first_users: dict[str, str] = {}  # by a supplement's ID, the first build to need it

    def __enter__(self) -> Locator:
        for warning in self.settings.warnings:
            self.progress.warn(warning)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for client in self.clients.values():
            client.cancel()
        self.jobs.close()
        self.store.release()
        if error_type is None:  # not after Ctrl-C, as a large cache takes a while
            with suppress(OSError):
                self.store.cache.prune()


class Search:
    """Finds one build's debug file and executable, on first use. Use it from one thread.

    A method raises `Unavailable` if the file that it needs cannot be obtained.
    """

    def __init__(self, locator: Locator, wanted: Wanted, detail: Detail) -> None:
        self.wanted, self.detail = wanted, detail
        self._locator = locator
        self._servers = locator.settings.servers(wanted.name) if wanted.build_id else []
        self._scopes = locator.scopes if wanted.build_id else []
        self._notes = [Notes(locator.store.cache, scope, wanted.build_id) for scope in self._scopes]
        self._remote = [
            ServerFile(locator.clients[server], locator.store, wanted, artifact)
            for artifact in (DEBUGINFO, EXECUTABLE)
            for server in self._servers
            if server in locator.clients
        ]
        self._job: Future[None] | None = None
        self._supplements: dict[Path, Search] = {}  # by the file that links to it
        self._rejections: list[str] = []  # why each local file could not be used
        self._failures: Failures = {}  # of the last download

    @property
    def is_given(self) -> bool:
        return bool(self._locator.given.with_id(self.wanted.build_id))

    @property
    def executables_at_hand(self) -> list[Path]:
        return [file.path for file in self._found if file.contents.code]

    @property
    def bytes_downloaded(self) -> int:
        """Counts the bytes fetched in this run. A shared dwz file counts for its first user."""
        build_id, users = self.wanted.build_id, self._locator.first_users.copy()
        files = {build_id, *(dwz for dwz in users if users[dwz] == build_id)}
        clients = self._locator.clients.values()
        return sum(client.received[file] for client in clients for file in files)

    def without_index(self) -> Search:
        return Search(self._locator, replace(self.wanted, may_use_index=False), self.detail)

    def start(self) -> None:
        """Begins the download that `debug_file` will wait for, if one is needed."""
        if self._job is None:
            lacking = self._supplement() if self._has_enough else self
            if lacking and lacking._remote and not lacking._has_enough:
                self._job = self._locator.jobs.submit(self._download_both, self.wanted.system)

    def debug_file(self) -> DebugFile:
        """Returns the best debug file, after waiting for any download, or raises `Unavailable`."""
        self.start()
        is_late = self._job and not self._locator.jobs.wait(self._job)
        if found := self.debug_file_at_hand():
            return replace(found, shortfall=(_TOO_SLOW,)) if is_late else found
        raise Unavailable(_TOO_SLOW if is_late else self._shortfall())

    def debug_file_at_hand(self) -> DebugFile | None:
        """Returns the best debug file that is already on this machine, or None if none helps."""
        if (best := self._best) is None:
            return None
        has_lines, _ = best.contents.worth(self.detail)
        found = DebugFile(
            best.path,
            Detail.INLINES if has_lines else Detail.NAMES,
            best.source,
            best.scope,
            shortfall=() if self._has_enough else (self._shortfall(),),
            is_indexed=best.contents.needs_index(self.detail),
        )
        if (search := self._supplement()) is None:
            return found
        if (supplement := search._best) is None:
            problem = Problem.of(
                Missing.NO_SUPPLEMENT, search._shortfall(), build_id=search.wanted.build_id
            )
            return replace(found, shortfall=(problem,))
        # Frames that rest on a dump's server are cached only under that server.
        untrusted = {best.scope, supplement.scope} - {TRUSTED_SCOPE}
        scope = None if len(untrusted) > 1 else next(iter(untrusted), TRUSTED_SCOPE)
        return replace(found, supplement=supplement.path, scope=scope)

    def replace_damaged(self) -> bool:
        """Looks for another copy of a damaged debug file or supplement, on the servers too.

        Returns whether it found one. `debug_file` then returns that copy.
        """
        return any(map(self._replace_best_of, filter(None, (self._supplement(), self))))

    def layouts(self) -> list[Layout]:
        """Returns the program headers of each local copy of the executable, or a server's."""
        if paths := self.executables_at_hand:
            return [read_elf(path, lambda elf: elf.layout) for path in paths]
        noted = next(filter(None, map(Notes.layout, self._notes)), None)
        return [noted or self._ask(ServerFile.layout)]

    def code(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Returns the executable's bytes at each (file offset, size), up to the file's end."""
        asked = [Span(*span) for span in spans]
        if paths := self.executables_at_hand:
            return read_elf(paths[0], lambda elf: read_spans(elf, asked))
        for noted in map(Notes.code, self._notes):
            if all(span in noted for span in asked):
                return [noted[span] for span in asked]
        return self._ask(lambda source: source.code(asked))

    def whole_code(self) -> list[memoryview]:
        """Returns the bytes of each code segment, and fetches no other part of the file."""
        if paths := self.executables_at_hand:
            return read_elf(paths[0], _mapped_code)
        return self.noted_whole_code() or self._as_segments(self._ask(ServerFile.whole_code))

    def noted_whole_code(self) -> list[memoryview] | None:
        """Returns what `whole_code` would, but only if an earlier run has cached it."""
        noted = next(filter(None, map(Notes.whole_code, self._notes)), None)
        return self._as_segments(noted) if noted else None

    def read_executable(self, read: Callable[[ElfFile], T]) -> T | None:
        """Calls `read` on the executable, or returns None if that would need a whole download."""
        if paths := self.executables_at_hand:
            return read_elf(paths[0], read)
        return self._ask(lambda source: source.read_in_place(read))

    @cached_property
    def _found(self) -> list[Candidate]:
        """Lists the build's usable files: local ones, then cached ones, then any downloads."""
        found, wanted, locator = [], self.wanted, self._locator
        for label, path in _local_places(wanted, locator):
            try:
                if path.is_file() and path.stat().st_size:  # elfutils marks a miss as empty
                    found.append(accept(path, wanted, label, TRUSTED_SCOPE))
            except (OSError, ValueError, BadElf) as error:
                locator.progress.detail(f"{wanted.name}: rejected {path}: {cause(error)}")
                self._rejections.append(cause(error))
        cached = [file for scope in self._scopes for file in locator.store.files(scope, wanted)]
        return found + sorted(cached, key=lambda file: not file.contents.needs_index(Detail.NONE))

    @property
    def _best(self) -> Candidate | None:
        """Returns the first file with the most of the wanted debug info, or None if none helps."""
        best = max(self._found, key=lambda file: file.contents.worth(self.detail), default=None)
        return best if best and any(best.contents.worth(self.detail)) else None

    @property
    def _has_enough(self) -> bool:
        return any(file.contents.suffices(self.detail) for file in self._found)

    def _supplement(self) -> Search | None:
        """Returns the search for the best file's supplementary file (dwz), if it needs one."""
        main = self._best
        if main is None or main.supplement is None or not main.contents.worth(self.detail)[0]:
            return None
        build_id = gnu_build_id(main.supplement.file_id)
        if main.contents.has_index or not build_id:  # an index has all that a supplement would add
            return None
        if main.path not in self._supplements:
            self._locator.first_users.setdefault(build_id, self.wanted.build_id)
            # A downloaded file's link is not followed: a server must not choose a local path.
            linked = main.path.resolve().parent / main.supplement.path
            is_download = main.path.is_relative_to(self._locator.store.cache.root)
            files = () if is_download else (linked,)
            wanted = replace(self.wanted, build_id=build_id, files=files, may_use_index=False)
            self._supplements[main.path] = Search(self._locator, wanted, self.detail)
        return self._supplements[main.path]

    def _replace_best_of(self, suspect: Search) -> bool:
        damaged, before = suspect._best, suspect._found
        if damaged is None:
            return False
        suspect._found = [file for file in before if file.path != damaged.path]
        self._locator.store.distrust(damaged.path)
        self._job = None
        with suppress(Unavailable):
            self.debug_file()
        other = suspect._best
        if other and other.path == damaged.path:  # the same checksum: the server's own is damaged
            for source in suspect._remote:
                if source.client.server.label == other.source and any(source.offered):
                    source.note_as_damaged()
        elif other and not damaged.contents.improves_on(other.contents, self.detail):
            self._locator.store.remove_distrusted(damaged.path)
            return True
        suspect._found = before
        return False

    def _as_segments(self, code: bytes) -> list[memoryview]:
        ends = list(accumulate((s.file_size for s in self.layouts()[0].code), initial=0))
        return [memoryview(code)[start:end] for start, end in zip(ends, ends[1:])]

    def _download_both(self) -> None:
        self._download()
        if supplement := self._supplement():
            supplement._download()

    def _download(self) -> None:
        """Asks each server for the debug file, and for the executable only if none has one."""
        failures: Failures = {}
        has_debug_file = False
        for source in self._remote:
            if self._has_enough or (source.artifact == EXECUTABLE and has_debug_file):
                break
            if source.client in failures and not isinstance(failures[source.client], Declined):
                continue
            with source.recording_failure(failures):
                have = self._best.contents if self._best else Contents()
                self._found = self._found + source.find(self.detail, have)
                if not self._has_enough:
                    label = source.client.server.label
                    self._locator.progress.detail(f"{self.wanted.name}: {label} has nothing better")
                    is_full = source.offered.symbols is Symbols.ALL
                    has_debug_file |= source.artifact == DEBUGINFO and is_full
        self._failures = failures

    def _ask(self, read: Callable[[ServerFile], T]) -> T:
        """Calls `read` on the first server that has the executable, or raises `Unavailable`."""

        def ask_in_turn() -> T:
            failures: Failures = {}
            executables = [source for source in self._remote if source.artifact == EXECUTABLE]
            unstripped = [s for s in self._remote if s.artifact == DEBUGINFO and s.offered.code]
            for source in executables + unstripped:
                with source.recording_failure(failures):
                    return read(source)
            raise Unavailable(self._explain(failures, "executable", has_lesser=False))

        if not self._remote:
            return ask_in_turn()  # which raises the reason at once
        job = self._locator.jobs.submit(ask_in_turn, self.wanted.system)
        if not self._locator.jobs.wait(job):
            raise Unavailable(_TOO_SLOW)
        return job.result()

    def _shortfall(self) -> Problem:
        """Explains why no debug file was found, or none with more detail."""
        is_on_no_server = all(isinstance(error, NotFound) for error in self._failures.values())
        if not self._found and self._rejections and is_on_no_server:
            return Problem.of(Missing.UNUSABLE, why=self._rejections[0])
        has_answer = any(source.client not in self._failures for source in self._remote)
        return self._explain(self._failures, "debug file", bool(self._found) or has_answer)

    def _explain(self, failures: Failures, what: str, has_lesser: bool) -> Problem:
        lacking = [c.server.label for c, error in failures.items() if isinstance(error, NotFound)]
        faults = [error.problem for error in failures.values() if not isinstance(error, NotFound)]
        codes = []
        if lacking:
            codes.append(Missing.NOT_ON_SERVERS)
        elif self._locator.settings.offline and any(s.scheme != "file" for s in self._servers):
            codes.append(Missing.OFFLINE)
        elif not faults and has_lesser:
            codes.append(Missing.STRIPPED)
        elif not faults and self.wanted.build_id:
            codes.append(Missing.NOT_IN_FOLDER if self._servers else Missing.NO_SERVER)
        if codes or not faults or any(fault.code is Fault.TOO_LARGE_TO_SEND for fault in faults):
            codes.append(Missing.NOT_AMONG_GIVEN if self._locator.given else Missing.NONE_GIVEN)
        outcomes = [Problem.of(code, what=what, servers=" or ".join(lacking)) for code in codes]
        return Problem.of(Missing.SEVERAL, *faults, *outcomes)


def _local_places(wanted: Wanted, locator: Locator) -> Iterator[tuple[str, Path]]:
    """Yields the paths on this machine to try, in order, each with its label for the run record."""
    build_id = wanted.build_id
    for path in (*wanted.files, *(locator.given.paths_for(build_id) if build_id else ())):
        yield GIVEN_SOURCE, path
    if not build_id:
        return
    for suffix in (".debug", ""):
        in_tree = f".build-id/{build_id[:2]}/{build_id[2:]}{suffix}"
        yield "system debug folder", given.SYSTEM_DEBUG_FOLDER / in_tree
    folders = [("elfutils cache", folder) for folder in _elfutils_caches()]
    for server in locator.settings.servers():
        if server.scheme == "file":
            folders.append(("file://", Path(unquote(urlsplit(server.url).path), "buildid")))
    for label, folder in folders:
        for artifact in (DEBUGINFO, EXECUTABLE):
            yield label, folder / build_id / artifact


def _elfutils_caches() -> list[Path]:
    if named := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return [Path(named).absolute()]
    try:
        home = Path.home()
    except (RuntimeError, KeyError):
        return []
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    return [caches / "debuginfod_client", home / ".debuginfod_client_cache"]


def _mapped_code(elf: ElfFile) -> list[memoryview]:
    whole = memoryview(mmap.mmap(elf.stream.fileno(), 0, access=mmap.ACCESS_READ))
    return [whole[segment.file_offset :][: segment.file_size] for segment in elf.layout.code]
