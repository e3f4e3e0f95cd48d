"""Gets a build's debug file, program headers and code, from whichever source has them.

The `Locator` has one `Search` for each build. A search looks on this machine, then asks the
servers, and can say why none of them had enough.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache, upkeep
from symbolize_app.debuginfo.cache.notes import Notes
from symbolize_app.debuginfo.cache.store import Store
from symbolize_app.debuginfo.check import Candidate, Contents, Symbols, accept
from symbolize_app.debuginfo.debug_file import GIVEN_SOURCE, DebugFile, Wanted
from symbolize_app.debuginfo.jobs import Jobs
from symbolize_app.debuginfo.problems import (
    Declined,
    Fault,
    Missing,
    NotFound,
    SourceError,
    Unavailable,
)
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources import Span
from symbolize_app.debuginfo.sources import given as given_files
from symbolize_app.debuginfo.sources.client import Client, cancel_all
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.debuginfo.sources.remote_file import read_spans
from symbolize_app.debuginfo.sources.server import DEBUGINFO, EXECUTABLE, ServerFile
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

T = TypeVar("T")
_TOO_SLOW = Problem(Missing.TOO_SLOW)


class Locator:
    """The files that it returns stay in place until its `with` block ends. Use it from one thread.

    A method raises `Unavailable` if the file that it needs is nowhere to be found.
    """

    def __init__(
        self, settings: Settings, given: GivenFiles, cache: Cache, progress: Progress
    ) -> None:
        self.given = given
        self.scopes = list(dict.fromkeys([TRUSTED_SCOPE, *(s.scope for s in settings.servers())]))
        """The cache scopes that this run may trust, best first."""
        self._settings, self._cache, self._progress = settings, cache, progress
        self._store, self._jobs = Store(cache, progress), Jobs()
        self._clients = {
            server: Client(server, settings, progress)
            for server in settings.all_servers()
            if server.scheme != "file" and not settings.offline
        }
        self._searches: dict[Wanted, Search] = {}
        self._downloads: dict[tuple[Wanted, Detail], Future[None] | None] = {}
        self._supplements: dict[tuple[Wanted, Path], Search] = {}
        self._first_users: dict[str, str] = {}  # by a supplement's ID, the first build to need it

    def __enter__(self) -> Locator:
        for warning in self._settings.warnings:
            self._progress.warn(warning)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._jobs.close()
        cancel_all(self._clients.values())
        self._store.release()
        if error_type is None:  # not after Ctrl-C, as a large cache takes a while
            with suppress(OSError):
                upkeep.prune(self._cache)

    def start(self, wanted: Wanted, detail: Detail) -> None:
        """Begins the download that `debug_file` will wait for, if one is needed."""
        if (wanted, detail) not in self._downloads:
            search, job = self._search(wanted), None
            supplement = self._supplement(search, detail) if search.has_enough(detail) else search
            if supplement and supplement.remote and not supplement.has_enough(detail):
                job = self._jobs.submit(lambda: self._download(search, detail), wanted.system)
            self._downloads[wanted, detail] = job

    def debug_file(self, wanted: Wanted, detail: Detail) -> DebugFile:
        """Returns the best debug file up to `detail`, and waits for its download if need be."""
        self.start(wanted, detail)
        job = self._downloads[wanted, detail]
        if job and not self._jobs.wait(job):
            if found := self.debug_file_at_hand(wanted, detail):
                return replace(found, shortfall=(_TOO_SLOW,))
            raise Unavailable(_TOO_SLOW)
        if job:
            job.result()
        if found := self.debug_file_at_hand(wanted, detail):
            return found
        raise Unavailable(self._search(wanted).shortfall())

    def debug_file_at_hand(self, wanted: Wanted, detail: Detail) -> DebugFile | None:
        """Returns the best debug file that is already on this machine."""
        search = self._search(wanted)
        if (best := search.best(detail)) is None:
            return None
        has_dwarf, _ = best.contents.worth(detail)
        shortfall = () if search.has_enough(detail) else (search.shortfall(),)
        given_detail = Detail.INLINES if has_dwarf else Detail.NAMES
        found = DebugFile(best.path, given_detail, best.source, best.scope, shortfall=shortfall)
        if best.contents.needs_index(detail):
            return replace(found, is_indexed=True)
        supplement = self._supplement(search, detail)
        return _with_supplement(found, supplement) if supplement else found

    def replace_damaged(self, wanted: Wanted, detail: Detail) -> bool:
        """Looks for another copy of a damaged debug file or supplement, on the servers too.

        Returns whether it found one. `debug_file` then returns that copy.
        """
        search = self._search(wanted)
        suspects = filter(None, (self._supplement(search, detail), search))
        return any(self._replace_best(suspect, wanted, detail) for suspect in suspects)

    def executables_at_hand(self, wanted: Wanted) -> list[Path]:
        return [file.path for file in self._search(wanted).found if file.contents.code]

    def layouts(self, wanted: Wanted) -> list[Layout]:
        """Returns the program headers of each copy of the executable. `code` reads the first."""
        if paths := self.executables_at_hand(wanted):
            return [_read(path, lambda elf: elf.layout) for path in paths]
        noted = next(filter(None, map(Notes.layout, self._notes(wanted))), None)
        return [noted or self._ask(wanted, ServerFile.layout)]

    def code(self, wanted: Wanted, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Returns the executable's bytes at each (file offset, size), up to the file's end."""
        asked = [Span(*span) for span in spans]
        if paths := self.executables_at_hand(wanted):
            return _read(paths[0], lambda elf: read_spans(elf, asked))
        for noted in map(Notes.code, self._notes(wanted)):
            if all(span in noted for span in asked):
                return [noted[span] for span in asked]
        return self._ask(wanted, lambda source: source.code(asked))

    def whole_code(self, wanted: Wanted) -> list[memoryview]:
        """Returns the bytes of each code segment, and fetches no other part of the file."""
        if paths := self.executables_at_hand(wanted):
            return _read(paths[0], _mapped_code)
        if noted := self.noted_whole_code(wanted):
            return noted
        return self._split(wanted, self._ask(wanted, ServerFile.whole_code))

    def noted_whole_code(self, wanted: Wanted) -> list[memoryview] | None:
        """Returns what `whole_code` would, but only if an earlier run has cached it."""
        noted = next(filter(None, map(Notes.whole_code, self._notes(wanted))), None)
        return self._split(wanted, noted) if noted else None

    def read_executable(self, wanted: Wanted, read: Callable[[ElfFile], T]) -> T | None:
        """Calls `read` to get a few small sections. Returns None if that takes a whole download."""
        if paths := self.executables_at_hand(wanted):
            return _read(paths[0], read)
        return self._ask(wanted, lambda source: source.read_in_place(read))

    def bytes_downloaded(self, build_id: str) -> int:
        """Counts this run's bytes on the wire. A dwz file counts for the first build to use it."""
        users = self._first_users.copy()
        files = {build_id, *(dwz for dwz in users if users[dwz] == build_id)}
        return sum(client.received[file] for client in self._clients.values() for file in files)

    def _replace_best(self, search: Search, wanted: Wanted, detail: Detail) -> bool:
        damaged, before = search.best(detail), search.found
        if damaged is None:
            return False
        search.found = [file for file in before if file.path != damaged.path]
        self._store.distrust(damaged.path)
        self._downloads.pop((wanted, detail), None)
        with suppress(Unavailable):
            self.debug_file(wanted, detail)
        other = search.best(detail)
        if other and other.path == damaged.path:  # the same checksum: the server's own is damaged
            for source in search.remote:
                if source.client.server.label == other.source and any(source.offered):
                    source.note_as_damaged()
        elif other and not damaged.contents.improves_on(other.contents, detail):
            self._store.remove_distrusted(damaged.path)
            return True
        search.found = before
        return False

    def _split(self, wanted: Wanted, code: bytes) -> list[memoryview]:
        ends = list(accumulate((s.file_size for s in self.layouts(wanted)[0].code), initial=0))
        return [memoryview(code)[start:end] for start, end in zip(ends, ends[1:])]

    def _download(self, search: Search, detail: Detail) -> None:
        search.download(detail)
        if supplement := self._supplement(search, detail):
            supplement.download(detail)

    def _ask(self, wanted: Wanted, read: Callable[[ServerFile], T]) -> T:
        search = self._search(wanted)
        if not search.remote:
            return search.ask(read)  # with no server, it raises the reason at once
        job = self._jobs.submit(lambda: search.ask(read), wanted.system)
        if not self._jobs.wait(job):
            raise Unavailable(_TOO_SLOW)
        return job.result()

    def _notes(self, wanted: Wanted) -> list[Notes]:
        scopes = self.scopes if wanted.build_id else []
        return [Notes(self._cache, scope, wanted.build_id) for scope in scopes]

    def _search(self, wanted: Wanted) -> Search:
        if wanted not in self._searches:
            self._searches[wanted] = self._new_search(wanted)
        return self._searches[wanted]

    def _new_search(self, wanted: Wanted, *first: Place) -> Search:
        remote = [
            ServerFile(self._clients[server], self._store, wanted, artifact)
            for artifact in (DEBUGINFO, EXECUTABLE)
            for server in self._settings.servers(wanted.name)
            if wanted.build_id and server in self._clients
        ]
        search = Search(wanted, remote, self._settings, self.given)
        search.look_locally(first, self._progress)
        if wanted.build_id:
            cached = [file for scope in self.scopes for file in self._store.files(scope, wanted)]
            search.found += sorted(cached, key=lambda f: not f.contents.needs_index(Detail.NONE))
        return search

    def _supplement(self, search: Search, detail: Detail) -> Search | None:
        """Returns the search for the best file's supplementary file (dwz), if it needs one."""
        main = search.best(detail)
        if main is None or main.supplement is None or not main.contents.worth(detail)[0]:
            return None
        if main.contents.has_index:  # an index has all that the supplement would add
            return None
        key, build_id = (search.wanted, main.path), gnu_build_id(main.supplement.file_id)
        if build_id and key not in self._supplements:
            self._first_users.setdefault(build_id, search.wanted.build_id)
            wanted = replace(search.wanted, build_id=build_id, files=(), may_use_index=False)
            self._supplements[key] = self._new_search(wanted, (main.source, _linked_path(main)))
        return self._supplements.get(key)


