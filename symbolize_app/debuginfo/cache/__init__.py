"""Manages the cache folder, which has an entry of files, notes and locks for each scope and build.

A scope says where an entry came from: `trusted`, or a server that only a dump named. That keeps
such a server from affecting the names of any other dump.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import platformdirs

from symbolize_app.util.errors import UsageError
from symbolize_app.util.files import cause, is_disk_full, write_atomically
from symbolize_app.util.units import parse_size

if TYPE_CHECKING:
    from filelock import BaseFileLock

TRUSTED_SCOPE = "trusted"
SCOPE = re.compile(rf"{TRUSTED_SCOPE}|server-[0-9a-f]+")
BUILD_ID = re.compile(r"[0-9a-f]+")
NOTE_SUFFIX = ".note"
LAST_USED = "used"

_LAYOUT_VERSION = "builds-v1"
_NOTE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_DIGEST_BYTES = 32
_LEASE_SUFFIX = ".lease"


class Cache:
    """Several threads and processes may share it. It raises `UsageError` for an unusable folder."""

    def __init__(self, folder: Path | None = None) -> None:
        named = folder or os.environ.get("SYMBOLIZE_CACHE")
        try:
            self.limit = parse_size(os.environ.get("SYMBOLIZE_CACHE_SIZE") or "20GB")
            self.folder = _writable(Path(named).absolute()) if named else _default_folder()
        except ValueError as error:
            raise UsageError(f"$SYMBOLIZE_CACHE_SIZE: {error}") from error
        except OSError as error:
            raise UsageError(
                f"cannot use {named or 'any folder'} as the cache: {cause(error)}; "
                "name another folder with --cache"
            ) from error
        self.root = self.folder / _LAYOUT_VERSION

    def entry(self, scope: str, build_id: str) -> Path:
        """Returns the entry's folder, which need not exist."""
        if not (SCOPE.fullmatch(scope) and BUILD_ID.fullmatch(build_id)):
            raise ValueError(f"{scope!r} and {build_id!r} do not name a cache entry")
        return self.root / scope / build_id

    def read_note(self, scope: str, build_id: str, name: str) -> bytes | None:
        """Returns a note, or None if it is absent or damaged, and marks the entry as used."""
        path = self._note(scope, build_id, name)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        _mark_used(path.parent)
        digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return data if hashlib.sha256(data).digest() == digest else None

    def write_note(self, scope: str, build_id: str, name: str, data: bytes) -> None:
        """Writes a note atomically. A failure is ignored, because a note only saves time."""
        path = self._note(scope, build_id, name)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, hashlib.sha256(data).digest() + data)
            _mark_used(path.parent)

    @contextmanager
    def locked(self, scope: str, build_id: str) -> Iterator[None]:
        """Locks the entry's notes for one writer, unless the entry cannot be written anyway."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(self.exclusive(scope, build_id, "notes"))
            yield

    @contextmanager
    def exclusive(
        self, scope: str, build_id: str, purpose: str, on_wait: Callable[[], None] = lambda: None
    ) -> Iterator[Path]:
        """Yields the entry's folder to one holder at a time for each purpose. Raises `OSError`."""
        with self.in_use(scope, build_id) as entry:
            path = entry / f"{purpose}.lock"
            if _is_held(path):
                on_wait()
            with _lock(path):
                yield entry

    @contextmanager
    def in_use(self, scope: str, build_id: str) -> Iterator[Path]:
        """Yields the entry's folder, and keeps it from being pruned. Raises `OSError`.

        The lease is a file lock, so it ends when its process is killed.
        """
        entry = self.entry(scope, build_id)
        path = entry / f"{os.urandom(8).hex()}{_LEASE_SUFFIX}"
        lease = _lock(path)
        with self.leases_frozen():
            entry.mkdir(parents=True, exist_ok=True)
            lease.acquire()
        try:
            _mark_used(entry)
            yield entry
        finally:
            lease.release()
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def leases_frozen(self) -> Iterator[None]:
        """Keeps any entry from coming into use until the block ends. Raises `OSError`."""
        self.root.mkdir(parents=True, exist_ok=True)
        with _lock(self.root / "leases.lock"):
            yield

    def _note(self, scope: str, build_id: str, name: str) -> Path:
        if not _NOTE_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a note")
        return self.entry(scope, build_id) / f"{name}{NOTE_SUFFIX}"


def is_in_use(entry: Path) -> bool:
    """Tells whether a live process holds a lease on the entry. Call it under `leases_frozen`."""
    for path in entry.glob(f"*{_LEASE_SUFFIX}"):
        if _is_held(path):
            return True
        path.unlink(missing_ok=True)  # its holder was killed
    return False


def _lock(path: Path) -> BaseFileLock:
    from filelock import FileLock  # slow to import, and only a writer needs it

    return FileLock(path, thread_local=False)  # a lease outlives the thread that took it


def _is_held(path: Path) -> bool:
    with suppress(TimeoutError), _lock(path).acquire(blocking=False):
        return False
    return True


def _mark_used(entry: Path) -> None:
    with suppress(OSError):
        (entry / LAST_USED).touch()


def _default_folder() -> Path:
    with suppress(OSError, RuntimeError):
        folder = platformdirs.user_cache_path("symbolize")
        if folder.is_absolute():  # without a home, `~` stays as it is
            return _writable(folder)
    with suppress(OSError, AttributeError):
        folder = Path(tempfile.gettempdir(), f"symbolize-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()  # anyone could have made it first, to plant names
        if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
            return _writable(folder)
    return Path(tempfile.mkdtemp(prefix="symbolize-cache-"))


def _writable(folder: Path) -> Path:
    root = folder / _LAYOUT_VERSION
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root) as probe:
            _check_locks(probe)
    except OSError as error:
        if not is_disk_full(error):  # local files still work, and a download will say so itself
            raise
    return folder


def _check_locks(probe: IO[bytes]) -> None:
    """Raises `OSError` on a file system without locks, where filelock 3.19 would wait for ever."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise OSError(error.errno, "its file system has no locks") from error
