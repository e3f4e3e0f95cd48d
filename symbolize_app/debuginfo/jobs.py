"""Runs downloads in the background: a bounded number at once, and none that holds up the exit.

`ThreadPoolExecutor` joins its threads at exit, so one stalled socket would make Ctrl-C hang.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

GRACE_SECONDS = 5.0
_THREADS_PER_LANE = 4
_UNWIND_SECONDS = 0.3

T = TypeVar("T")


@dataclass
class _Lane:
    threads: int = 0
    queue: deque[tuple[Callable[[], Any], Future[Any]]] = field(default_factory=deque)
    last_active: float = 0.0


class Jobs:
    """Runs needed and optional jobs on separate threads, so the optional ones delay no others."""

    def __init__(self) -> None:
        self._needed, self._optional = _Lane(), _Lane()
        self._state = threading.Condition()
        self._optional_since: dict[Future[Any], float] = {}
        self._held_up = 0.0

    def submit(self, work: Callable[[], T], optional: bool) -> Future[T]:
        job: Future[T] = Future()
        lane = self._optional if optional else self._needed
        with self._state:
            if optional:
                self._optional_since[job] = time.monotonic()
            lane.queue.append((work, job))
            if lane.threads < _THREADS_PER_LANE:
                lane.threads += 1
                threading.Thread(target=self._work, args=(lane,), daemon=True).start()
        return job

    def wait(self, job: Future[Any]) -> bool:
        """Waits for a job and raises its error. Returns False if it gave up on an optional job.

        An optional job may take `GRACE_SECONDS` from its start, or from the end of the needed jobs
        if that is later. All optional jobs together delay the caller by no more than that.
        """
        if job in self._optional_since:
            with self._state:
                self._state.wait_for(lambda: job.done() or not self._needed.threads)
                now = time.monotonic()
                since = max(self._optional_since[job], self._needed.last_active)
                self._state.wait_for(job.done, GRACE_SECONDS - max(now - since, self._held_up))
                self._held_up += time.monotonic() - now
            if not job.done():
                return False
        job.result()
        return True

    def close(self) -> None:
        """Drops the queued jobs, and gives the aborted ones a moment to release their locks."""
        with self._state:
            self._needed.queue.clear()
            self._optional.queue.clear()
            self._state.wait_for(
                lambda: not (self._needed.threads or self._optional.threads), _UNWIND_SECONDS
            )

    def _work(self, lane: _Lane) -> None:
        while True:
            with self._state:
                self._state.notify_all()
                lane.last_active = time.monotonic()
                if not lane.queue:
                    lane.threads -= 1
                    return
                work, job = lane.queue.popleft()
            try:
                job.set_result(work())
            except BaseException as error:  # raised again in the thread that waits
                job.set_exception(error)
