"""Writing a file so that its final name never holds half of it."""

from __future__ import annotations

import errno
import glob
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename. On any error `path` is left as it was.

    A symbolic link at `path` is replaced, not followed. Raises `OSError`.
    """
    prefix = f".{path.name[:50]}."  # short enough for any file system, at four bytes a character
    _remove_abandoned(path.parent, prefix)
    partial = path.with_name(f"{prefix}{os.getpid()}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with replacing(path, mode) as stream:
        stream.write(data)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def cause(error: OSError) -> str:
    """The reason without the path, which would leak this machine's folders into a run record."""
    return "the disk is full" if is_disk_full(error) else (error.strerror or str(error)).lower()


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """A killed writer cannot clean up, so the next writer of that name does."""
    for partial in folder.glob(f"{glob.escape(prefix)}*{PARTIAL_SUFFIX}"):
        with suppress(OSError, ValueError, OverflowError):
            if not _is_running(int(partial.name.split(".")[-3])):
                partial.unlink()


def _is_running(pid: int) -> bool:
    if sys.platform == "win32":  # there, signal 0 is Ctrl-C
        return True
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