def _linked_path(main: Candidate) -> list[Path]:
    """Returns the path in a local file's link to its supplement, which is where Debian puts it.

    A downloaded file's link is not followed, because a server must not choose a local path.
    """
    if main.is_cached or main.supplement is None:
        return []
    return [main.path.resolve().parent / main.supplement.path]


def _with_supplement(found: DebugFile, search: Search) -> DebugFile:
    supplement = search.best(Detail.INLINES)
    if supplement is None:
        details = {"build_id": search.wanted.build_id}
        problem = Problem(Missing.NO_SUPPLEMENT, details=details, causes=(search.shortfall(),))
        return replace(found, shortfall=(problem,))
    # Frames that rest on a dump's server are cached only under that server.
    untrusted = {found.scope, supplement.scope} - {TRUSTED_SCOPE}
    scope = None if len(untrusted) > 1 else next(iter(untrusted), TRUSTED_SCOPE)
    return replace(found, supplement=supplement.path, scope=scope)


def _mapped_code(elf: ElfFile) -> list[memoryview]:
    whole = memoryview(mmap.mmap(elf.stream.fileno(), 0, access=mmap.ACCESS_READ))
    return [whole[segment.file_offset :][: segment.file_size] for segment in elf.layout.code]


def _read(path: Path, read: Callable[[ElfFile], T]) -> T:
    with open_elf(path) as elf:
        return read(elf)


