"""Files that are on this machine already. They are used where they lie and never written to."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.dwarf.supplement import file_id
from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.gate import Candidate, admit
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.util.files import cause
from symbolize_app.util.progress import Progress

SYSTEM_DEBUG_FOLDER = Path("/usr/lib/debug")
SYMBOLS_SOURCE = "--symbols"


class LocalBinary(NamedTuple):
    path: Path
    build_id: str | None
    go_build_id: str | None


class LocalFiles:
    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self._binaries: list[LocalBinary] | None = None
        self._found: dict[str, list[Candidate]] = {}
        self._lock = threading.RLock()

    @property
    def binaries(self) -> list[LocalBinary]:
        """The ELF files under `--symbols`."""
        with self._lock:
            if self._binaries is None:
                self._binaries = [
                    each for root in self._settings.symbols for each in self._scan(root)
                ]
            return self._binaries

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
        for binary in self.binaries:
            # A namesake of another build is proposed too, so that -v tells why it is not used.
            if binary.build_id == build_id or wanted.name in (binary.path.name, binary.path.stem):
                yield binary.path, SYMBOLS_SOURCE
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

    def _scan(self, root: Path) -> Iterator[LocalBinary]:
        for path in _files_under(root):
            try:
                with open_elf(path) as elf:
                    yield LocalBinary(path, file_id(elf), elf.go_build_id)
            except (OSError, BadElf) as error:
                if path == root:
                    self._progress.warn(f"--symbols {path}: {_reason(error)}")


def _files_under(root: Path) -> Iterator[Path]:
    """Follows links, as build systems' output trees are made of them, but no folder twice."""
    if not root.is_dir():
        yield from filter(Path.is_file, [root])
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        # An object file has no build ID, and a build folder holds thousands.
        paths = (Path(folder, name) for name in sorted(names) if not name.endswith((".o", ".dwo")))
        yield from filter(os.path.isfile, paths)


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
