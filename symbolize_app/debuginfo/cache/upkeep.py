"""Lists, prunes and clears the cache. It touches only folders that are named like our entries."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from symbolize_app.debuginfo.cache import BUILD_ID, LAST_USED, NOTE_SUFFIX, SCOPE, Cache, is_in_use
from symbolize_app.debuginfo.cache.notes import OFFER_PREFIX, REMEMBERED_SECONDS
from symbolize_app.debuginfo.cache.store import PARTIAL_SUFFIX, STORED_FILE, read_origin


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


def entries(cache: Cache) -> list[CachedBuild]:
    """Lists the cached builds, the most recently used first."""
    found = []
    for folder in cache.root.glob("*/*"):
        is_ours = SCOPE.fullmatch(folder.parent.name) and BUILD_ID.fullmatch(folder.name)
        with suppress(OSError):  # another run removed it meanwhile
            if is_ours and not (folder.is_symlink() or folder.parent.is_symlink()):
                found.append(_read_entry(folder))
    return sorted(found, key=lambda entry: entry.last_used, reverse=True)


def prune(cache: Cache) -> Removal:
    """Removes the least recently used entries until the cache fits its limit."""
    removal = Removal([], [])
    found = entries(cache)
    excess = sum(entry.size for entry in found) - cache.limit
    for entry in reversed(found):
        expired = not entry.holds and entry.last_used < time.time() - REMEMBERED_SECONDS
        if (excess > 0 or expired) and _remove(cache, entry, removal):
            excess -= entry.size
    return removal


def clear(cache: Cache) -> Removal:
    removal = Removal([], [])
    for entry in entries(cache):
        _remove(cache, entry, removal)
    return removal


def _remove(cache: Cache, entry: CachedBuild, removal: Removal) -> bool:
    folder = cache.entry(entry.scope, entry.build_id)
    with cache.leases_frozen():
        if is_in_use(folder):
            removal.in_use.append(entry)
            return False
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
        with suppress(OSError):
            folder.parent.rmdir()
    removal.removed.append(entry)
    return True


def _read_entry(folder: Path) -> CachedBuild:
    files = {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            files[path.name] = path.lstat()
    origins = (read_origin(folder / name) for name in sorted(files) if STORED_FILE.fullmatch(name))
    origin = next(filter(None, origins), None)
    return CachedBuild(
        scope=folder.parent.name,
        build_id=folder.name,
        name=origin.name if origin else None,
        source=origin.source if origin else None,
        holds=sorted({kind for kind in map(_kind, files) if kind}),
        size=sum(status.st_size for status in files.values()),
        last_used=(files.get(LAST_USED) or folder.stat()).st_mtime,
    )


def _kind(file_name: str) -> str | None:
    if stored := STORED_FILE.fullmatch(file_name):
        return stored["kind"]
    if file_name.endswith(PARTIAL_SUFFIX):
        return "partial"
    if file_name.endswith(NOTE_SUFFIX) and not file_name.startswith(OFFER_PREFIX):
        return "results"
    return None
