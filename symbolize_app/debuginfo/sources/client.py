"""Talks to one server for a whole run, and reads its files by Range requests.

A `Client` retries, gives up on the server, counts bytes and cancels. A `RemoteFile` is a seekable
stream over one file there.
"""

from __future__ import annotations

import io
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.debuginfo.problems import (
    Cancelled,
    Changed,
    Declined,
    Fault,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.settings import NamedBy, Server, Settings
from symbolize_app.debuginfo.sources import SMALL_GAP, Reply, Request, Span, Transport, join_spans
from symbolize_app.debuginfo.sources.assemble import Piece, piece_size
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

FIRST_BACKOFF = 0.5  # seconds; it doubles
_LEAST_PATIENCE = 30.0
HEAD = Span(0, 16384)  # holds the program headers and notes of nearly every binary
_BLOCK = HEAD.size
_GAP_ON_S3 = 2 * MIB  # each request starts `aws`, which takes about a second
_MOST_HELD = 16 * MIB  # of headers and notes, in memory

T = TypeVar("T")


class Client:
    def __init__(self, server: Server, settings: Settings, progress: Progress) -> None:
        self.server, self.settings, self.progress = server, settings, progress
        self.received: Counter[str] = Counter()  # bytes, by build ID
        self._transport: Transport | None = None
        self._given_up: Problem | None = None
        self._failing_since: float | None = None
        self._cancelled = threading.Event()
        self._lock = threading.Lock()

    @contextmanager
    def open(self, request: Request) -> Iterator[Reply]:
        """Makes the request once. Raises `SourceError` or `Cancelled`."""
        try:
            with self._connect().open(request) as reply:
                self._failing_since = None
                try:
                    self._check_cancelled()
                    yield reply._replace(chunks=self._until_cancelled(reply.chunks))
                finally:
                    with self._lock:
                        self.received[request.build_id] += reply.received()
        except SourceError as fault:
            self._check_cancelled()
            if isinstance(fault, Unreachable) and not request.patience:
                self._given_up = fault.problem
            elif isinstance(fault, Declined):
                self._failing_since = None
            raise

    def retrying(self, attempt: Callable[..., T], *arguments: object) -> T:
        failures = 0
        while True:
            try:
                return attempt(*arguments)
            except Transient as fault:
                failures += 1
                self.back_off(fault, failures)

    def back_off(self, fault: Transient, failures: int) -> None:
        """Waits before the next try, or raises a `SourceError` if there is to be none."""
        seconds = max(fault.retry_after, FIRST_BACKOFF * 2 ** min(failures - 1, 6))
        # However many builds are asked for, a server that only fails costs about one timeout.
        self._failing_since = since = self._failing_since or time.monotonic()
        if time.monotonic() + seconds - since > max(self.settings.timeout or 0, _LEAST_PATIENCE):
            self._given_up = fault.problem
            if fault.retry_after:
                self._given_up = Problem.of(
                    Fault.LONG_WAIT, fault.problem, seconds=fault.retry_after
                )
            raise Unreachable(self._given_up)
        if failures > self.settings.retries:
            raise SourceError(fault.problem)
        status = fault.problem.details.get("status")
        what = f"it is busy or failing ({status})" if status else "the connection was cut"
        tell = self.progress.step if seconds > 2 else self.progress.detail
        tell(f"{self.server.label}: {what}; trying again in {seconds:.1f} s")
        self._cancelled.wait(seconds)

    def cancel(self) -> None:
        """Aborts every transfer. A thread that still waits for a reply is left to time out."""
        with self._lock:
            self._cancelled.set()
            if self._transport:
                self._transport.close()

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("the run has ended")

    def _until_cancelled(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._check_cancelled()
            yield chunk
        self._check_cancelled()  # an aborted reply of unknown length looks complete

    def _connect(self) -> Transport:
        with self._lock:
            self._check_cancelled()
            if self._given_up:
                raise Unreachable(self._given_up)
            if self._transport is None:
                if self.server.named_by is NamedBy.MANIFEST:  # shown even with -q
                    self.progress.notice(f"asking {self.server.label}, which the dump names")
                else:
                    self.progress.step(f"asking {self.server.label}")
                self._transport = self._new_transport()
            return self._transport

    def _new_transport(self) -> Transport:
        """Makes the S3 or HTTP transport. It imports late, so a cached run loads no urllib3."""
        if self.server.scheme == "s3":
            from symbolize_app.debuginfo.sources.s3 import S3Transport

            return S3Transport(self.server, self.settings, self.progress)
        from symbolize_app.debuginfo.sources.http import HttpTransport

        return HttpTransport(self.server, self.settings)


class RemoteFile(io.RawIOBase):
    """Reads a file on a server like a local one, by Range requests.

    Reading raises `SourceError`, which is `Changed` if the file was replaced on the server.
    """

    def __init__(self, client: Client, request: Request, head: bytes) -> None:
        """`request` names the file and its version, and `head` is the file's first bytes."""
        self._client, self.request = client, request
        self.size = (request.version and request.version.size) or 0
        self._blocks = {0: head[:_BLOCK]} if len(head) >= min(_BLOCK, self.size) else {}
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Reads up to `size` bytes. It fetches and keeps whole blocks, as ELF tables lie close."""
        start, self._position = self._position, min(self._position + size, self.size)
        numbers = _block_numbers(Span(start, self._position - start))
        if (len(self._blocks) + len(numbers)) * _BLOCK > _MOST_HELD:
            raise BadElf("its ELF headers are too large")
        if missing := [number for number in numbers if number not in self._blocks]:
            first, end = missing[0] * _BLOCK, min((missing[-1] + 1) * _BLOCK, self.size)
            data = b"".join(self._fetch(Span(first, end - first)))
            for at in range(0, len(data), _BLOCK):
                self._blocks[(first + at) // _BLOCK] = data[at : at + _BLOCK]
        held = b"".join(self._blocks[number] for number in numbers)
        return held[start % _BLOCK :][: self._position - start]

    def _stream(self, span: Span) -> Iterator[bytes]:
        """Yields the span's bytes, up to the end of the file."""
        span = Span(span.offset, max(min(span.end, self.size) - span.offset, 0))
        if all(number in self._blocks for number in _block_numbers(span)):
            self.seek(span.offset)
            yield self.read(span.size)
        else:
            yield from self._fetch(span)

    def read_spans(self, spans: Sequence[Span]) -> list[bytes]:
        gap = _GAP_ON_S3 if self._client.server.scheme == "s3" else SMALL_GAP
        found = dict.fromkeys(spans, b"")
        for run in join_spans(spans, gap):
            position = run.offset
            for chunk in self._stream(run):
                for span in found:
                    if span.end > position:
                        found[span] += chunk[max(span.offset - position, 0) : span.end - position]
                position += len(chunk)
        return [found[span] for span in spans]

    def assemble(self, plan: list[Piece], skip: int) -> Generator[bytes]:
        """Yields the plan's literal bytes and downloaded spans in order, after `skip` bytes."""
        for piece in plan:
            if skip < piece_size(piece):
                if isinstance(piece, Span):
                    yield from self._stream(Span(piece.offset + skip, piece.size - skip))
                else:
                    yield piece[skip:]
            skip = max(skip - piece_size(piece), 0)

    def _fetch(self, span: Span) -> Iterator[bytes]:
        """Downloads a span, and resumes if cut off. A try that brought bytes costs no retry."""
        label, failures = self._client.server.label, 0
        while span.size:
            try:
                with self._client.open(self.request._replace(span=span)) as reply:
                    if not reply.is_part or reply.version != self.request.version:
                        raise Changed.of(Fault.CHANGED, server=label)
                    before = span
                    for chunk in reply.chunks:
                        if len(chunk) > span.size:
                            raise Changed.of(Fault.CHANGED, server=label)
                        span, failures = Span(span.offset + len(chunk), span.size - len(chunk)), 0
                        yield chunk
                    if span == before:
                        raise Transient.of(Fault.CUT, server=label)
            except Transient as fault:
                failures += 1
                self._client.back_off(fault, failures)


def read_spans(elf: ElfFile, spans: Sequence[Span]) -> list[bytes]:
    """Reads the spans from a local or a remote file, up to the file's end."""
    if isinstance(elf.stream, RemoteFile):
        return elf.stream.read_spans(spans)
    starts = [min(span.offset, elf.size) for span in spans]
    return [elf.read(at, min(span.end, elf.size) - at) for at, span in zip(starts, spans)]


def read_head(reply: Reply) -> bytes:
    """Reads a reply's first 16 KiB or more. The rest of it stays in `reply.chunks`."""
    head = b""
    for chunk in reply.chunks:
        head += chunk
        if len(head) >= HEAD.size + reply.is_part:  # a part is read to its end, for reuse
            break
    return head


def _block_numbers(span: Span) -> range:
    return range(span.offset // _BLOCK, (span.end - 1) // _BLOCK + 1) if span.size > 0 else range(0)
