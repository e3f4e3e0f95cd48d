"""Runs one step on another core, in a forked child that shares this process's memory.

Unlike a worker, it needs no copy of the sample table. Only the step's result comes back.
"""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

_T = TypeVar("_T")


@contextmanager
def in_child(step: Callable[[], _T], is_worth_it: bool = True) -> Iterator[Callable[[], _T]]:
    """Gives a function to call once, for the result. The child ends with the block.

    Where there is no child, or it fails, that function runs the step here, and so raises here.
    """
    # A lock that another thread holds would stay locked in the child.
    if not (is_worth_it and hasattr(os, "fork") and threading.active_count() == 1):
        yield step
        return
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answer:
        with os.fdopen(writing, "wb") as pipe:
            child = None
            with suppress(OSError):
                child = os.fork()
            if child == 0:
                try:
                    answer.close()
                    pickle.dump(step(), pipe, pickle.HIGHEST_PROTOCOL)
                    pipe.flush()
                finally:
                    os._exit(0)  # the parent's files and handlers are not ours to close or run

        def result() -> _T:
            with suppress(EOFError, pickle.UnpicklingError):
                return cast(_T, pickle.load(answer))
            return step()

        try:
            yield result
        finally:
            answer.close()
            if child:
                with suppress(OSError):  # as where SIGCHLD is ignored
                    os.kill(child, signal.SIGTERM)
                    os.waitpid(child, 0)
