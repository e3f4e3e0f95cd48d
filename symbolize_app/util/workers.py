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
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import IO, Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_WORKERS = 8
_F_SETPIPE_SZ = 1031  # `fcntl` names it from Python 3.10
_WAITING_TASKS = 2  # made ahead, so that no worker waits for the next
# The path is set before any import, because `-c` puts the current folder on it.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as w; w.serve()"


def worker_count(size: int, size_per_worker: int) -> int:
    """Returns how many worker processes are worth starting for a job: none, or at least two."""
    affinity = getattr(os, "sched_getaffinity", None)  # not on macOS
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    count = min(cores, _MOST_WORKERS, size // size_per_worker)
    return count if count > 1 else 0


def map_in_order(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """Yields `function(task)` for each task, computed by that many worker processes.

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
    due: deque[Future[Callable[[], Result]]] = deque()

    def run_in_worker(task: Task) -> Callable[[], Result]:
        """Returns a function that gives the worker's result, or else runs the task when called."""
        worker = idle.get()
        try:
            result = worker.run(task)
            return lambda: result
        except Exception:
            return partial(function, task)
        finally:
            idle.put(worker)

    with ExitStack() as cleanup:
        threads = cleanup.enter_context(ThreadPoolExecutor(workers))
        for _ in range(workers):  # they are closed first, which ends the threads' waits
            idle.put(cleanup.enter_context(closing(_Worker(pickle.dumps(function)))))
        for task in tasks:
            try:
                due.append(threads.submit(run_in_worker, task))
            except RuntimeError:  # no thread can start
                yield from (future.result()() for future in due)
                due.clear()
                yield function(task)
            running = [future for future in due if not future.done()]
            if len(running) >= workers + _WAITING_TASKS:
                wait(running, return_when=FIRST_COMPLETED)
            while due and due[0].done():
                yield due.popleft().result()()
        while due:
            yield due.popleft().result()()


def in_background(step: Callable[[], Result]) -> Callable[[], Result]:
    """Starts `step` in a thread. Call the result to wait for its value, or its exception.

    Nothing else waits for the thread, so it does not hold up Ctrl-C.
    """
    from concurrent.futures import Future

    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(step())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # no thread can start
        return step
    return outcome.result


class _Worker:
    """Runs tasks in one process. Once that has failed or been closed, `run` raises at once."""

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

    def run(self, task: object) -> Any:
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

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # closes the pipes, and waits for the process
                self._process.kill()


def serve() -> None:
    """Runs a worker's loop: it answers each task, until Ctrl-C or the parent closes the pipe."""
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
