"""How the library tells what it is doing. The command line draws it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

from symbolize_app.util.problems import Problem

FETCHING = ("fetching", "fetched")
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 2.0, 5.0


class Progress(Protocol):
    """Safe to call from any thread. A `Problem` is shown in words."""

    def step(self, message: str | Problem) -> None:
        """Something that the user waits for. Hidden by `-q`."""

    def detail(self, message: str | Problem) -> None:
        """A decision or a rejection. Shown by `-v`."""

    def notice(self, message: str | Problem) -> None:
        """Nothing is off, but the user must know. Shown even with `-q`."""

    def warn(self, message: str | Problem) -> None:
        """Something is off, and the run goes on."""

    def transfer(
        self, label: str, total: int | None, done: int = 0, verbs: tuple[str, str] = FETCHING
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Work on `total` bytes, resumed at `done`. Call the result with each new count."""


class Silent:
    def step(self, message: str | Problem) -> None:
        pass

    def detail(self, message: str | Problem) -> None:
        pass

    def notice(self, message: str | Problem) -> None:
        pass

    def warn(self, message: str | Problem) -> None:
        pass

    @contextmanager
    def transfer(
        self, label: str, total: int | None, done: int = 0, verbs: tuple[str, str] = FETCHING
    ) -> Iterator[Callable[[int], None]]:
        yield lambda count: None


@contextmanager
def waiting(progress: Progress, what: str, total: int = 0) -> Iterator[Callable[[], None]]:
    """Says what a step is doing once it has taken two seconds, and every few seconds after that.

    A step of `total` parts calls the result after each part.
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

    thread = threading.Thread(target=tell, daemon=True)
    with suppress(RuntimeError):  # no thread can start
        thread.start()
    try:
        yield advance
    finally:
        ended.set()
        if thread.is_alive():
            thread.join()