Place = tuple[str, Sequence[Path]]  # its label for the run record, and the paths to try
_Failures = dict[Client, SourceError]


class Search:
    """Holds the files found so far. Only `download` and `ask` use the network."""

    def __init__(
        self, wanted: Wanted, remote: Sequence[ServerFile], settings: Settings, given: GivenFiles
    ) -> None:
        """`remote` has every server's debug file, and then every server's executable."""
        self.wanted, self.remote, self._settings, self._given = wanted, remote, settings, given
        self.found: list[Candidate] = []
        self._rejections: list[str] = []  # why each local file could not be used
        self._failures: _Failures = {}

    def look_locally(self, first: Iterable[Place], progress: Progress) -> None:
        """Adds the files on this machine. They are read where they lie, and never changed."""
        for label, paths in (*first, *_local_places(self.wanted, self._given, self._settings)):
            for path in paths:
                try:
                    if path.is_file() and path.stat().st_size:  # elfutils marks a miss as empty
                        self.found.append(accept(path, self.wanted, label, TRUSTED_SCOPE))
                except (OSError, ValueError, BadElf) as error:
                    progress.detail(f"{self.wanted.name}: rejected {path}: {cause(error)}")
                    self._rejections.append(cause(error))

    def best(self, detail: Detail) -> Candidate | None:
        """Returns the file that comes closest to `detail`; of equal files, the first one found."""
        best = max(self.found, key=lambda file: file.contents.worth(detail), default=None)
        return best if best and any(best.contents.worth(detail)) else None

    def has_enough(self, detail: Detail) -> bool:
        return self._have(detail).suffices(detail)

    def download(self, detail: Detail) -> None:
        """Asks each server for the debug file, and for the executable only if none has one."""
        failures: _Failures = {}
        has_debug_file = False
        for source in self.remote:
            if self.has_enough(detail) or (source.artifact == EXECUTABLE and has_debug_file):
                break
            if source.client in failures and not isinstance(failures[source.client], Declined):
                continue
            try:
                self.found = self.found + source.find(detail, self._have(detail))
            except SourceError as error:
                self._record(failures, source, error)
                continue
            if not self.has_enough(detail):
                label = source.client.server.label
                source.client.progress.detail(f"{self.wanted.name}: {label} has nothing better")
                is_full = source.offered.symbols is Symbols.ALL
                has_debug_file |= source.artifact == DEBUGINFO and is_full
        self._failures = failures

    def ask(self, read: Callable[[ServerFile], T]) -> T:
        """Calls `read` on the first server that has the executable. Raises `Unavailable`."""
        failures: _Failures = {}
        executables = [source for source in self.remote if source.artifact == EXECUTABLE]
        unstripped = [s for s in self.remote if s.artifact == DEBUGINFO and s.offered.code]
        for source in executables + unstripped:
            try:
                return read(source)
            except SourceError as error:
                self._record(failures, source, error)
        raise Unavailable(self._explain(failures, "executable", has_lesser=False))

    def shortfall(self) -> Problem:
        """Explains why no debug file was found, or none with more detail."""
        is_on_no_server = all(isinstance(error, NotFound) for error in self._failures.values())
        if self._rejections and not self.found and is_on_no_server:
            return Problem(Missing.UNUSABLE, details={"why": self._rejections[0]})
        has_answer = any(source.client not in self._failures for source in self.remote)
        return self._explain(self._failures, "debug file", bool(self.found) or has_answer)

    def _have(self, detail: Detail) -> Contents:
        best = self.best(detail)
        return best.contents if best else Contents()

    def _record(self, failures: _Failures, source: ServerFile, error: SourceError) -> None:
        """Keeps each server's first failure that is not a 404, as that one says the most."""
        source.client.tell_failure(self.wanted.name, source.artifact, error)
        if isinstance(failures.setdefault(source.client, error), NotFound):
            failures[source.client] = error

    def _explain(self, failures: _Failures, what: str, has_lesser: bool) -> Problem:
        lacking = [c.server.label for c, error in failures.items() if isinstance(error, NotFound)]
        faults = [error.problem for error in failures.values() if not isinstance(error, NotFound)]
        servers = self._settings.servers(self.wanted.name) if self.wanted.build_id else []
        codes = []
        if lacking:
            codes.append(Missing.NOT_ON_SERVERS)
        elif self._settings.offline and any(server.scheme != "file" for server in servers):
            codes.append(Missing.OFFLINE)
        elif not faults and has_lesser:
            codes.append(Missing.STRIPPED)
        elif not faults and self.wanted.build_id:
            codes.append(Missing.NOT_IN_FOLDER if servers else Missing.NO_SERVER)
        if codes or not faults or any(fault.code is Fault.TOO_LARGE_TO_SEND for fault in faults):
            codes.append(Missing.NOT_AMONG_GIVEN if self._given else Missing.NONE_GIVEN)
        details = {"what": what, "servers": " or ".join(lacking)}
        outcomes = [Problem(code, details=details) for code in codes]
        return Problem(Missing.SEVERAL, causes=(*faults, *outcomes))


