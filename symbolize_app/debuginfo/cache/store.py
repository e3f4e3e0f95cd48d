"""Stores ELF files in the cache, and keeps unfinished downloads for a later run to resume.

A stored file's name holds its checksum, so damage is noticed.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from symbolize_app.binary.elf import BadElf
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.check import Candidate, Contents, accept, checksum
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.util.files import write_atomically
from symbolize_app.util.progress import Progress

# Releases from before the index do not match the kind `index`, so they leave such files alone.
STORED_FILE = re.compile(
    r"(?P<kind>debuginfo|executable|symbols|index)-(?P<checksum>[0-9a-f]{8})\.elf"
)


class Origin(NamedTuple):
    """Where a stored file came from. It is kept in a JSON file beside it."""

    name: str
    source: str
    stamp: str  # the size and times at the last checksum, which is skipped until they change


class Store:
    """One run's access to the stored files. A file that it returned stays until `release`."""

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
        paths = sorted(path for path in entry.glob("*.elf") if STORED_FILE.fullmatch(path.name))
        paths = [path for path in paths if path not in self._distrusted]
        if paths:
            self._hold(scope, wanted.build_id)
        intact = []
        for path in paths:
            with suppress(OSError):  # pruned before it was held
                try:
                    source = _verify(path, wanted).source
                    intact.append(accept(path, wanted, source, scope, is_cached=True))
                except BadElf:
                    _remove(path)
                    self._progress.warn(f"dropped a damaged file of {wanted.name} from the cache")
        return intact

    def add(self, download: Path, scope: str, wanted: Wanted, source: str) -> Candidate:
        """Moves a finished download into its entry. Raises `BadElf` or `OSError`."""
        accepted = accept(download, wanted, source, scope, is_cached=True)
        kind = _kind(accepted.contents)
        with download.open("r+b") as stream:
            os.fsync(stream.fileno())
            path = download.with_name(f"{kind}-{checksum(stream):08x}.elf")
        self._hold(scope, wanted.build_id)
        download.replace(path)
        _write_origin(path, Origin(wanted.name, source, _stamp(path)))
        return replace(accepted, path=path)

    def distrust(self, path: Path) -> None:
        """Hides a stored file from this run, because it was already damaged when it arrived."""
        if path.is_relative_to(self.cache.root):
            self._distrusted.add(path)

    def remove_distrusted(self, path: Path) -> None:
        if path in self._distrusted:
            with suppress(OSError):
                _remove(path)

    def release(self) -> None:
        with self._lock:
            self._leases.close()

    def _hold(self, scope: str, build_id: str) -> None:
        with self._lock, suppress(OSError):  # on a full disk, cached files still work
            if (scope, build_id) not in self._held:
                self._leases.enter_context(self.cache.in_use(scope, build_id))
                self._held.add((scope, build_id))


def read_origin(path: Path) -> Origin | None:
    try:
        return Origin(*map(str, json.loads(_origin_path(path).read_bytes())))
    except (OSError, ValueError, TypeError):
        return None


def _kind(contents: Contents) -> str:
    if contents.dwarf or contents.code:
        return "debuginfo" if contents.dwarf else "executable"
    return "index" if contents.has_index else "symbols"


def _verify(path: Path, wanted: Wanted) -> Origin:
    origin, stamp = read_origin(path) or Origin(wanted.name, "cache", ""), _stamp(path)
    if origin.stamp != stamp:
        with path.open("rb") as stream:
            if not path.stem.endswith(f"{checksum(stream):08x}"):
                raise BadElf("its checksum differs")
        _write_origin(path, origin._replace(stamp=stamp))
    return origin


def _remove(path: Path) -> None:
    path.unlink()
    _origin_path(path).unlink(missing_ok=True)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _write_origin(path: Path, origin: Origin) -> None:
    with suppress(OSError):
        write_atomically(_origin_path(path), json.dumps(origin).encode())


def _origin_path(path: Path) -> Path:
    return path.with_suffix(".json")


PARTIAL_SUFFIX = ".download"
_JOURNAL = struct.Struct("<32sQI")  # a hash of what is being fetched; bytes so far; their CRC-32


class Partial:
    """Appends to a file, and records after each chunk how much of it can be trusted."""

    def __init__(self, stream: BinaryIO, journal: BinaryIO, identity: str) -> None:
        self._stream, self._journal = stream, journal
        self._identity = hashlib.sha256(identity.encode()).digest()
        self.size, self._checksum = self._intact_start() or (0, 0)
        stream.truncate(self.size)
        stream.seek(self.size)

    def append(self, chunk: bytes) -> None:
        self._stream.write(chunk)
        self._stream.flush()
        self.size += len(chunk)
        self._checksum = zlib.crc32(chunk, self._checksum)
        self._journal.seek(0)
        self._journal.write(_JOURNAL.pack(self._identity, self.size, self._checksum))
        self._journal.flush()

    def _intact_start(self) -> tuple[int, int] | None:
        record = self._journal.read(_JOURNAL.size)
        if len(record) < _JOURNAL.size:
            return None
        identity, size, expected = _JOURNAL.unpack(record)
        if identity != self._identity or size > self._stream.seek(0, 2):
            return None
        self._stream.truncate(size)  # a kill may have come between a chunk and its record
        self._stream.seek(0)
        return (size, expected) if checksum(self._stream) == expected else None


@contextmanager
def resuming(path: Path, identity: str) -> Iterator[Partial]:
    """Opens the download, and empties it unless it is an intact start of `identity`.

    Raises `OSError`.
    """
    journal_path = _journal_path(path)
    path.touch()
    journal_path.touch()
    with path.open("r+b") as stream, journal_path.open("r+b") as journal:
        yield Partial(stream, journal, identity)


def discard(path: Path) -> None:
    for file in (path, _journal_path(path)):
        with suppress(OSError):
            file.unlink()


def _journal_path(path: Path) -> Path:
    return path.with_suffix(".journal")
