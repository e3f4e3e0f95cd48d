"""Spreads pure-Python work over the cores.

A worker is a new interpreter that is given our `sys.path` and speaks pickle over its pipes.
`multiprocessing` would either fork beside the download threads, or run the zipapp's `__main__`
again in every child.
"""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO, TypeVar, cast

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_WORKERS = 8
_F_SETPIPE_SZ = 1031  # `fcntl` names it from Python 3.10
_WAITING_TASKS = 2  # made ahead, so that no worker waits for the next
# The path is set before any import, because `-c` puts the current folder on it.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as w; w.serve()"


def worker_count(size: int, size_per_worker: int) -> int:
    """Returns how many workers a job of that size repays: 0, or 2 up to the usable cores."""
    affinity = getattr(os, "sched_getaffinity", None)  # not on macOS
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    count = min(cores, _MOST_WORKERS, size // size_per_worker)
    return count if count > 1 else 0


def map_unordered(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """Yields `function(task)` for each task, in the order in which they finish.

    `function` is pickled once for each worker, so a callable object keeps its state from task
    to task. Tasks are drawn only as workers come free. With no workers, or where one cannot
    start, dies or raises, the task runs in the calling thread, and so raises there.
    """
    if not workers:
        yield from map(function, tasks)
        return

    from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
    from queue import SimpleQueue

    idle: SimpleQueue[_Worker] = SimpleQueue()
    running: dict[Future[Result], Task] = {}

    def run_in_worker(task: Task) -> Result:
        worker = idle.get()
        try:
            return cast(Result, worker.run(task))
        finally:
            idle.put(worker)

    def finish_some() -> Iterator[Result]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            task = running.pop(future)
            yield function(task) if future.exception() else future.result()

    started: list[_Worker] = []
    threads = ThreadPoolExecutor(workers)
    try:
        for _ in range(workers):
            started.append(_Worker(pickle.dumps(function)))
            idle.put(started[-1])
        for task in tasks:
            try:
                running[threads.submit(run_in_worker, task)] = task
            except RuntimeError:  # no thread can start
                yield function(task)
            if len(running) >= workers + _WAITING_TASKS:
                yield from finish_some()
        while running:
            yield from finish_some()
    finally:
        for worker in started:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in started:
            worker.close()


def map_in_order(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """Works like `map_unordered`, but holds each result back until those before it are there."""
    early: dict[int, Result] = {}
    due = 0
    with closing(map_unordered(partial(_numbered, function), enumerate(tasks), workers)) as results:
        for number, result in results:
            early[number] = result
            while due in early:
                yield early.pop(due)
                due += 1


def _numbered(function: Callable[[Task], Result], task: tuple[int, Task]) -> tuple[int, Result]:
    return task[0], function(task[1])


def in_background(step: Callable[[], Result]) -> Callable[[], Result]:
    """Starts `step` in a thread. Call the result to wait for its value, or its exception.

    Nothing else waits for the thread, so it does not hold up Ctrl-C.
    """
    values: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            values.append(step())
        except BaseException as error:
            errors.append(error)

    def wait() -> Result:
        thread.join()
        if errors:
            raise errors[0]
        return values[0]

    thread = threading.Thread(target=run, daemon=True)
    try:
        thread.start()
    except RuntimeError:  # no thread can start
        return step
    return wait


class _Worker:
    """One process. Once it has failed, `run` raises at once."""

    def __init__(self, pickled_function: bytes) -> None:
        import subprocess

        self._unsent = pickled_function
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable or "", "-S", "-c", _PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # a failed task fails again here, where it is reported
            )

    def run(self, task: object) -> object:
        process = self._process
        if not (process and process.stdin and process.stdout) or process.poll() is not None:
            raise ChildProcessError
        try:
            process.stdin.write(self._unsent)
            self._unsent = b""
            _send(task, process.stdin)
            return pickle.load(process.stdout)
        except BaseException:
            process.kill()  # its pipes may hold half a message
            process.wait()
            raise

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # closes the pipes
                self._process.wait()


def serve() -> None:
    """A worker's main loop. It ends with Ctrl-C, or when its parent closes the pipe."""
    tasks, results = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    if sys.platform == "linux":  # megabytes take fewer turns through a wider pipe
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(tasks, _F_SETPIPE_SZ, 1 << 20)
            fcntl.fcntl(results, _F_SETPIPE_SZ, 1 << 20)
    function = pickle.load(tasks)
    gc.set_threshold(100_000)  # at the default of 700, the collector takes a tenth of the time
    while True:
        _send(function(pickle.load(tasks)), results)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
