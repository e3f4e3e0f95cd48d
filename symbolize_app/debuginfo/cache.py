"""Manages the cache folder, which has an entry of files, notes and locks for each scope and build.

A scope says where an entry came from: `trusted`, or a server that only a dump named. That keeps
such a server from affecting the names of any other dump.

`Cache` locks and prunes the entries, `Notes` remembers what servers said, and `Store` keeps the
downloaded ELF files.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import platformdirs

from symbolize_app.binary.elf import BadElf
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.debug_file import (
    Candidate,
    Contents,
    Symbols,
    Wanted,
    accept,
    checksum,
)
from symbolize_app.debuginfo.sources import Span, Version
from symbolize_app.util.files import cause, is_disk_full, write_atomically
from symbolize_app.util.problems import UsageError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import parse_size

if TYPE_CHECKING:
    from filelock import BaseFileLock

TRUSTED_SCOPE = "trusted"
PARTIAL_SUFFIX = ".download"

_LAYOUT_VERSION = "builds-v1"
_SCOPE = re.compile(rf"{TRUSTED_SCOPE}|server-[0-9a-f]+")
_BUILD_ID = re.compile(r"[0-9a-f]+")
_NOTE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
# Releases from before the index do not match the kind `index`, so they leave such files alone.
_STORED_FILE = re.compile(r"(?P<kind>debuginfo|executable|symbols|index)-[0-9a-f]{8}\.elf")
_LAST_USED = "used"
_DIGEST_BYTES = 32
_REMEMBERED_SECONDS = 600
_MOST_SPANS = 10_000


class CachedBuild(NamedTuple):
    scope: str
    build_id: str
    name: str | None  # the binary's, where a file of it was downloaded
    source: str | None
    holds: list[str]  # empty where it only remembers what a server lacks
    size: int
    last_used: float  # seconds since the epoch


class Removal(NamedTuple):
    removed: list[CachedBuild]
    in_use: list[CachedBuild]  # would have gone, but a running command needs them


class Cache:
    """Manages the cache folder for any number of threads and processes.

    The constructor raises `UsageError` if the folder cannot be used.
    """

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
        """Returns the folder for a build's cached files, which need not exist."""
        if not (_SCOPE.fullmatch(scope) and _BUILD_ID.fullmatch(build_id)):
            raise ValueError(f"{scope!r} and {build_id!r} do not name a cache entry")
        return self.root / scope / build_id

    def read_note(self, scope: str, build_id: str, name: str) -> bytes | None:
        """Returns a small file that `write_note` saved, or None if it is absent or damaged."""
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
        """Locks a build's small cached facts against other runs. If it cannot lock, it goes on."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(self.exclusive(scope, build_id, "notes"))
            yield

    @contextmanager
    def exclusive(
        self, scope: str, build_id: str, purpose: str, on_wait: Callable[[], None] = lambda: None
    ) -> Iterator[Path]:
        """Locks an entry for a purpose, such as a download, and yields its folder.

        It calls `on_wait` if another run holds that lock. Raises `OSError`.
        """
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
        path = entry / f"{os.urandom(8).hex()}.lease"
        lease = _lock(path)
        with self._lease_lock():
            entry.mkdir(parents=True, exist_ok=True)
            lease.acquire()
        try:
            _mark_used(entry)
            yield entry
        finally:
            lease.release()
            with suppress(OSError):
                path.unlink()

    def entries(self) -> list[CachedBuild]:
        """Lists the builds, the most recently used first. It skips folders that are not ours."""
        found = []
        for folder in self.root.glob("*/*"):
            is_ours = _SCOPE.fullmatch(folder.parent.name) and _BUILD_ID.fullmatch(folder.name)
            with suppress(OSError):  # another run removed it meanwhile
                if is_ours and not (folder.is_symlink() or folder.parent.is_symlink()):
                    found.append(_read_entry(folder))
        return sorted(found, key=lambda entry: entry.last_used, reverse=True)

    def prune(self, everything: bool = False) -> Removal:
        """Removes the oldest entries until the cache fits, or all. It keeps any that is in use."""
        removal, found = Removal([], []), self.entries()
        excess = sum(entry.size for entry in found) - self.limit
        for entry in found if everything else reversed(found):
            is_expired = not entry.holds and entry.last_used < time.time() - _REMEMBERED_SECONDS
            if (everything or excess > 0 or is_expired) and self._remove(entry, removal):
                excess -= entry.size
        return removal

    def _remove(self, entry: CachedBuild, removal: Removal) -> bool:
        """Deletes an entry and returns True, or False if it is in use. `removal` records which."""
        folder = self.entry(entry.scope, entry.build_id)
        with self._lease_lock():
            if any(map(_is_held, folder.glob("*.lease"))):
                removal.in_use.append(entry)
                return False
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
            with suppress(OSError):
                folder.parent.rmdir()
        removal.removed.append(entry)
        return True

    def _lease_lock(self) -> BaseFileLock:
        """Returns the lock that is held to start using an entry or to delete one."""
        self.root.mkdir(parents=True, exist_ok=True)
        return _lock(self.root / "leases.lock")

    def _note(self, scope: str, build_id: str, name: str) -> Path:
        if not _NOTE_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a note")
        return self.entry(scope, build_id) / f"{name}.note"


def _lock(path: Path) -> BaseFileLock:
    from filelock import FileLock  # slow to import, and only a writer needs it

    return FileLock(path, thread_local=False)  # a lease outlives the thread that took it


def _is_held(path: Path) -> bool:
    with suppress(TimeoutError), _lock(path).acquire(blocking=False):
        return False
    return True


def _mark_used(entry: Path) -> None:
    with suppress(OSError):
        (entry / _LAST_USED).touch()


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


def _read_entry(folder: Path) -> CachedBuild:
    files = {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            files[path.name] = path.lstat()
    stored = (folder / name for name in sorted(files) if _STORED_FILE.fullmatch(name))
    origin = next(filter(None, map(_read_origin, stored)), None)
    return CachedBuild(
        scope=folder.parent.name,
        build_id=folder.name,
        name=origin.name if origin else None,
        source=origin.source if origin else None,
        holds=sorted({kind for kind in map(_listed_as, files) if kind}),
        size=sum(status.st_size for status in files.values()),
        last_used=(files.get(_LAST_USED) or folder.stat()).st_mtime,
    )


def _listed_as(file_name: str) -> str | None:
    """Returns what `symbolize cache` calls a file of an entry, or None if it is not listed."""
    if stored := _STORED_FILE.fullmatch(file_name):
        return stored["kind"]
    if file_name.endswith(PARTIAL_SUFFIX):
        return "partial"
    if file_name.endswith(".note") and not file_name.startswith("offer-"):
        return "results"
    return None


class Offer(NamedTuple):
    """Records what a server last had at one URL. The defaults mean that it was never asked."""

    contents: Contents | None = Contents()  # of its whole file; None after a 404
    version: Version = Version()
    seen: float = 0

    @property
    def is_fresh(self) -> bool:
        return 0 <= time.time() - self.seen < _REMEMBERED_SECONDS


class Notes(NamedTuple):
    """Reads and writes the small cached facts about one build, such as what a server had."""

    cache: Cache
    scope: str
    build_id: str

    def offer(self, key: str) -> Offer:
        held, version, seen = self._read(f"offer-{key}") or Offer()
        if held and len(held) == 3 and not held[0]:  # its writer did not know Go's table
            return Offer()
        contents = held and Contents(held[0], Symbols(held[1]), *held[2:4])
        return Offer(contents, Version(*version), seen)

    def write_offer(self, key: str, contents: Contents | None, version: Version) -> None:
        self._write(f"offer-{key}", Offer(contents, version, time.time()))

    def layout(self) -> Layout | None:
        note = self._read("layout")
        return Layout.from_json(note) if note else None

    def write_layout(self, layout: Layout) -> None:
        self._write("layout", layout.to_json())

    def code(self) -> dict[Span, bytes]:
        return {Span(at, size): bytes.fromhex(data) for at, size, data in self._read("code") or ()}

    def write_code(self, code: dict[Span, bytes]) -> None:
        rows = [[*span, data.hex()] for span, data in {**self.code(), **code}.items()]
        self._write("code", rows[-_MOST_SPANS:])

    def whole_code(self) -> bytes | None:
        """Returns the executable's code segments, joined, if an earlier run cached them."""
        return self.cache.read_note(self.scope, self.build_id, "whole-code")

    def write_whole_code(self, code: bytes) -> None:
        self.cache.write_note(self.scope, self.build_id, "whole-code", code)

    def _read(self, name: str) -> Any:
        return json.loads(self.cache.read_note(self.scope, self.build_id, name) or "null")

    def _write(self, name: str, value: object) -> None:
        self.cache.write_note(self.scope, self.build_id, name, json.dumps(value).encode())


