"""Talks to one server for a whole run: retries, gives up on it, counts bytes and cancels."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from symbolize_app.debuginfo.problems import (
    Cancelled,
    Declined,
    Fault,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.settings import NamedBy, Server, Settings
from symbolize_app.debuginfo.sources import Reply, Request, Transport
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

FIRST_BACKOFF = 0.5  # seconds; it doubles
_LEAST_PATIENCE = 30.0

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
                details = {"seconds": fault.retry_after}
                self._given_up = Problem(Fault.LONG_WAIT, details=details, causes=(fault.problem,))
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
        """Imports the transport only now, so that a run from the cache does not load urllib3."""
        if self.server.scheme == "s3":
            from symbolize_app.debuginfo.sources.s3 import S3Transport

            return S3Transport(self.server, self.settings, self.progress)
        from symbolize_app.debuginfo.sources.http import HttpTransport

        return HttpTransport(self.server, self.settings)
