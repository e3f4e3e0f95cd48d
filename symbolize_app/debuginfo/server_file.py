"""One artifact of one build on one server, and the cheapest way to get what is needed of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from symbolize_app.binary.elf import BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo import faults, gate, partial
from symbolize_app.debuginfo.assemble import plan_slim_copy
from symbolize_app.debuginfo.client import Client
from symbolize_app.debuginfo.code_notes import CodeNotes
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.download import Download, NoRoom
from symbolize_app.debuginfo.gate import Contents
from symbolize_app.debuginfo.offers import OfferNote
from symbolize_app.debuginfo.remote_file import HEAD, RemoteFile, can_be_read_in_parts, read_head
from symbolize_app.debuginfo.store import Store
from symbolize_app.debuginfo.transport import Reply, Span, Version
from symbolize_app.util.files import cause, is_disk_full
from symbolize_app.util.units import format_size

DEBUGINFO, EXECUTABLE = "debuginfo", "executable"

T = TypeVar("T")


class ServerFile:
    """Its public methods raise `Fault`."""

    def __init__(self, client: Client, store: Store, wanted: Wanted, artifact: str) -> None:
        self._client, self._store, self._wanted, self._artifact = client, store, wanted, artifact
        self._label, self._scope = client.server.label, client.server.scope
        self._offer = OfferNote(store.cache, client.server, wanted.build_id, artifact)
        self._notes = CodeNotes(store.cache, self._scope, wanted.build_id)

    @property
    def had_code(self) -> bool:
        """Whether it was a whole binary when last seen, as a debug file may be."""
        offer = self._offer.read()
        return bool(offer and offer.contents and offer.contents.code)

    def fetch(self, detail: Detail, at_hand: Callable[[], Contents]) -> Contents:
        """Cache the file if it improves on what is `at_hand`. Returns what the server's holds."""
        with self._explained():
            known = self._known(detail, at_hand())
            if known is not None:
                return known
            with self._downloading(detail.label) as path:
                have = at_hand()  # another run may have fetched it meanwhile
                known = have if have.suffices(detail) else self._known(detail, have)
                return known or self._persist(lambda span: self._fetch(span, path, detail, have))

    def layout(self) -> Layout:
        """The executable's program headers, from its first bytes if they prove its build."""
        with self._explained():
            self._check_not_missing()
            _, _, start = self._client.retrying(self._peek)
            if start and _has_true_offsets(start):
                layout = start.layout
            else:
                with self._executable() as elf:
                    layout = elf.layout
            self._notes.write_layout(layout)
            return layout

    def code(self, spans: Sequence[Span]) -> list[bytes]:
        with self._explained(), self._executable() as elf:
            found = read_spans(elf, spans)
            self._notes.write_code(dict(zip(spans, found)))
            return found

    def _known(self, detail: Detail, have: Contents) -> Contents | None:
        """What the server offered just now, if that is not worth asking for."""
        self._check_not_missing()
        offer = self._offer.read()
        if offer and offer.fresh and offer.contents:
            return None if offer.contents.improves_on(have, detail) else offer.contents
        return None

    def _check_not_missing(self) -> None:
        offer = self._offer.read()
        if offer and offer.fresh and offer.contents is None:
            raise faults.NotFound(self._label)

    def _persist(self, attempt: Callable[[Span | None], T]) -> T:
        """Mirrors behind one name may disagree on the validator; one whole reply cannot."""
        for _ in range(2):
            with suppress(faults.Changed):
                return self._client.retrying(lambda: attempt(HEAD))
        return self._client.retrying(lambda: attempt(None))

    def _fetch(self, span: Span | None, path: Path, detail: Detail, have: Contents) -> Contents:
        with self._open(span) as reply:
            head = read_head(reply)
            start = gate.check_start(head, self._wanted.build_id)
            if start and _has_true_offsets(start):
                self._notes.write_layout(start.layout)
            in_parts = can_be_read_in_parts(reply)
            if not in_parts:
                if known := self._unchanged(reply.version, detail, have):
                    return known
                ask_again = span and (reply.is_part or reply.compressible)
                if detail is Detail.INLINES and not ask_again:
                    return self._save_whole(reply, head, path)
        if in_parts:
            return self._fetch_parts(self._remote(reply.version, head), path, detail, have)
        if detail is Detail.NAMES:
            if start and Download(self._client, self._wanted, path).symbol_table(start):
                return self._keep(path)
            size = format_size(reply.version.size) if reply.version.size else "size unknown"
            self._client.progress.warn(
                f"{self._label} offers neither ranges nor sections, so --quick needs "
                f"the whole file of {self._wanted.name} ({size})"
            )
        return self._client.retrying(lambda: self._fetch_whole(path))

    def _unchanged(self, version: Version, detail: Detail, have: Contents) -> Contents | None:
        """What an earlier download of this same file held, if that is not worth another."""
        offer = self._offer.read()
        if offer is None or offer.contents is None or offer.contents.improves_on(have, detail):
            return None
        if offer.version != version or not any(version):
            return None
        self._offer.write(offer.contents, version)
        return offer.contents

    def _fetch_parts(
        self, remote: RemoteFile, path: Path, detail: Detail, have: Contents
    ) -> Contents:
        elf = remote.as_elf()
        contents = gate.check(elf, self._wanted.build_id)
        if contents.code:
            self._notes.write_layout(elf.layout)
        if contents.improves_on(have, detail):
            Download(self._client, self._wanted, path).pieces(remote, plan_slim_copy(elf, detail))
            self._keep(path)
        self._offer.write(contents, remote.version)
        return contents

    def _fetch_whole(self, path: Path) -> Contents:
        with self._open(None) as reply:
            head = read_head(reply)
            gate.check_start(head, self._wanted.build_id)
            return self._save_whole(reply, head, path)

    def _save_whole(self, reply: Reply, head: bytes, path: Path) -> Contents:
        download = Download(self._client, self._wanted, path)
        download.whole(chain([head], reply.chunks), reply.version.size)
        contents = self._keep(path)
        self._offer.write(contents, reply.version)
        return contents

    def _keep(self, path: Path) -> Contents:
        try:
            return self._store.add(path, self._scope, self._wanted, self._label)
        finally:
            partial.discard(path)

    def _peek(self) -> tuple[Reply, bytes, ElfFile | None]:
        """The file's first bytes. A server that ignores Range is hung up on."""
        with self._open(HEAD) as reply:
            head = read_head(reply)
            return reply, head, gate.check_start(head, self._wanted.build_id)

    @contextmanager
    def _executable(self) -> Iterator[ElfFile]:
        """Read in place on the server where it can be, else downloaded once."""
        self._check_not_missing()
        reply, head, _ = self._client.retrying(self._peek)
        if can_be_read_in_parts(reply):
            elf = self._remote(reply.version, head).as_elf()
            if gate.check(elf, self._wanted.build_id).code:
                yield elf
                return
        elif path := self._whole_executable(reply.version):
            with open_elf(path) as elf:
                yield elf
            return
        raise faults.wrong_file(self._label, "a debug file in place of the executable")

    def _whole_executable(self, version: Version) -> Path | None:
        def cached() -> Path | None:
            files = self._store.files(self._scope, self._wanted)
            return next((each.path for each in files if each.contents.code), None)

        with self._downloading("whole") as path:
            offer = self._offer.read()
            useless = (
                offer and offer.version == version and offer.contents and not offer.contents.code
            )
            if not cached() and not useless:
                self._client.retrying(lambda: self._fetch_whole(path))
            return cached()

    def _remote(self, version: Version, head: bytes) -> RemoteFile:
        return RemoteFile(self._client, self._wanted.build_id, self._artifact, version, head)

    @contextmanager
    def _open(self, span: Span | None) -> Iterator[Reply]:
        try:
            with self._client.open(self._wanted.build_id, self._artifact, span) as reply:
                yield reply
        except faults.NotFound:
            self._offer.write(None, Version())
            raise

    @contextmanager
    def _downloading(self, purpose: str) -> Iterator[Path]:
        """Where to download to, with no other run doing the same."""

        def on_wait() -> None:
            self._client.progress.step(f"waiting for another download of {self._wanted.name}")

        name = f"{self._artifact}-{purpose}"
        with self._store.cache.exclusive(
            self._scope, self._wanted.build_id, name, on_wait
        ) as entry:
            path = entry / f"{name}{partial.PARTIAL_SUFFIX}"
            try:
                yield path
            except OSError:  # on a full disk, the space is worth more than the head start
                partial.discard(path)
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BadElf as error:
            raise faults.wrong_file(self._label, str(error)) from error
        except OSError as error:
            need = f" ({error.strerror})" if isinstance(error, NoRoom) else ""
            free = "free some space, run `symbolize cache clear` or " if is_disk_full(error) else ""
            raise faults.Fault(
                f"cannot write to the cache: {cause(error)}{need}; "
                f"{free}name another folder with --cache"
            ) from error


def read_spans(elf: ElfFile, spans: Sequence[Span]) -> list[bytes]:
    """What lies past the end of the file is left off."""
    if isinstance(elf.stream, RemoteFile):
        return elf.stream.read_spans(spans)
    return [
        elf.read(span.offset, min(span.size, elf.size - span.offset))
        if span.offset < elf.size
        else b""
        for span in spans
    ]


def _has_true_offsets(start: ElfFile) -> bool:
    """Judged from the program headers alone: a debug file's code segments are hollow."""
    code = start.layout.code
    return bool(code) and all(segment.file_size == segment.memory_size for segment in code)