def _local_places(wanted: Wanted, given: GivenFiles, settings: Settings) -> Iterator[Place]:
    """Yields the places on this machine where a build's files may lie, in the order to try them."""
    build_id = wanted.build_id
    if not build_id:
        yield GIVEN_SOURCE, wanted.files
        return
    files = given.with_id(build_id)
    if not any(file.detail >= Detail.INLINES for file in files):
        files = [*files, *(linked for file in files for linked in given.linked(file))]
    readable = dict.fromkeys(file.path for file in files)
    yield GIVEN_SOURCE, [*readable, *given.unreadable_with_id(build_id)]
    in_tree = given_files.SYSTEM_DEBUG_FOLDER / ".build-id" / build_id[:2] / build_id[2:]
    yield "system debug folder", [in_tree.with_suffix(".debug"), in_tree]
    for folder in _elfutils_caches():
        yield "elfutils cache", _artifacts(folder / build_id)
    for server in settings.servers():
        if server.scheme == "file":
            folder = Path(unquote(urlsplit(server.url).path))
            yield "file://", _artifacts(folder / "buildid" / build_id)


def _artifacts(folder: Path) -> list[Path]:
    return [folder / "debuginfo", folder / "executable"]


def _elfutils_caches() -> list[Path]:
    if named := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return [Path(named).absolute()]
    try:
        home = Path.home()
    except (RuntimeError, KeyError):
        return []
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    return [caches / "debuginfod_client", home / ".debuginfod_client_cache"]
