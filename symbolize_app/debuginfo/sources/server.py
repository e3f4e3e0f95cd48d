"""Gets what is needed of a debug file or an executable on one server, in the cheapest way."""

from __future__ import annotations

import hashlib
import io
import shutil
import struct
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, TypeVar, cast

from symbolize_app.binary.elf import INDEX_SECTION, BadElf, ElfFile, parse_notes, read_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.format import MAGIC as INDEX_MAGIC
from symbolize_app.binary.index.format import check_size as check_index_size
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo import debug_file
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.debuginfo.cache import PARTIAL_SUFFIX, Notes, Store
from symbolize_app.debuginfo.debug_file import Candidate, Contents, Symbols, Wanted
from symbolize_app.debuginfo.problems import (
    Changed,
    Declined,
    Fault,
    NotFound,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.sources import Reply, Request, Span, Version, assemble
from symbolize_app.debuginfo.sources.client import HEAD, Client, RemoteFile, read_head, read_spans
from symbolize_app.util import limits
from symbolize_app.util.files import cause, is_disk_full
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import format_size

DEBUGINFO, EXECUTABLE = "debuginfo", "executable"  # debuginfod's names for a build's artifacts
_SMALL_FILE_BYTES = 1 << 16  # this much arrives sooner than the reply to another request
_WORTH_AN_INDEX_BYTES = 100_000_000
_INDEX_SECONDS = 10
_UNSEEN = Contents(True, Symbols.ALL, True)  # a file that has not been seen may hold everything
_JOURNAL = struct.Struct("<32sQI")  # a hash of what is being fetched; bytes so far; their CRC-32

T = TypeVar("T")
_Write = Callable[[bytes], object]
Failures = dict[Client, SourceError]


class _Start(NamedTuple):
    """Holds a server's reply and its first bytes, parsed as `elf` if they show the build ID."""

    reply: Reply
    head: bytes
    elf: ElfFile | None

    @property
    def layout(self) -> Layout | None:
        """Returns the program headers, or None for a debug file or if no build ID was seen."""
        if self.elf is None or not (code := self.elf.layout.code):
            return None
        return self.elf.layout if all(s.file_size == s.memory_size for s in code) else None


class ServerFile:
    """Fetches a build's debug file or executable from one server.

    Call its methods inside `recording_failure`, which catches their errors.
    """

    def __init__(self, client: Client, store: Store, wanted: Wanted, artifact: str) -> None:
        self.client, self.artifact = client, artifact
        self._store, self._wanted = store, wanted
        self._label, self._scope = client.server.label, client.server.scope
        self._notes = Notes(store.cache, self._scope, wanted.build_id)
        self._key = f"{client.server.key}-{artifact}"
        self._peeked: _Start | None = None

    @property
    def offered(self) -> Contents:
        """Returns what the server's file held when last seen, or nothing if it was never seen."""
        return self._notes.offer(self._key).contents or Contents()

    @contextmanager
    def recording_failure(self, failures: Failures) -> Iterator[None]:
        """Stores the block's error in `failures`, unless the server already has a non-404 one."""
        try:
            yield
        except (SourceError, BadElf, OSError) as error:
            failure = self._tell_failure(self.artifact, error)
            if isinstance(failures.setdefault(self.client, failure), NotFound):
                failures[self.client] = failure

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        """Returns cached or downloaded files with better debug info than `have`, up to `detail`.

        Raises `BadIndex` for a .symbolize_index section that is too large to download.
        """
        if not self._recently_seen().improves_on(have, detail):
            return []
        with self._locked_download(detail.label, detail) as download:
            # Another run may have fetched it meanwhile.
            cached = self._store.files(self._scope, self._wanted)
            if better := [file for file in cached if file.contents.improves_on(have, detail)]:
                have = max((file.contents for file in better), key=lambda c: c.worth(detail))
            if have.suffices(detail) or not self._recently_seen().improves_on(have, detail):
                return better
            # Mirrors behind one name may disagree on the ETag. One whole reply cannot.
            for _ in range(2):
                with suppress(Changed):
                    return better + self.client.retrying(self._fetch, download, have, HEAD)
            return better + self.client.retrying(self._fetch, download, have, None)

    def note_as_damaged(self) -> None:
        """Notes that this version of the file is useless, so that no run fetches it again."""
        version = self._notes.offer(self._key).version
        self._notes.write_offer(self._key, Contents(), version if version.validator else Version())

    def layout(self) -> Layout:
        """Returns the executable's program headers, from its first bytes if they have its ID."""
        start = self._peek()
        layout = start.layout or self._read_executable(start, lambda elf: elf.layout)
        self._notes.write_layout(layout)
        return layout

    def code(self, spans: Sequence[Span]) -> list[bytes]:
        found = self._read_executable(self._peek(), lambda elf: read_spans(elf, spans))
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

        return self._read_executable(self._peek(), read)

    def read_in_place(self, read: Callable[[ElfFile], T]) -> T | None:
        """Calls `read` on the remote executable. Returns None unless the server honours Range."""
        start = self._peek()
        return self._read_executable(start, read) if start.reply.is_resumable else None

    def _recently_seen(self) -> Contents:
        """Returns what the file held lately, or everything if unknown. A recent 404 raises."""
        offer = self._notes.offer(self._key)
        contents = offer.contents if offer.is_fresh else _UNSEEN
        if contents is None:
            raise NotFound.of(Fault.NOT_FOUND, server=self._label)
        return contents

    def _seen_before(self, version: Version) -> Contents:
        """Returns what this version of the file holds, or assumes everything if it is unseen."""
        contents, seen_version, _ = self._notes.offer(self._key)
        return contents if contents and seen_version == version and any(version) else _UNSEEN

    def _fetch(self, download: Download, have: Contents, span: Span | None) -> list[Candidate]:
        """Downloads a file by Range, by `/section/` or whole. Returns [] if `have` is as good."""
        detail = download.detail
        with self._open(span) as start:
            reply = start.reply
            if start.layout:
                self._notes.write_layout(start.layout)
            seen = self._seen_before(reply.version)
            if not seen.improves_on(have, detail):
                self._notes.write_offer(self._key, seen, reply.version)
                return []
            if self._may_offer_index(reply, detail) and self._fetch_index(download, start.head):
                return [self._keep(download)]
            is_best_reply = not span or not (reply.is_part or reply.compressible)
            if detail >= Detail.INLINES and is_best_reply:
                return [self._save_whole(download, start)]
        if reply.is_resumable:
            return self._fetch_parts(download, start, have)
        if detail < Detail.INLINES:
            if start.elf and self._fetch_symbol_table(download, start.elf):
                return [self._keep(download)]
            size = format_size(reply.version.size) if reply.version.size else "size unknown"
            self.client.progress.warn(
                f"{self._label} offers neither ranges nor sections, so --quick needs "
                f"the whole file of {self._wanted.name} ({size})"
            )
        return [self.client.retrying(self._fetch_whole, download)]

    def _may_offer_index(self, reply: Reply, detail: Detail) -> bool:
        """Tells whether to try `/section/.symbolize_index`, which helps only if Range does not."""
        if reply.is_resumable or detail < Detail.INLINES or not self._wanted.may_use_index:
            return False
        is_small = 0 < (reply.version.size or 0) < _SMALL_FILE_BYTES
        return self.artifact == DEBUGINFO and self.client.server.scheme != "s3" and not is_small

    def _fetch_index(self, download: Download, head: bytes) -> bool:
        """Fetches the index by `/section/`, and returns whether there is one.

        `head` is the start of the whole file, whose reply stays open meanwhile. A server that takes
        one request at a time would never answer, so this request gets little time and no retry.
        """
        has_begun = False
        try:
            with self._open_section(INDEX_SECTION, _INDEX_SECONDS) as reply:
                first = read_head(reply)
                if not first.startswith(INDEX_MAGIC):
                    raise BadElf("something other than an index")
                check_index_size(reply.version.size or 0)
                has_begun = True
                with download.sections(ElfFile(io.BytesIO(head))) as save:
                    save(INDEX_SECTION, reply._replace(chunks=chain([first], reply.chunks)))
        except (SourceError, BadElf) as error:
            if has_begun and not isinstance(error, (Unreachable, BadElf)):
                raise
            self._tell_failure("index", error)
            return False
        return True

    def _fetch_symbol_table(self, download: Download, start: ElfFile) -> bool:
        """Fetches the symbol table by `/section/`. Returns False if that gives no valid one."""
        has_begun = False
        try:
            with self._open_section(assemble.BUILD_ID_NOTE) as note:
                found_id = parse_notes(read_head(note)).get((b"GNU", 3), b"").hex()
            if unpadded(found_id) != self._wanted.build_id:
                raise BadElf("the note of another build")
            has_begun = True
            with download.sections(start) as save:
                for name in (".symtab", ".strtab"):
                    with self._open_section(name) as reply:
                        if reply.version.validator != note.version.validator:
                            raise Changed.of(Fault.CHANGED, server=self._label)
                        save(name, reply)
        except Unreachable:
            raise
        except (SourceError, BadElf) as error:  # elfutils before 0.188 answers 503 for the note
            if has_begun and not isinstance(error, (Declined, Changed, BadElf)):
                raise
            self._tell_failure("sections", error)
            return False
        return True

    def _fetch_parts(self, download: Download, start: _Start, have: Contents) -> list[Candidate]:
        elf, detail, found = self._remote_elf(start), download.detail, []
        contents = debug_file.check_whole(elf, self._wanted)
        if contents.code:
            self._notes.write_layout(elf.layout)
        if contents.improves_on(have, detail):
            index = elf.section(INDEX_SECTION) if contents.needs_index(detail) else None
            check_index_size(index.size if index else 0)
            plan = assemble.plan_slim_copy(elf, detail, only_index=bool(index))
            download.pieces(cast(RemoteFile, elf.stream), plan)
            found.append(self._keep(download))
        self._notes.write_offer(self._key, contents, start.reply.version)
        return found

    def _fetch_whole(self, download: Download) -> Candidate:
        with self._open(None) as start:
            return self._save_whole(download, start)

    def _save_whole(self, download: Download, start: _Start) -> Candidate:
        download.whole(chain([start.head], start.reply.chunks), start.reply.version.size)
        kept = self._keep(download)
        self._notes.write_offer(self._key, kept.contents, start.reply.version)
        return kept

    def _keep(self, download: Download) -> Candidate:
        try:
            kept = self._store.add(download.path, self._scope, self._wanted, self._label)
        finally:
            download.discard()
        is_dwarf = download.detail >= Detail.INLINES and kept.contents.dwarf
        lacks_index = is_dwarf and self._wanted.may_use_index and not kept.contents.has_index
        if lacks_index and kept.path.stat().st_size > _WORTH_AN_INDEX_BYTES:
            self.client.progress.step(
                f"{self._wanted.name} has no index; its publisher can make this download several"
                " times smaller by running `symbolize index` on the debug file"
            )
        return kept

    def _peek(self) -> _Start:
        """Fetches the file's first bytes, and hangs up on a server that sends more."""

        def attempt() -> _Start:
            with self._open(HEAD) as start:
                return start

        self._recently_seen()  # raises for a recent 404
        # Without Range, each request would start to send the whole file again.
        if self._peeked is None or self._peeked.reply.is_resumable:
            self._peeked = self.client.retrying(attempt)
        return self._peeked

    def _read_executable(self, start: _Start, read: Callable[[ElfFile], T]) -> T:
        """Calls `read` on the remote file if the server honours Range, else on a whole download."""
        if start.reply.is_resumable:
            elf = self._remote_elf(start)
            if debug_file.check_whole(elf, self._wanted).code:
                return read(elf)
        elif path := self._whole_executable(start.reply.version):
            return read_elf(path, read)
        raise BadElf("a debug file in place of the executable")

    def _whole_executable(self, version: Version) -> Path | None:
        with self._locked_download("whole", Detail.NONE) as download:
            files = self._store.files(self._scope, self._wanted)
            if not any(file.contents.code for file in files) and self._seen_before(version).code:
                files = [self.client.retrying(self._fetch_whole, download)]
            return next((file.path for file in files if file.contents.code), None)

    def _remote_elf(self, start: _Start) -> ElfFile:
        request = Request(self._wanted.build_id, self.artifact, version=start.reply.version)
        return ElfFile(cast("IO[bytes]", RemoteFile(self.client, request, start.head)))

    @contextmanager
    def _open(self, span: Span | None) -> Iterator[_Start]:
        """Requests the file, and refuses another build by its first bytes."""
        try:
            with self.client.open(Request(self._wanted.build_id, self.artifact, span)) as reply:
                head = read_head(reply)
                yield _Start(reply, head, debug_file.check_start(head, self._wanted.build_id))
        except NotFound:
            self._notes.write_offer(self._key, None, Version())
            raise

    def _open_section(self, name: str, patience: float = 0) -> AbstractContextManager[Reply]:
        request = Request(self._wanted.build_id, f"section/{name}", patience=patience)
        return self.client.open(request)

    @contextmanager
    def _locked_download(self, purpose: str, detail: Detail) -> Iterator[Download]:
        """Yields a new download, and keeps other runs from downloading the same file."""

        def on_wait() -> None:
            self.client.progress.step(f"waiting for another download of {self._wanted.name}")

        name, cache = f"{self.artifact}-{purpose}", self._store.cache
        with cache.exclusive(self._scope, self._wanted.build_id, name, on_wait) as entry:
            path = entry / (name + PARTIAL_SUFFIX)
            with Download(self.client, self._wanted, path, detail) as download:
                yield download

    def _tell_failure(self, artifact: str, error: SourceError | BadElf | OSError) -> SourceError:
        """Shows an error under -v, and returns it as a `SourceError` that names the server."""
        if isinstance(error, BadElf):
            error = Declined.of(Fault.WRONG_FILE, server=self._label, what=str(error))
        elif isinstance(error, OSError):
            code = Fault.CACHE_FULL if is_disk_full(error) else Fault.CACHE_UNWRITABLE
            error = SourceError.of(code, server=self._label, cause=cause(error))
        self.client.progress.detail(f"{self._wanted.name}: {artifact}: {error}")
        return error


class Download(AbstractContextManager["Download"]):
    """Writes a server's file to disk a megabyte at a time, within the user's limits.

    Its methods raise `SourceError`, `BadElf` or `OSError`.
    """

    def __init__(self, client: Client, wanted: Wanted, path: Path, detail: Detail) -> None:
        self.path, self.detail = path, detail
        self._client, self._wanted = client, wanted
        self._label, self._journal = client.server.label, path.with_suffix(".journal")
        self._began = time.monotonic()

    def __exit__(self, _type: object, error: object, _trace: object) -> None:
        """Keeps only what can be resumed. On a full disk, the space is worth more even so."""
        if isinstance(error, OSError) or not self._journal.exists():
            self.discard()

    def pieces(self, remote: RemoteFile, plan: list[assemble.Piece]) -> None:
        """Downloads the planned parts of a file by Range, and resumes an interrupted download.

        After each chunk, a journal beside the file records how much of the file can be trusted.
        """
        total = sum(map(assemble.piece_size, plan))
        self._check_size(total)
        described = repr((self._client.server.key, remote.request.version, plan))
        identity = hashlib.sha256(described.encode()).digest()
        self._journal.touch()
        with self.path.open("a+b") as output, self._journal.open("r+b", buffering=0) as journal:
            done, crc = _cut_to_intact_start(output, journal.read(_JOURNAL.size), identity)

            def append(chunk: bytes) -> None:
                nonlocal crc
                output.write(chunk)
                output.flush()
                crc = zlib.crc32(chunk, crc)
                journal.seek(0)
                journal.write(_JOURNAL.pack(identity, output.tell(), crc))

            with closing(remote.assemble(plan, skip=done)) as chunks:
                self._copy(chunks, total, append, done)

    def whole(self, chunks: Iterable[bytes], size: int | None) -> None:
        with self._fresh_file() as output:
            self._copy(chunks, size, output.write)

    @contextmanager
    def sections(self, start: ElfFile) -> Iterator[Callable[[str, Reply], None]]:
        """Yields a function that saves one section, and then makes an ELF file of them all."""
        with self._fresh_file() as output:
            output.write(bytes(assemble.headers_size(start)))
            note = debug_file.build_id_note(self._wanted.build_id)
            placed = {assemble.BUILD_ID_NOTE: Span(output.tell(), output.write(note))}

            def save(name: str, reply: Reply) -> None:
                output.write(bytes(-output.tell() % 8))
                offset = output.tell()
                self._copy(reply.chunks, reply.version.size, output.write)
                placed[name] = Span(offset, output.tell() - offset)

            yield save
            assemble.finish_elf(output, start, placed)

    def discard(self) -> None:
        for file in (self.path, self._journal):
            with suppress(OSError):
                file.unlink()

    def _fresh_file(self) -> BinaryIO:
        """Opens the file for a download that has no journal, and so cannot be resumed."""
        self.discard()
        return self.path.open("w+b")

    def _copy(
        self, chunks: Iterable[bytes], total: int | None, write: _Write, done: int = 0
    ) -> None:
        """Writes the chunks within the size and time limits. `done` of `total` bytes are there."""
        self._check_size(total or 0)
        if total and total - done > shutil.disk_usage(self.path.parent).free:
            self.discard()
            raise SourceError.of(
                Fault.CACHE_TOO_SMALL, server=self._label, size=format_size(total - done)
            )
        seconds = self._client.settings.max_time
        with self._client.progress.transfer(self._wanted.name, total, done) as advance:
            for chunk in chunks:
                write(chunk)
                done += len(chunk)
                self._check_size(done)
                advance(len(chunk))
                if seconds and time.monotonic() - self._began > seconds:
                    raise SourceError(self._over_limit(Fault.OVER_MAX_TIME, seconds=seconds))
        if total and done < total:
            raise Transient.of(Fault.CUT, server=self._label)

    def _check_size(self, size: int) -> None:
        limit = self._client.settings.max_size or limits.DOWNLOAD_BYTES
        if size > limit:
            raise Declined(
                self._over_limit(
                    Fault.OVER_MAX_SIZE, size=format_size(size), limit=format_size(limit)
                )
            )

    def _over_limit(self, code: Fault, **details: Any) -> Problem:
        problem = Problem.of(code, server=self._label, **details)
        is_full_run = self.detail >= Detail.INLINES
        return Problem.of(Fault.TRY_QUICK, problem) if is_full_run else problem


def _cut_to_intact_start(output: BinaryIO, record: bytes, identity: bytes) -> tuple[int, int]:
    """Cuts a partial download to its journalled size, and returns that and its CRC, or (0, 0)."""
    recorded, size, crc = _JOURNAL.unpack(record.ljust(_JOURNAL.size, b"\0"))
    if recorded == identity and size <= output.seek(0, io.SEEK_END):
        output.truncate(size)  # a kill may have come between a chunk and its record
        output.seek(0)
        if debug_file.checksum(output) == crc:
            return size, crc
    output.seek(output.truncate(0))
    return 0, 0
