"""The order in which sources are tried for one binary, and what to say when all of them fail."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo import faults
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.debuginfo.client import Client
from symbolize_app.debuginfo.code_notes import CodeNotes
from symbolize_app.debuginfo.debug_file import DebugFile, Unavailable, Wanted
from symbolize_app.debuginfo.gate import Candidate, Contents, Symbols, best_of
from symbolize_app.debuginfo.local import LocalFiles
from symbolize_app.debuginfo.problems import Fault
from symbolize_app.debuginfo.server_file import DEBUGINFO, EXECUTABLE, ServerFile, read_spans
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.store import Store
from symbolize_app.debuginfo.transport import Span
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

T = TypeVar("T")


def said(text: str) -> tuple[Problem, ...]:
    return (Problem(Fault.SAID, quote=text),) if text else ()


@dataclass(frozen=True)
class Search:
    """With no `clients` it looks only at this machine. Its methods raise `Unavailable`."""

    wanted: Wanted
    settings: Settings
    local: LocalFiles
    store: Store
    scopes: Sequence[str]
    progress: Progress
    supplement_users: dict[str, str]  # filled in: the first build to need each of dwz's files
    clients: Sequence[Client] = ()

    def debug_file(self, detail: Detail) -> DebugFile:
        """The best to be had; `shortfall` is set if that is less than `detail`."""
        best, shortfall = self._best(detail)
        has_dwarf, _ = best.contents.worth(detail)
        found = DebugFile(
            best.path,
            Detail.INLINES if has_dwarf else Detail.NAMES,
            best.source,
            best.scope,
            shortfall=said(shortfall),
        )
        return self._with_supplement(found, best) if has_dwarf else found

    def layout(self) -> Layout:
        if executable := self._executable_at_hand():
            with open_elf(executable.path) as elf:
                return elf.layout
        for notes in self._code_notes():
            if layout := notes.read_layout():
                return layout
        return self._from_executable(ServerFile.layout)

    def code(self, spans: Sequence[Span]) -> list[bytes]:
        if executable := self._executable_at_hand():
            with open_elf(executable.path) as elf:
                return read_spans(elf, spans)
        for notes in self._code_notes():
            known = notes.read_code()
            if all(span in known for span in spans):
                return [known[span] for span in spans]
        return self._from_executable(lambda file: file.code(spans))

    def _at_hand(self) -> list[Candidate]:
        cached = [each for scope in self.scopes for each in self.store.files(scope, self.wanted)]
        return self.local.files(self.wanted) + cached

    def _executable_at_hand(self) -> Candidate | None:
        return next((each for each in self._at_hand() if each.contents.code), None)

    def _code_notes(self) -> list[CodeNotes]:
        return [CodeNotes(self.store.cache, scope, self.wanted.build_id) for scope in self.scopes]

    def _best(self, detail: Detail) -> tuple[Candidate, str]:
        best = best_of(self._at_hand(), detail)
        if best and best.contents.suffices(detail):
            return best, ""
        failures = self._fetch(detail) if self.clients else []
        best = best_of(self._at_hand(), detail)
        if best and best.contents.suffices(detail):
            return best, ""
        has_lesser = best is not None or len(failures) < len(self.clients)
        reason = self._explain(failures, "debug file", has_lesser)
        if best is None or not any(best.contents.worth(detail)):
            raise Unavailable(reason)
        return best, reason

    def _fetch(self, detail: Detail) -> list[faults.Fault]:
        """Ask each server for the debug file, and for the executable only if none has one."""

        def at_hand() -> Contents:
            best = best_of(self._at_hand(), detail)
            return best.contents if best else Contents()

        failures: dict[Client, faults.Fault] = {}
        clients = self.clients
        for artifact in (DEBUGINFO, EXECUTABLE):
            declined, has_debug_file = [], False
            for client in clients:
                try:
                    offered = self._file(client, artifact).fetch(detail, at_hand)
                except faults.Fault as fault:
                    self._record(failures, client, artifact, fault)
                    declined += [client] if isinstance(fault, faults.Declined) else []
                    continue
                if offered.suffices(detail):
                    return []
                self.progress.detail(f"{self.wanted.name}: {client.server.label} has it stripped")
                has_debug_file |= offered.symbols is Symbols.ALL
                declined.append(client)
            clients = [] if has_debug_file else declined
        return list(failures.values())

    def _from_executable(self, read: Callable[[ServerFile], T]) -> T:
        failures: dict[Client, faults.Fault] = {}
        files = [(client, EXECUTABLE) for client in self.clients]
        files += [(c, DEBUGINFO) for c in self.clients if self._file(c, DEBUGINFO).had_code]
        for client, artifact in files:
            try:
                return read(self._file(client, artifact))
            except faults.Fault as fault:
                self._record(failures, client, artifact, fault)
        raise Unavailable(self._explain(list(failures.values()), "executable", has_lesser=False))

    def _file(self, client: Client, artifact: str) -> ServerFile:
        return ServerFile(client, self.store, self.wanted, artifact)

    def _record(
        self, failures: dict[Client, faults.Fault], client: Client, what: str, fault: faults.Fault
    ) -> None:
        """Keeps the most telling fault of each server: the first that is not a 404."""
        said = f"not found on {fault}" if isinstance(fault, faults.NotFound) else fault
        self.progress.detail(f"{self.wanted.name}: {what}: {said}")
        if client not in failures or isinstance(failures[client], faults.NotFound):
            failures[client] = fault

    def _with_supplement(self, found: DebugFile, main: Candidate) -> DebugFile:
        link = main.supplement
        if link is None or not (build_id := gnu_build_id(link.file_id)):
            return found
        self.supplement_users.setdefault(build_id, self.wanted.build_id)
        wanted = replace(self.wanted, build_id=build_id)
        is_local = main in self.local.files(self.wanted)  # a server may not choose a local path
        supplement = self.local.linked_supplement(main, link.path, wanted) if is_local else None
        try:
            supplement = supplement or replace(self, wanted=wanted)._best(Detail.INLINES)[0]
        except Unavailable as error:
            return replace(found, shortfall=said(f"its dwz file {build_id} is missing: {error}"))
        # Answers that rest on a dump's server are remembered only under that server.
        doubtful = {main.scope, supplement.scope} - {TRUSTED_SCOPE}
        scope = None if len(doubtful) > 1 else next(iter(doubtful), TRUSTED_SCOPE)
        return replace(found, supplement=supplement.path, scope=scope)

    def _explain(self, failures: list[faults.Fault], what: str, has_lesser: bool) -> str:
        missing = [str(each) for each in failures if isinstance(each, faults.NotFound)]
        reasons = [str(each) for each in failures if not isinstance(each, faults.NotFound)]
        servers = self.settings.servers(self.wanted.name)
        if missing:
            reasons.append(
                f"no {what} on {' or '.join(missing)} (404); the build may have expired, "
                "so ask for the file and pass it with --symbols"
            )
        elif self.settings.offline and any(server.scheme != "file" for server in servers):
            reasons.append(
                f"no {what} in the cache; run without --offline, or pass it with --symbols"
            )
        elif not reasons and has_lesser:
            reasons.append(f"only a stripped file was found; pass the {what} with --symbols")
        elif not reasons:
            places = ["under --symbols"] if self.local.given else []
            places += ["in the file:// folder"] if servers else []
            reasons.append(
                f"no {what} with this build ID {' or '.join(places) or 'on this machine'}; "
                "name a server with --server, or pass the file with --symbols"
            )
        return "; ".join(dict.fromkeys(reasons))
