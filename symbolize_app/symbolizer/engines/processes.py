"""Runs other programs so that none outlives this one or contacts a debuginfod server."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.util.files import cause

_ERROR_LINE = re.compile(r"error\b", re.IGNORECASE)
_HINT_LINE = re.compile(r"--help'|^View build details")
_MISLEADING = ("DEBUGINFOD_", "PPROF_BINARY_PATH", "LLVM_SYMBOLIZER_OPTS")


class ToolResult(NamedTuple):
    exit_code: int
    output: bytes
    complaint: str  # the line of stderr that says what went wrong


def child_environment(**extra: str) -> dict[str, str]:
    """Returns our environment plus `extra`, without tool settings such as $DEBUGINFOD_URLS."""
    return {k: v for k, v in os.environ.items() if not k.startswith(_MISLEADING)} | extra


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a process, and kills it and its children on exit. Raises `EngineError`."""
    options.setdefault("env", child_environment())
    try:
        process = subprocess.Popen(command, start_new_session=True, **options)
    except OSError as error:
        tool = Path(command[0]).name
        raise EngineError.of(EngineProblem.CANNOT_START, tool=tool, cause=cause(error)) from error
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(OSError):
                    if hasattr(os, "killpg"):
                        os.killpg(process.pid, signal.SIGKILL)
                    else:  # Windows
                        process.kill()


def run_tool(
    command: Sequence[str], seconds: float, feed: bytes = b"", **options: Any
) -> ToolResult:
    """Runs a program with `feed` as stdin. Raises `EngineError` only on timeout or failed start."""
    pipe = subprocess.PIPE
    with started(command, stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        try:
            output, errors = process.communicate(feed, timeout=seconds)
        except subprocess.TimeoutExpired as error:
            tool = " ".join([Path(command[0]).name, *command[1:2]])
            raise EngineError.of(
                EngineProblem.TIMED_OUT, tool=tool, seconds=round(seconds)
            ) from error
    return ToolResult(process.returncode, output, _complaint(errors.decode(errors="replace")))


def _complaint(stderr: str) -> str:
    """Returns the last line that opens with "error", or else the last one that is no hint."""
    lines = [line for line in map(str.strip, stderr.splitlines()) if line]
    said = list(filter(_ERROR_LINE.match, lines)) or [n for n in lines if not _HINT_LINE.search(n)]
    complaint = said[-1] if said else ""
    # Each local path is cut down to its last part, as the text may reach a ticket.
    for folder in (os.path.expanduser("~"), tempfile.gettempdir()):  # these may hold spaces
        complaint = complaint.replace(f"{folder}/", "/x/") if len(folder) > 1 else complaint
    return re.sub(r"(?<![\w./])/+(?:[^\s/'\"]+/)+", ".../", complaint)[:300]
