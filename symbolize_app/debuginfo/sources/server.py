"""Gets what is needed of a debug file or an executable on one server, in the cheapest way."""

from __future__ import annotations

import io
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar

from symbolize_app.binary.elf import INDEX_SECTION, BadElf, ElfFile, open_elf, parse_notes
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.format import MAGIC as INDEX_MAGIC
from symbolize_app.binary.index.format import check_size as check_index_size
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.debuginfo.cache.notes import Notes, Offer
from symbolize_app.debuginfo.cache.store import PARTIAL_SUFFIX, Store, discard, resuming
from symbolize_app.debuginfo.check import (
    Candidate,
    Contents,
    build_id_note,
    check_start,
    check_whole,
)
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.problems import (
    Changed,
    Declined,
    Fault,
    NotFound,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.sources import Reply, Span, Version, assemble
from symbolize_app.debuginfo.sources.assemble import plan_slim_copy
from symbolize_app.debuginfo.sources.client import Client
from symbolize_app.debuginfo.sources.remote_file import HEAD, RemoteFile, read_head, read_spans
from symbolize_app.util import limits
from symbolize_app.util.files import cause, is_disk_full
from symbolize_app.util.units import format_size

DEBUGINFO, EXECUTABLE = "debuginfo", "executable"  # debuginfod's names for a build's artifacts
_SMALL_FILE_BYTES = 1 << 16  # this much arrives sooner than the reply to another request
_WORTH_AN_INDEX_BYTES = 100_000_000

T = TypeVar("T")


class ServerFile:
    """One artifact on one server. It raises `SourceError`, or `BadIndex` for a huge index."""

    def __init__(self, client: Client, store: Store, wanted: Wanted, artifact: str) -> None:
        self.client, self.artifact = client, artifact
        self._store, self._wanted = store, wanted
        self._label, self._scope = client.server.label, client.server.scope
        self._notes = Notes(store.cache, self._scope, wanted.build_id)
        self._key = f"{client.server.key}-{artifact}"

    @property
    def offered(self) -> Contents:
        """Returns what the server's file held when it was last seen."""
        offer = self._notes.offer(self._key)
        return (offer and offer.contents) or Contents()

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        """Returns checked files on disk that come closer to `detail` than `have` does."""
        with self._as_source_errors():
            if self._has_nothing_better(detail, have):
                return []
            with self._locked_download(detail.label) as path:
                # Another run may have fetched it meanwhile.
                cached = self._store.files(self._scope, self._wanted)
                if better := [file for file in cached if file.contents.improves_on(have, detail)]:
                    have = max((file.contents for file in better), key=lambda c: c.worth(detail))
                if have.suffices(detail) or self._has_nothing_better(detail, have):
                    return better
                download = Download(self.client, self._wanted, path, detail)
                # Mirrors behind one name may disagree on the ETag. One whole reply cannot.
                for _ in range(2):
                    with suppress(Changed):
                        return better + self.client.retrying(self._fetch, download, have, HEAD)
                return better + self.client.retrying(self._fetch, download, have, None)

    def note_as_damaged(self) -> None:
        """Notes that this version of the file is useless, so that no run fetches it again."""
        offer = self._notes.offer(self._key)
        version = offer.version if offer and offer.version.validator else Version()
        self._notes.write_offer(self._key, Contents(), version)

    def layout(self) -> Layout:
        """Returns the executable's program headers, from its first bytes if they have its ID."""
        with self._as_source_errors():
            reply, head, start = self._peek()
            if start and _has_true_offsets(start):
                layout = start.layout
            else:
                layout = self._read_executable(reply, head, lambda elf: elf.layout)
            self._notes.write_layout(layout)
            return layout

    def code(self, spans: Sequence[Span]) -> list[bytes]:
        with self._as_source_errors():
            reply, head, _ = self._peek()
            found = self._read_executable(reply, head, lambda elf: read_spans(elf, spans))
            self._notes.write_code(dict(zip(spans, found)))
            return found

    def whole_code(self) -> bytes:
        """Returns the code segments, joined. They are a small part of a file with debug info."""

        def read(elf: ElfFile) -> bytes:
            spans = [Span(segment.file_offset, segment.file_size) for segment in elf.layout.code]
            if not isinstance(elf.stream, RemoteFile):  # the cache has the whole file
                return b"".join(read_spans(elf, spans))
            size, chunks = sum(span.size for span in spans), []
            if size > limits.CODE_BYTES:
                raise BadElf("an executable with too much code")
            with self.client.progress.transfer(f"the code of {self._wanted.name}", size) as advance:
                for chunk in elf.stream.assemble([*spans], 0):
                    chunks.append(chunk)
                    advance(len(chunk))
            code = b"".join(chunks)
            self._notes.write_whole_code(code)
            return code

        with self._as_source_errors():
            reply, head, _ = self._peek()
            return self._read_executable(reply, head, read)

    def read_in_place(self, read: Callable[[ElfFile], T]) -> T | None:
        """Calls `read` on the remote executable. Returns None unless the server honours Range."""
        with self._as_source_errors():
            reply, head, _ = self._peek()
            return self._read_executable(reply, head, read) if reply.is_resumable else None

    def _has_nothing_better(self, detail: Detail, have: Contents) -> bool:
        offer = self._recent_offer()
        return bool(offer and offer.contents and not offer.contents.improves_on(have, detail))

    def _recent_offer(self) -> Offer | None:
        """Returns what the server had a few minutes ago. Raises `NotFound` if that was a 404."""
        offer = self._notes.offer(self._key)
        if offer is None or not offer.is_fresh:
            return None
        if offer.contents is None:
            raise NotFound.of(Fault.NOT_FOUND, self._label)
        return offer

    def _seen_before(self, version: Version) -> Contents | None:
        """Returns what this version of the file held, if an earlier request saw it."""
        offer = self._notes.offer(self._key)
        return offer.contents if offer and offer.version == version and any(version) else None

    def _fetch(self, download: Download, have: Contents, span: Span | None) -> list[Candidate]:
        """Fetches by Range if it can, else the index or symbols by section, else the whole file."""
        detail = download.detail
        with self._open(span) as reply:
            head = read_head(reply)
            start = check_start(head, self._wanted.build_id)
            if start and _has_true_offsets(start):
                self._notes.write_layout(start.layout)
            seen = self._seen_before(reply.version)
            if seen and not seen.improves_on(have, detail):
                self._notes.write_offer(self._key, seen, reply.version)
                return []
            if self._may_offer_index(reply, detail) and download.index(head):
                return [self._keep(download)]
            is_best_reply = not span or not (reply.is_part or reply.compressible)
            if detail >= Detail.INLINES and is_best_reply:
                return [self._save_whole(download, reply, head)]
        if reply.is_resumable:
            return self._fetch_parts(download, self._remote(reply, head), have)
        if detail < Detail.INLINES:
            if start and download.symbol_table(start):
                return [self._keep(download)]
            size = format_size(reply.version.size) if reply.version.size else "size unknown"
            self.client.progress.warn(
                f"{self._label} offers neither ranges nor sections, so --quick needs "
                f"the whole file of {self._wanted.name} ({size})"
            )
        return [self.client.retrying(self._fetch_whole, download)]

    def _may_offer_index(self, reply: Reply, detail: Detail) -> bool:
        """Tells whether to ask `/section/` for an index. With Range, the section headers say."""
        if reply.is_resumable or detail < Detail.INLINES or not self._wanted.may_use_index:
            return False
        is_small = 0 < (reply.version.size or 0) < _SMALL_FILE_BYTES
        return self.artifact == DEBUGINFO and self.client.server.scheme != "s3" and not is_small

    def _fetch_parts(
        self, download: Download, remote: RemoteFile, have: Contents
    ) -> list[Candidate]:
        elf, found = remote.as_elf(), []
        contents = check_whole(elf, self._wanted)
        if contents.code:
            self._notes.write_layout(elf.layout)
        if contents.improves_on(have, download.detail):
            index = elf.section(INDEX_SECTION) if contents.needs_index(download.detail) else None
            check_index_size(index.size if index else 0)
            download.pieces(remote, plan_slim_copy(elf, download.detail, only_index=bool(index)))
            found.append(self._keep(download))
        self._notes.write_offer(self._key, contents, remote.version)
        return found

    def _fetch_whole(self, download: Download) -> Candidate:
        with self._open(None) as reply:
            head = read_head(reply)
            check_start(head, self._wanted.build_id)
            return self._save_whole(download, reply, head)

    def _save_whole(self, download: Download, reply: Reply, head: bytes) -> Candidate:
        download.whole(chain([head], reply.chunks), reply.version.size)
        kept = self._keep(download)
        self._notes.write_offer(self._key, kept.contents, reply.version)
        return kept

    def _keep(self, download: Download) -> Candidate:
        try:
            kept = self._store.add(download.path, self._scope, self._wanted, self._label)
        finally:
            discard(download.path)
        is_dwarf = download.detail >= Detail.INLINES and kept.contents.dwarf
        lacks_index = is_dwarf and self._wanted.may_use_index and not kept.contents.has_index
        if lacks_index and kept.path.stat().st_size > _WORTH_AN_INDEX_BYTES:
            self.client.progress.step(
                f"{self._wanted.name} has no index; its publisher can make this download several"
                " times smaller by running `symbolize index` on the debug file"
            )
        return kept

    def _peek(self) -> tuple[Reply, bytes, ElfFile | None]:
        """Fetches the file's first bytes, and hangs up on a server that sends more."""

        def attempt() -> tuple[Reply, bytes, ElfFile | None]:
            with self._open(HEAD) as reply:
                head = read_head(reply)
                return reply, head, check_start(head, self._wanted.build_id)

        self._recent_offer()
        return self.client.retrying(attempt)

    def _read_executable(self, reply: Reply, head: bytes, read: Callable[[ElfFile], T]) -> T:
        """Calls `read` on the remote file if the server honours Range, else on a whole download."""
        if reply.is_resumable:
            elf = self._remote(reply, head).as_elf()
            if check_whole(elf, self._wanted).code:
                return read(elf)
        elif path := self._whole_executable(reply.version):
            with open_elf(path) as elf:
                return read(elf)
        what = "a debug file in place of the executable"
        raise Declined.of(Fault.WRONG_FILE, self._label, what=what)

    def _whole_executable(self, version: Version) -> Path | None:
        with self._locked_download("whole") as path:
            files, seen = self._store.files(self._scope, self._wanted), self._seen_before(version)
            if not any(file.contents.code for file in files) and (seen is None or seen.code):
                download = Download(self.client, self._wanted, path, Detail.NONE)
                files = [self.client.retrying(self._fetch_whole, download)]
            return next((file.path for file in files if file.contents.code), None)

    def _remote(self, reply: Reply, head: bytes) -> RemoteFile:
        return RemoteFile(self.client, self._wanted.build_id, self.artifact, reply.version, head)

    @contextmanager
    def _open(self, span: Span | None) -> Iterator[Reply]:
        try:
            with self.client.open(self._wanted.build_id, self.artifact, span) as reply:
                yield reply
        except NotFound:
            self._notes.write_offer(self._key, None, Version())
            raise

    @contextmanager
    def _locked_download(self, purpose: str) -> Iterator[Path]:
        """Yields the path to download to, and keeps other runs from downloading the same file."""

        def on_wait() -> None:
            self.client.progress.step(f"waiting for another download of {self._wanted.name}")

        name, cache = f"{self.artifact}-{purpose}", self._store.cache
        with cache.exclusive(self._scope, self._wanted.build_id, name, on_wait) as entry:
            path = entry / f"{name}{PARTIAL_SUFFIX}"
            try:
                yield path
            except OSError:  # on a full disk, the space is worth more than the head start
                discard(path)
                raise

    @contextmanager
    def _as_source_errors(self) -> Iterator[None]:
        try:
            yield
        except BadElf as error:
            raise Declined.of(Fault.WRONG_FILE, self._label, what=str(error)) from error
        except OSError as error:
            code = Fault.CACHE_FULL if is_disk_full(error) else Fault.CACHE_UNWRITABLE
            raise SourceError.of(code, self._label, cause=cause(error), need="") from error


def _has_true_offsets(start: ElfFile) -> bool:
    """Tells an executable from a debug file, whose code segments have no bytes in the file."""
    code = start.layout.code
    return bool(code) and all(segment.file_size == segment.memory_size for segment in code)


_INDEX_SECONDS = 10


class Download:
    """Brings a server's file to disk by Range, by `/section/` or whole, a megabyte at a time.

    Its methods raise `SourceError`, `BadElf` or `OSError`.
    """

    def __init__(self, client: Client, wanted: Wanted, path: Path, detail: Detail) -> None:
        self.path, self.detail = path, detail
        self._client, self._wanted = client, wanted
        self._label = client.server.label
        self._began = time.monotonic()

    def pieces(self, remote: RemoteFile, plan: list[assemble.Piece]) -> None:
        """Fetches the plan by Range, resuming an earlier try at the same plan and version."""
        total = sum(map(assemble.piece_size, plan))
        identity = repr((self._client.server.key, remote.version, plan))
        self._check_size(total)
        with (
            resuming(self.path, identity) as output,
            self._metered(total, output.size) as count,
            closing(remote.assemble(plan, skip=output.size)) as chunks,
        ):
            for chunk in chunks:
                output.append(chunk)
                count(len(chunk))

    def whole(self, chunks: Iterable[bytes], size: int | None) -> None:
        with self._fresh_file() as output:
            self._copy(chunks, size, output)

    def symbol_table(self, start: ElfFile) -> bool:
        """Fetches the symbol table by `/section/`. Returns False if that gives no valid one."""
        try:
            note, validator = self._build_id_note()
        except Unreachable:
            raise
        except (SourceError, BadElf) as error:  # elfutils before 0.188 answers 503
            return self._decline(error)
        try:
            with self._fresh_file() as output:
                self._write_symbol_table(start, note, validator, output)
        except (Declined, Changed, BadElf) as error:
            return self._decline(error)
        return True

    def index(self, head: bytes) -> bool:
        """Fetches the index by `/section/`, and returns whether there is one.

        `head` is the start of the whole file, whose reply stays open meanwhile. A server that takes
        one request at a time would never answer, so this request gets little time and no retry.
        """
        build_id, section, has_begun = self._wanted.build_id, f"section/{INDEX_SECTION}", False
        try:
            with (
                self._client.open(build_id, section, patience=_INDEX_SECONDS) as reply,
                self._fresh_file() as output,
            ):
                first = read_head(reply)
                if not first.startswith(INDEX_MAGIC):
                    raise BadElf("something other than an index")
                check_index_size(reply.version.size or 0)
                has_begun, start = True, ElfFile(io.BytesIO(head))
                output.write(bytes(assemble.headers_size(start)))
                note = Span(output.tell(), output.write(build_id_note(build_id)))
                index = self._copy(chain([first], reply.chunks), reply.version.size, output)
                front, back = assemble.wrap_index(start, note, index)
                output.write(back)
                output.seek(0)
                output.write(front)
        except (SourceError, BadElf) as error:
            if has_begun and not isinstance(error, (Unreachable, BadElf)):
                raise
            return self._decline(error, "index")
        return True

    def _decline(self, error: SourceError | BadElf, artifact: str = "sections") -> bool:
        if not isinstance(error, SourceError):
            error = Declined.of(Fault.WRONG_FILE, self._label, what=str(error))
        self._client.tell_failure(self._wanted.name, artifact, error)
        return False

    def _build_id_note(self) -> tuple[bytes, str]:
        build_id = self._wanted.build_id
        with self._client.open(build_id, f"section/{assemble.BUILD_ID_NOTE}") as reply:
            note = read_head(reply)
        if unpadded(parse_notes(note).get((b"GNU", 3), b"").hex()) != build_id:
            raise BadElf("the note of another build")
        return note, reply.version.validator

    def _write_symbol_table(
        self, start: ElfFile, note: bytes, validator: str, output: BinaryIO
    ) -> None:
        output.write(bytes(assemble.headers_size(start)))
        placed = {assemble.BUILD_ID_NOTE: Span(output.tell(), output.write(note))}
        for name in (".symtab", ".strtab"):
            output.write(bytes(-output.tell() % 8))
            with self._client.open(self._wanted.build_id, f"section/{name}") as reply:
                if reply.version.validator != validator:
                    raise Changed.of(Fault.CHANGED, self._label)
                placed[name] = self._copy(reply.chunks, reply.version.size, output)
        symbols = _read_symbols(output, placed[".symtab"])
        front, back = assemble.wrap_symbol_table(start, placed, symbols)
        output.seek(placed[".strtab"].end - 1)
        if output.read(1) != b"\0":
            raise BadElf("a table of names that is cut short")
        output.write(back)
        output.seek(0)
        output.write(front)

    @contextmanager
    def _fresh_file(self) -> Iterator[BinaryIO]:
        """Opens the file for a download that cannot be resumed, and removes it on a failure."""
        discard(self.path)
        try:
            with self.path.open("w+b") as output:
                yield output
        except BaseException:
            discard(self.path)
            raise

    def _copy(self, chunks: Iterable[bytes], size: int | None, output: BinaryIO) -> Span:
        """Appends the chunks to the file, and returns where they lie in it."""
        self._check_size(size or 0)
        start, copied = output.tell(), 0
        with self._metered(size, 0) as count:
            for chunk in chunks:
                copied += output.write(chunk)
                self._check_size(copied)
                count(len(chunk))
        if size is not None and copied < size:
            raise Transient.of(Fault.CUT, self._label)
        return Span(start, copied)

    @contextmanager
    def _metered(self, total: int | None, done: int) -> Iterator[Callable[[int], None]]:
        if total and total - done > shutil.disk_usage(self.path.parent).free:
            discard(self.path)
            need = f" (it needs {format_size(total - done)})"
            raise SourceError.of(Fault.CACHE_FULL, self._label, need=need)
        max_time = self._client.settings.max_time
        with self._client.progress.transfer(self._wanted.name, total, done) as advance:

            def count(size: int) -> None:
                advance(size)
                if max_time and time.monotonic() - self._began > max_time:
                    raise self._over_limit(SourceError, Fault.OVER_MAX_TIME, seconds=max_time)

            yield count

    def _check_size(self, size: int) -> None:
        limit = self._client.settings.max_size or limits.DOWNLOAD_BYTES
        if size > limit:
            sizes = {"size": format_size(size), "limit": format_size(limit)}
            raise self._over_limit(Declined, Fault.OVER_MAX_SIZE, **sizes)

    def _over_limit(
        self, kind: type[SourceError], code: Fault, **facts: str | float
    ) -> SourceError:
        otherwise = " or use --quick" if self.detail >= Detail.INLINES else ""
        return kind.of(code, self._label, otherwise=otherwise, **facts)


def _read_symbols(stream: BinaryIO, table: Span) -> Iterator[tuple[int, ...]]:
    if not table.size or table.size % assemble.SYMBOL.size:
        raise BadElf("a symbol table that is cut short")
    step = assemble.SYMBOL.size << 15
    stream.seek(table.offset)
    for offset in range(table.offset, table.end, step):
        yield from assemble.SYMBOL.iter_unpack(stream.read(min(step, table.end - offset)))
