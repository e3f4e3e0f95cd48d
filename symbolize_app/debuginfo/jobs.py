"""Downloads in the background: a bounded number at once, and none that can hold up the exit.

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

from symbolize_app.debuginfo.problems import Cancelled

GRACE_SECONDS = 5.0

T = TypeVar("T")


@dataclass
class _Lane:
    width: int
    threads: int = 0
    queue: deque[tuple[Callable[[], Any], Future[Any]]] = field(default_factory=deque)


class Jobs:
    """Optional jobs have threads of their own, so they never keep the others waiting."""

    def __init__(self) -> None:
        self._needed, self._optional = _Lane(4), _Lane(4)
        self._state = threading.Condition()
        self._optional_since: dict[Future[Any], float] = {}
        self._needed_until = self._held_up = 0.0
        self._closed = False

    def submit(self, work: Callable[[], T], optional: bool) -> Future[T]:
        future: Future[T] = Future()
        lane = self._optional if optional else self._needed
        with self._state:
            if optional:
                self._optional_since[future] = time.monotonic()
            lane.queue.append((work, future))
            if lane.threads < lane.width:
                lane.threads += 1
                threading.Thread(target=self._work, args=(lane,), daemon=True).start()
        return future

    def wait(self, future: Future[Any]) -> bool:
        """Waits for the job. Returns False if it is optional and has taken too long.

        Each optional job has `GRACE_SECONDS` from its own start or the end of the needed jobs,
        whichever is later. All together hold up the caller for no longer than that.
        """
        with self._state:
            while not future.done():
                if self._closed:
                    raise Cancelled("the run has ended")
                if future not in self._optional_since or self._needed.threads:
                    self._state.wait()
                    continue
                now = time.monotonic()
                since = max(self._optional_since[future], self._needed_until)
                left = GRACE_SECONDS - max(now - since, self._held_up)
                if left <= 0:
                    return False
                self._state.wait(left)
                self._held_up += time.monotonic() - now
        return True

    def close(self) -> None:
        with self._state:
            self._closed = True
            self._state.notify_all()

    def _work(self, lane: _Lane) -> None:
        while job := self._next(lane):
            work, future = job
            try:
                future.set_result(work())
            except BaseException as error:  # raised again in the thread that waits
                future.set_exception(error)

    def _next(self, lane: _Lane) -> tuple[Callable[[], Any], Future[Any]] | None:
        with self._state:
            self._state.notify_all()
            if lane.queue and not self._closed:
                return lane.queue.popleft()
            lane.threads -= 1
            if lane is self._needed:
                self._needed_until = time.monotonic()
            return None
