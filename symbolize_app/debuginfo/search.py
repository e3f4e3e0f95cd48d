"""Looks for one build's files on this machine, then on the servers, and says why none would do."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.elf import BadElf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.debuginfo.check import Candidate, Contents, Symbols, accept
from symbolize_app.debuginfo.debug_file import GIVEN_SOURCE, Wanted
from symbolize_app.debuginfo.problems import (
    Declined,
    Fault,
    Missing,
    NotFound,
    SourceError,
    Unavailable,
)
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources import given as given_files
from symbolize_app.debuginfo.sources.client import Client
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.debuginfo.sources.server import DEBUGINFO, EXECUTABLE, ServerFile
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

T = TypeVar("T")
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