class _Origin(NamedTuple):
    """Says where a stored file came from. It is kept in a JSON file beside it."""

    name: str
    source: str
    stamp: str  # the size and times at the last checksum, which is skipped until they change


class Store:
    """Finds and adds downloaded ELF files in the cache, and keeps them until `release`.

    A stored file's name holds its checksum, so damage is noticed.
    """

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.cache = cache
        self._progress = progress
        self._held: set[tuple[str, str]] = set()
        self._distrusted: set[Path] = set()
        self._leases = ExitStack()
        self._lock = threading.Lock()

    def files(self, scope: str, wanted: Wanted) -> list[Candidate]:
        """Returns the entry's intact files, and removes any damaged one."""
        entry = self.cache.entry(scope, wanted.build_id)
        paths = {path for path in entry.glob("*.elf") if _STORED_FILE.fullmatch(path.name)}
        intact = []
        for path in sorted(paths - self._distrusted):
            self._hold(scope, wanted.build_id)
            with suppress(OSError):  # pruned before it was held
                try:
                    source = _verify(path, wanted).source
                    intact.append(accept(path, wanted, source, scope))
                except BadElf:
                    _remove_stored(path)
                    self._progress.warn(f"dropped a damaged file of {wanted.name} from the cache")
        return intact

    def add(self, download: Path, scope: str, wanted: Wanted, source: str) -> Candidate:
        """Moves a finished download into its entry. Raises `BadElf` or `OSError`."""
        accepted = accept(download, wanted, source, scope)
        kind = _kind(accepted.contents)
        with download.open("r+b") as stream:
            os.fsync(stream.fileno())
            path = download.with_name(f"{kind}-{checksum(stream):08x}.elf")
        self._hold(scope, wanted.build_id)
        download.replace(path)
        _write_origin(path, _Origin(wanted.name, source, _stamp(path)))
        return accepted._replace(path=path)

    def distrust(self, path: Path) -> None:
        """Hides a cached file from this run, because its debug info proved to be damaged."""
        if path.is_relative_to(self.cache.root):
            self._distrusted.add(path)

    def remove_distrusted(self, path: Path) -> None:
        if path in self._distrusted:
            with suppress(OSError):
                _remove_stored(path)

    def release(self) -> None:
        with self._lock:
            self._leases.close()

    def _hold(self, scope: str, build_id: str) -> None:
        with self._lock, suppress(OSError):  # on a full disk, cached files still work
            if (scope, build_id) not in self._held:
                self._leases.enter_context(self.cache.in_use(scope, build_id))
                self._held.add((scope, build_id))


def _read_origin(path: Path) -> _Origin | None:
    try:
        return _Origin(*map(str, json.loads(path.with_suffix(".json").read_bytes())))
    except (OSError, ValueError, TypeError):
        return None


def _kind(contents: Contents) -> str:
    if contents.dwarf or contents.code:
        return "debuginfo" if contents.dwarf else "executable"
    return "index" if contents.has_index else "symbols"


def _verify(path: Path, wanted: Wanted) -> _Origin:
    origin, stamp = _read_origin(path) or _Origin(wanted.name, "cache", ""), _stamp(path)
    if origin.stamp != stamp:
        with path.open("rb") as stream:
            if not path.stem.endswith(f"{checksum(stream):08x}"):
                raise BadElf("its checksum differs")
        _write_origin(path, origin._replace(stamp=stamp))
    return origin


def _remove_stored(path: Path) -> None:
    path.unlink()
    path.with_suffix(".json").unlink(missing_ok=True)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _write_origin(path: Path, origin: _Origin) -> None:
    with suppress(OSError):
        write_atomically(path.with_suffix(".json"), json.dumps(origin).encode())
