"""Writing a file so that its final name never holds half of it."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from symbolize_app.util import utf8

PARTIAL_SUFFIX = ".partial"
_PARTIAL = re.compile(rf"(\..*\.)(\d{{1,9}})\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)}", re.DOTALL)


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename. On any error `path` is left as it was.

    A symbolic link at `path` is replaced, not followed. Raises `OSError`.
    """
    with _partial_beside(path) as partial:
        with partial.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, for what will take its place. Raises `OSError`."""
    with _partial_beside(path) as folder:
        folder.mkdir(0o700)
        yield folder


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with replacing(path, mode) as stream:
        stream.write(data)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def cause(error: OSError) -> str:
    """The reason without the path, which would leak this machine's folders into a run record."""
    return "the disk is full" if is_disk_full(error) else (error.strerror or str(error)).lower()


def local_name(name: str) -> str:
    """A member's name as a file name: its UTF-8 bytes, where the locale cannot spell it."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(utf8.encode(name))
    return re.sub(r'[:*?"<>|]', "_", name) if sys.platform == "win32" else name


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    partial = _new_partial(path)
    try:
        yield partial
    except OSError as error:
        if error.filename == str(partial):  # a name that the user never gave
            error.filename = str(path)
        raise
    finally:
        _remove(partial)


def _new_partial(path: Path) -> Path:
    """A killed writer cannot clean up, so the next writer of that name does."""
    prefix = f".{path.name[:50]}."  # short enough for any file system, at four bytes a character
    for name, pid in _partials_in(path.parent).pop(prefix, ()):
        if not _is_running(pid):
            _remove(path.with_name(name))
    return path.with_name(f"{prefix}{os.getpid()}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")


@lru_cache(maxsize=1024)
def _partials_in(folder: Path) -> dict[str, list[tuple[str, int]]]:
    """Names and writers by prefix. Listed once, as a folder may get thousands of outputs."""
    partials: dict[str, list[tuple[str, int]]] = {}
    with suppress(OSError), os.scandir(folder) as scan:
        for match in filter(None, (_PARTIAL.fullmatch(each.name) for each in scan)):
            partials.setdefault(match[1], []).append((match[0], int(match[2])))
    return partials


def _remove(partial: Path) -> None:
    try:
        partial.unlink(missing_ok=True)
    except OSError:
        import shutil

        shutil.rmtree(partial, ignore_errors=True)


def _is_running(pid: int) -> bool:
    if sys.platform == "win32":  # there, signal 0 is Ctrl-C
        return True
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # another user's
        pass
    return True
