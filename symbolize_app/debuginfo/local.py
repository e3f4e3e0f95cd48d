"""Files that are on this machine already. They are used where they lie and never written to."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.elf import BadElf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.gate import Candidate, admit
from symbolize_app.debuginfo.given import GivenFiles
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.util.files import cause
from symbolize_app.util.progress import Progress

SYSTEM_DEBUG_FOLDER = Path("/usr/lib/debug")
SYMBOLS_SOURCE = "--symbols"


class LocalFiles:
    def __init__(self, settings: Settings, given: GivenFiles, progress: Progress) -> None:
        self._settings, self.given, self._progress = settings, given, progress
        self._found: dict[str, list[Candidate]] = {}
        self._lock = threading.RLock()

    def files(self, wanted: Wanted) -> list[Candidate]:
        with self._lock:
            if wanted.build_id not in self._found:
                admitted = (self._admit(*each, wanted) for each in self._proposals(wanted))
                self._found[wanted.build_id] = list(filter(None, admitted))
            return self._found[wanted.build_id]

    def linked_supplement(self, main: Candidate, path: str, wanted: Wanted) -> Candidate | None:
        """dwz's second file at the path that the first gives: Debian lists it nowhere else."""
        return self._admit(main.path.resolve().parent / path, main.source, wanted)

    def _proposals(self, wanted: Wanted) -> Iterator[tuple[Path, str]]:
        build_id = wanted.build_id
        for file in self.given.with_id(build_id):
            yield file.path, SYMBOLS_SOURCE
            if file.detail < Detail.INLINES:
                yield from ((each.path, SYMBOLS_SOURCE) for each in self.given.linked(file))
        in_tree = SYSTEM_DEBUG_FOLDER / ".build-id" / build_id[:2] / build_id[2:]
        yield in_tree.with_suffix(".debug"), "system debug folder"
        yield in_tree, "system debug folder"
        folders = {folder / build_id: "elfutils cache" for folder in _elfutils_caches()}
        for server in self._settings.servers():
            if server.scheme == "file":
                folders[Path(unquote(urlsplit(server.url).path), "buildid", build_id)] = "file://"
        for folder, source in folders.items():
            yield folder / "debuginfo", source
            yield folder / "executable", source

    def _admit(self, path: Path, source: str, wanted: Wanted) -> Candidate | None:
        try:
            if path.is_file() and path.stat().st_size:  # elfutils marks a miss with an empty file
                return admit(path, wanted.build_id, source, TRUSTED_SCOPE)
        except (OSError, BadElf) as error:
            self._progress.detail(f"{wanted.name}: rejected {path}: {_reason(error)}")
        return None


def _elfutils_caches() -> list[Path]:
    if named := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return [Path(named).absolute()]
    try:
        home = Path.home()
    except (RuntimeError, KeyError):
        return []
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    return [caches / "debuginfod_client", home / ".debuginfod_client_cache"]


def _reason(error: Exception) -> str:
    return cause(error) if isinstance(error, OSError) else str(error)
