"""Writes files atomically, so that a crash never leaves half of one under its final name."""

from __future__ import annotations

import errno
import functools
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from symbolize_app.util import utf8

_NOT_OWNER = "only root could keep its owner, group and attributes; write a copy with -o"
_CONTENT_SIGNATURES = {"security.ima", "security.evm"}  # would be false for other content
_PARTIAL = re.compile(r"(\..*\.)(\d{1,9})\.[0-9a-f]{8}\.partial", re.DOTALL)


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Writes beside `path`, syncs, then renames. On any error `path` is left as it was.

    A symbolic link at `path` is replaced, not followed. The new file never allows more than
    `mode` does, even while it is written. Raises `OSError`.
    """
    opener = functools.partial(os.open, mode=0o666 if mode is None else mode & 0o777)
    with _partial_beside(path) as partial:
        with open(partial, "x+b", opener=opener) as stream:
            if mode is not None:
                partial.chmod(mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)


@contextmanager
def replacing_like(path: Path, original: Path) -> Iterator[BinaryIO]:
    """Works like `replacing`, and gives the new file the owner, mode and attributes of `original`.

    Only root may give a file away. For anyone else, replacing another user's file raises
    `PermissionError`, and a copy of it under a new name keeps only its owner's permissions.
    """
    with replacing(path, 0o600) as stream:
        try:
            _copy_attributes(original, stream.fileno(), 0o777)
        except OSError:  # also where the other file system cannot hold the attributes
            if path.exists() and path.samefile(original):
                raise PermissionError(errno.EPERM, _NOT_OWNER) from None
            os.fchmod(stream.fileno(), original.stat().st_mode & 0o700)
            yield stream
        else:
            yield stream
            stream.flush()  # a write clears the set-user-ID bit and the file's capabilities
            _copy_attributes(original, stream.fileno(), 0o7777)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yields a new hidden folder beside `path`, and deletes it afterwards. Raises `OSError`."""
    with _partial_beside(path) as folder:
        folder.mkdir(0o700)
        yield folder


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with replacing(path, mode) as stream:
        stream.write(data)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def cause(error: Exception) -> str:
    """Returns an error's reason without its path, which would leak into a run record."""
    if not isinstance(error, OSError):
        return str(error)
    return "the disk is full" if is_disk_full(error) else (error.strerror or str(error)).lower()


def local_name(name: str) -> str:
    """Turns an archive member's name into a file name that this system accepts."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(utf8.encode(name))
    return re.sub(r'[:*?"<>|]', "_", name) if sys.platform == "win32" else name


def _copy_attributes(original: Path, copy: int, mode_bits: int) -> None:
    if sys.platform == "win32":
        return
    wanted, found = original.stat(), os.fstat(copy)
    if (wanted.st_uid, wanted.st_gid) != (found.st_uid, found.st_gid):
        os.fchown(copy, wanted.st_uid, wanted.st_gid)
    if sys.platform == "linux":  # these hold access lists, capabilities and SELinux labels
        values, present = _extended_attributes(original), _extended_attributes(copy)
        for name in present.keys() - values.keys():  # inherited from the folder
            os.removexattr(copy, name)
        for name, value in values.items() - present.items():
            os.setxattr(copy, name, value)
    os.fchmod(copy, wanted.st_mode & mode_bits)


def _extended_attributes(file: Path | int) -> dict[str, bytes]:
    try:
        names = set(os.listxattr(file)) - _CONTENT_SIGNATURES
    except OSError:  # the file system has none
        return {}
    return {name: os.getxattr(file, name) for name in names}


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    """Yields a temporary name beside `path`. It also removes any that a killed process left."""
    prefix = f".{path.name[:50]}."  # short enough for any file system, at four bytes a character
    for name, pid in _partials_in(path.parent).pop(prefix, ()):
        if not _is_running(pid):
            _remove(path.with_name(name))
    partial = path.with_name(f"{prefix}{os.getpid()}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
    except OSError as error:
        if error.filename == str(partial):  # a name that the user never gave
            error.filename = str(path)
        raise
    finally:
        _remove(partial)


@functools.lru_cache(maxsize=1024)
def _partials_in(folder: Path) -> dict[str, list[tuple[str, int]]]:
    """Lists a folder's `.NAME.PID.RANDOM.partial` files with their PIDs, grouped by `.NAME.`.

    The result is cached, because one folder may get thousands of outputs.
    """
    partials: dict[str, list[tuple[str, int]]] = {}
    with suppress(OSError), os.scandir(folder) as scan:
        for match in filter(None, (_PARTIAL.fullmatch(entry.name) for entry in scan)):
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
