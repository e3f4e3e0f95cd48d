"""Stores ELF files in the cache. A file's name holds its checksum, so damage is noticed."""

from __future__ import annotations

import json
import os
import re
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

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
PARTIAL_SUFFIX = ".download"


class Origin(NamedTuple):
    """Says where a stored file came from. It is kept in a JSON file beside it."""

    name: str
    source: str
    stamp: str  # the size and times at the last checksum, which is skipped until they change


class Store:
    """Gives one run the stored files. No file that it returned is pruned until `release`."""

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
        paths = {path for path in entry.glob("*.elf") if STORED_FILE.fullmatch(path.name)}
        intact = []
        for path in sorted(paths - self._distrusted):
            self._hold(scope, wanted.build_id)
            with suppress(OSError):  # pruned before it was held
                try:
                    source = _verify(path, wanted).source
                    intact.append(accept(path, wanted, source, scope))
                except BadElf:
                    _remove(path)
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
        _write_origin(path, Origin(wanted.name, source, _stamp(path)))
        return accepted._replace(path=path)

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
        return Origin(*map(str, json.loads(path.with_suffix(".json").read_bytes())))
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
    path.with_suffix(".json").unlink(missing_ok=True)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _write_origin(path: Path, origin: Origin) -> None:
    with suppress(OSError):
        write_atomically(path.with_suffix(".json"), json.dumps(origin).encode())
