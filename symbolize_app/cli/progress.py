"""Shows progress on stderr: as bars on a terminal, and as plain lines elsewhere."""

from __future__ import annotations

import argparse
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import cast

from symbolize_app.report.text import printable
from symbolize_app.util.problems import Problem, describe
from symbolize_app.util.progress import FETCHING, Progress
from symbolize_app.util.units import format_size

_SECONDS_BETWEEN_LINES = 5
_DRAWING = threading.RLock()
_BAR = "{desc} {percentage:3.0f}% |{bar:20}| {n_fmt}B of {total_fmt}B, {rate_fmt}, {remaining} left"


class TerminalProgress(Progress):
    """Shows only notices and warnings under -q, and details too under -v."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._verbosity = args.verbose - args.quiet
        self._lock = threading.Lock()
        self._write: Callable[[str], None] = lambda line: print(line, file=sys.stderr)

    def step(self, message: str | Problem) -> None:
        if self._verbosity >= 0:
            self._say(message)

    def detail(self, message: str | Problem) -> None:
        if self._verbosity > 0:
            self._say(message, "  ")

    def notice(self, message: str | Problem) -> None:
        self._say(message)

    def warn(self, message: str | Problem) -> None:
        self._say(message, "warning: ")

    def transfer(
        self, label: str, total: int | None, done: int = 0, verbs: tuple[str, str] = FETCHING
    ) -> AbstractContextManager[Callable[[int], None]]:
        if self._verbosity < 0:
            return super().transfer(label, total, done)
        draw = self._bar if sys.stderr.isatty() else self._lines
        return draw(printable(label), total, done, verbs)

    def _say(self, message: str | Problem, prefix: str = "") -> None:
        if isinstance(message, Problem):
            message = describe(message)
        with self._lock, suppress(OSError):  # a closed stderr is no reason to lose the results
            self._write(printable(prefix + message))

    @contextmanager
    def _bar(
        self, label: str, total: int | None, done: int, verbs: tuple[str, str]
    ) -> Iterator[Callable[[int], None]]:
        from tqdm import tqdm

        tqdm.set_lock(_DRAWING)  # its own lock starts a multiprocessing helper on macOS
        self._write = lambda line: tqdm.write(line, file=sys.stderr)
        with tqdm(
            desc=label,
            total=total,
            initial=done,
            unit="B",
            unit_scale=True,
            leave=False,
            bar_format=_BAR if total else None,
        ) as bar:
            yield cast("Callable[[int], None]", bar.update)
        self.step(f"{verbs[1]} {label}, {format_size(bar.n)}")

    @contextmanager
    def _lines(
        self, label: str, total: int | None, done: int, verbs: tuple[str, str]
    ) -> Iterator[Callable[[int], None]]:
        size = format_size(total) if total else "size unknown"
        self.step(f"{verbs[0]} {label}, {size}" + (f", from {format_size(done)}" if done else ""))
        started = said = time.monotonic()
        received = 0

        def advance(count: int) -> None:
            nonlocal received, said
            received += count
            if (now := time.monotonic()) - said >= _SECONDS_BETWEEN_LINES:
                said, rate = now, max(received, 1) / (now - started)
                left = f" of {size}, {(total - done - received) / rate:.0f} s left" if total else ""
                self.step(f"  {label}: {format_size(rate)}/s, {format_size(done + received)}{left}")

        yield advance
