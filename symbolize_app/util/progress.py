"""Lets the library say what it is doing, without printing. The command line draws it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from symbolize_app.util.problems import Problem
from symbolize_app.util.workers import in_background

FETCHING = ("fetching", "fetched")
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 2.0, 5.0


class Progress:
    """Takes messages from any thread. This base class shows none of them."""

    def step(self, message: str | Problem) -> None:
        """Reports something that the user waits for. `-q` hides it."""

    def detail(self, message: str | Problem) -> None:
        """Reports a decision or a rejection. Only `-v` shows it."""

    def notice(self, message: str | Problem) -> None:
        """Reports something that is not wrong, but that the user must see even with `-q`."""

    def warn(self, message: str | Problem) -> None:
        """Reports something that is wrong, but does not stop the run."""

    def transfer(
        self, label: str, total: int | None, done: int = 0, verbs: tuple[str, str] = FETCHING
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Shows a progress bar from `done` to `total` bytes. Call what it yields to add bytes."""
        return nullcontext(lambda count: None)


@contextmanager
def waiting(progress: Progress, what: str, total: int = 0) -> Iterator[Callable[[], None]]:
    """Reports that `what` is still running, after two seconds and then every five.

    It yields a function to call after each of the step's `total` parts.
    """
    ended, done = threading.Event(), 0

    def advance() -> None:
        nonlocal done
        done += 1

    def tell() -> None:
        seconds = _QUIET_SECONDS
        while not ended.wait(seconds):
            progress.step(f"{what}: {done:,} of {total:,} done" if total > 1 else f"{what}...")
            seconds = _SECONDS_BETWEEN_LINES

    finish_telling = in_background(tell)
    try:
        yield advance
    finally:
        ended.set()
        finish_telling()
