"""Running other programs so that none outlives us or reaches for a server."""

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

from symbolize_app.symbolizer.engines.protocol import EngineError
from symbolize_app.util.files import cause

ENGINE_SECONDS = 1800
_MISLEADING = ("DEBUGINFOD_", "PPROF_BINARY_PATH", "LLVM_SYMBOLIZER_OPTS")


class Finished(NamedTuple):
    exit_code: int
    output: bytes
    complaint: str  # the last line on stderr


def child_environment(**extra: str) -> dict[str, str]:
    """llvm-symbolizer would wait on $DEBUGINFOD_URLS, even under --offline."""
    return {k: v for k, v in os.environ.items() if not k.startswith(_MISLEADING)} | extra


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """When the block ends, so do the process and its children. Raises `EngineError`."""
    options.setdefault("env", child_environment())
    try:
        process = subprocess.Popen(command, start_new_session=True, **options)
    except OSError as error:
        raise EngineError(f"{Path(command[0]).name} cannot be run: {cause(error)}") from error
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)


def finished(command: Sequence[str], seconds: float, feed: bytes = b"", **options: Any) -> Finished:
    """Raises `EngineError` if it cannot start or takes too long."""
    pipe = subprocess.PIPE
    with started(command, stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        try:
            output, errors = process.communicate(feed, timeout=seconds)
        except subprocess.TimeoutExpired as error:
            name = " ".join([Path(command[0]).name, *command[1:2]])
            raise EngineError(f"`{name}` did not finish in {seconds:.0f} s") from error
    lines = errors.decode(errors="replace").splitlines()
    said = [each.strip() for each in lines if each.strip() and "--help'" not in each]
    return Finished(process.returncode, output, _without_folders(said[-1]) if said else "")


def _without_folders(complaint: str) -> str:
    """It may reach a ticket, so of each local path only the last part stays."""
    for folder in (os.path.expanduser("~"), tempfile.gettempdir()):  # these may hold spaces
        complaint = complaint.replace(f"{folder}/", "/x/") if len(folder) > 1 else complaint
    return re.sub(r"(?<![\w./])/+(?:[^\s/'\"]+/)+", ".../", complaint)[:300]
