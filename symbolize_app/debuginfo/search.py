"""Asks each source in turn for one build's files, and explains why none of them had enough."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.check import Candidate, Contents, Symbols
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.problems import (
    Declined,
    Fault,
    Missing,
    NotFound,
    SourceError,
    Unavailable,
)
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources import Source
from symbolize_app.debuginfo.sources.client import Client
from symbolize_app.debuginfo.sources.server import DEBUGINFO, EXECUTABLE, ServerFile
from symbolize_app.util.problems import Problem

T = TypeVar("T")
_Failures = dict[Client, SourceError]


class Search:
    """Looks at the local sources when it is made. Only `download` and `ask` use the network."""

    def __init__(
        self,
        wanted: Wanted,
        local: Iterable[Source],
        remote: Sequence[ServerFile],
        settings: Settings,
        has_given_files: bool,
        rejections: Sequence[str],
    ) -> None:
        """`remote` has every server's debug file, and then every server's executable.

        The local sources add to `rejections` why they could not use a file.
        """
        self.wanted, self.remote, self._rejections = wanted, remote, rejections
        self._settings, self._has_given_files = settings, has_given_files
        self.found = [file for source in local for file in source.find(Detail.NONE, Contents())]
        self._failures: _Failures = {}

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
                has_debug_file |= source.artifact == DEBUGINFO and _is_full(source.offered)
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
        if (
            self._rejections
            and not self.found
            and all(isinstance(e, NotFound) for e in self._failures.values())
        ):
            return Problem(Missing.UNUSABLE, details={"why": self._rejections[0]})
        has_answer = any(source.client not in self._failures for source in self.remote)
        return self._explain(self._failures, "debug file", bool(self.found) or has_answer)

    def _have(self, detail: Detail) -> Contents:
        best = self.best(detail)
        return best.contents if best else Contents()

    def _record(self, failures: _Failures, source: ServerFile, error: SourceError) -> None:
        """Keeps each server's first failure that is not a 404, as that one says the most."""
        details = {"name": self.wanted.name, "artifact": source.artifact}
        source.client.progress.detail(
            Problem(Fault.ABOUT, details=details, causes=(error.problem,))
        )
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
            codes.append(Missing.NOT_AMONG_GIVEN if self._has_given_files else Missing.NONE_GIVEN)
        details = {"what": what, "servers": " or ".join(lacking)}
        outcomes = [Problem(code, details=details) for code in codes]
        return Problem(Missing.SEVERAL, causes=(*faults, *outcomes))


def _is_full(contents: Contents) -> bool:
    return contents.symbols is Symbols.ALL
