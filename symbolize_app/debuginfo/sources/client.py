"""Talks to one server for a whole run: retries, gives up on it, counts bytes and cancels."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from symbolize_app.debuginfo.sources import Reply, Span, Transport, Version
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

FIRST_BACKOFF = 0.5  # seconds; it doubles
_LEAST_PATIENCE = 30.0
_UNWIND_SECONDS = 0.3

T = TypeVar("T")


class Client:
    def __init__(self, server: Server, settings: Settings, progress: Progress) -> None:
        self.server, self.settings, self.progress = server, settings, progress
        self.received: Counter[str] = Counter()  # bytes, by build ID
        self._transport: Transport | None = None
        self._given_up: Problem | None = None
        self._failing_since: float | None = None
        self._cancelled = threading.Event()
        self._replies: list[Reply] = []
        self._state = threading.Condition()

    @contextmanager
    def open(
        self,
        build_id: str,
        what: str,
        span: Span | None = None,
        version: Version | None = None,
        patience: float | None = None,
    ) -> Iterator[Reply]:
        """Requests `buildid/<build_id>/<what>` once. Raises `SourceError` or `Cancelled`.

        `patience` is a shorter timeout. If that runs out, the server is not given up on.
        """
        key = f"buildid/{build_id}/{what}"
        try:
            with self._connect().open(key, span, version, patience) as reply:
                with self._state:
                    self._replies.append(reply)
                    self._failing_since = None
                try:
                    self.check_cancelled()
                    yield replace(reply, chunks=self._until_cancelled(reply.chunks))
                finally:
                    with self._state:
                        self.received[build_id] += reply.received()
                        self._replies.remove(reply)
                        self._state.notify_all()
        except SourceError as fault:
            self.check_cancelled()
            if isinstance(fault, Unreachable) and not patience:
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
        seconds = max(fault.retry_after or 0, FIRST_BACKOFF * 2 ** min(failures - 1, 6))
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

    def tell_failure(self, name: str, artifact: str, error: SourceError) -> None:
        details = {"name": name, "artifact": artifact}
        self.progress.detail(Problem(Fault.ABOUT, details=details, causes=(error.problem,)))

    def check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("the run has ended")

    def cancel(self) -> None:
        """Aborts every transfer. A thread that still waits for a reply is left to time out."""
        self._cancelled.set()
        with self._state:
            for reply in self._replies:
                reply.abort()

    def close(self, deadline: float) -> None:
        """Waits until `deadline` for the aborted transfers to release their locks."""
        with self._state:
            self._state.wait_for(lambda: not self._replies, max(deadline - time.monotonic(), 0))
            if self._transport:
                self._transport.close()

    def _until_cancelled(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.check_cancelled()
            yield chunk
        self.check_cancelled()  # an aborted reply of unknown length looks complete

    def _connect(self) -> Transport:
        with self._state:
            self.check_cancelled()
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


def cancel_all(clients: Collection[Client]) -> None:
    """Aborts all transfers within a fraction of a second, so that Ctrl-C takes effect at once."""
    for client in clients:
        client.cancel()
    deadline = time.monotonic() + _UNWIND_SECONDS
    for client in clients:
        client.close(deadline)
