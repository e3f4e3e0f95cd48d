"""The way in: debug files, program headers and code by build ID, from wherever they are."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo import upkeep
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache
from symbolize_app.debuginfo.client import Client
from symbolize_app.debuginfo.debug_file import DebugFile, Unavailable, Wanted
from symbolize_app.debuginfo.given import GivenFiles, read_given
from symbolize_app.debuginfo.jobs import Jobs
from symbolize_app.debuginfo.local import LocalFiles
from symbolize_app.debuginfo.search import Search, said
from symbolize_app.debuginfo.settings import Server, Settings
from symbolize_app.debuginfo.store import Store
from symbolize_app.debuginfo.transport import Span
from symbolize_app.util.progress import Progress

__all__ = ["Locator", "Wanted"]

_TOO_SLOW = "its download was too slow to wait for; run again, or pass the file with --symbols"

T = TypeVar("T")


class Locator:
    """Thread-safe. The files that it gives stay in place until its `with` block ends."""

    def __init__(
        self, settings: Settings, given: GivenFiles, cache: Cache, progress: Progress
    ) -> None:
        self._settings, self._cache, self._progress = settings, cache, progress
        self.given = given
        self._local = LocalFiles(settings, given, progress)
        self._store = Store(cache, progress)
        self._jobs = Jobs()
        self._clients: dict[Server, Client] = {}
        self._started: dict[tuple[Wanted, Detail], Future[DebugFile]] = {}
        self._supplement_users: dict[str, str] = {}
        self._lock = threading.RLock()

    def __enter__(self) -> Locator:
        for warning in self._settings.warnings:
            self._progress.warn(warning)
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs.close()
        for client in list(self._clients.values()):
            client.cancel()
        self._store.release()
        with suppress(OSError):
            upkeep.prune(self._cache)

    @property
    def scopes(self) -> list[str]:
        """The cache scopes that this run may trust, best first."""
        servers = self._settings.servers()
        return list(dict.fromkeys([TRUSTED_SCOPE, *(server.scope for server in servers)]))

    def debug_file_at_hand(self, wanted: Wanted, detail: Detail) -> DebugFile | None:
        with suppress(Unavailable):
            return self._search(wanted).debug_file(detail)
        return None

    def executable_at_hand(self, wanted: Wanted) -> Path | None:
        return next(iter(self._executables(wanted)), None)

    def _executables(self, wanted: Wanted) -> list[Path]:
        if wanted.files:
            return [each for each in wanted.files if read_given(each).has_code]
        return [each.path for each in self._search(wanted)._at_hand() if each.contents.code]

    def layouts(self, wanted: Wanted) -> list[Layout]:
        layouts = []
        for path in self._executables(wanted):
            with open_elf(path) as elf:
                layouts.append(elf.layout)
        if wanted.files and not layouts:
            raise Unavailable("--symbols names only its debug file")
        return layouts or [self.layout(wanted)]

    def start(self, wanted: Wanted, detail: Detail) -> None:
        """Begin what `debug_file` will wait for."""
        self._start(wanted, detail)

    def debug_file(self, wanted: Wanted, detail: Detail) -> DebugFile:
        """The best file to be had, up to `detail`. Raises `Unavailable`."""
        if wanted.files:
            best = max(
                map(read_given, wanted.files), key=lambda f: (f.detail, f.path.stat().st_size)
            )
            return DebugFile(best.path, best.detail, "--symbols")
        future = self._start(wanted, detail)
        if self._jobs.wait(future):
            return future.result()
        with suppress(Unavailable):
            return replace(self._search(wanted).debug_file(detail), shortfall=said(_TOO_SLOW))
        raise Unavailable(_TOO_SLOW)

    def layout(self, wanted: Wanted) -> Layout:
        """The executable's program headers, whose file offsets are true. Raises `Unavailable`."""
        return self._get(wanted, Search.layout)

    def code(self, wanted: Wanted, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """The executable's bytes at each (file offset, size), cut short at the end of the file.

        Raises `Unavailable`.
        """
        if wanted.files:
            with open_elf(self._executables(wanted)[0]) as elf:
                return [elf.read(*span) for span in spans]
        return self._get(wanted, lambda search: search.code([Span(*each) for each in spans]))

    def bytes_downloaded(self, build_id: str) -> int:
        """In this run, as they came over the network. A dwz file counts for its first user."""
        users = self._supplement_users.copy()
        files = {build_id, *(each for each in users if users[each] == build_id)}
        return sum(each.received[file] for each in list(self._clients.values()) for file in files)

    def _start(self, wanted: Wanted, detail: Detail) -> Future[DebugFile]:
        with self._lock:
            if (wanted, detail) not in self._started:
                self._started[wanted, detail] = self._submit(
                    wanted, lambda search: search.debug_file(detail), lambda got: not got.shortfall
                )
            return self._started[wanted, detail]

    def _get(self, wanted: Wanted, ask: Callable[[Search], T]) -> T:
        future = self._submit(wanted, ask, lambda _: True)
        if not self._jobs.wait(future):
            raise Unavailable(_TOO_SLOW)
        return future.result()

    def _submit(
        self, wanted: Wanted, ask: Callable[[Search], T], is_final: Callable[[T], bool]
    ) -> Future[T]:
        """What is on this machine is answered at once, so that it waits behind no download."""
        search, clients = self._search(wanted), self._clients_for(wanted)
        future: Future[T] = Future()
        try:
            future.set_result(ask(search))
            if is_final(future.result()):
                return future
        except Unavailable as error:
            future.set_exception(error)
        if not clients:
            return future
        return self._jobs.submit(lambda: ask(replace(search, clients=clients)), wanted.system)

    def _search(self, wanted: Wanted) -> Search:
        return Search(
            wanted,
            self._settings,
            self._local,
            self._store,
            self.scopes,
            self._progress,
            self._supplement_users,
        )

    def _clients_for(self, wanted: Wanted) -> list[Client]:
        servers = [] if self._settings.offline else self._settings.servers(wanted.name)
        with self._lock:
            return [
                self._clients.setdefault(server, Client(server, self._settings, self._progress))
                for server in servers
                if server.scheme != "file"
            ]
