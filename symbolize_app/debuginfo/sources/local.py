"""The sources on this machine. Their files are read where they lie and never changed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from symbolize_app.binary.elf import BadElf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.debuginfo.cache.store import Store
from symbolize_app.debuginfo.check import Candidate, Contents, accept
from symbolize_app.debuginfo.debug_file import GIVEN_SOURCE, Wanted
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources import given as given_files
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.util.files import cause
from symbolize_app.util.progress import Progress


class LocalFiles(NamedTuple):
    """A source that looks at a few paths where a build's files may lie."""

    wanted: Wanted
    label: str  # for the run record
    paths: Sequence[Path]
    progress: Progress
    rejections: list[str]  # gets the reason for each file that is there and cannot be used

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        found = []
        for path in self.paths:
            try:
                if path.is_file() and path.stat().st_size:  # elfutils marks a miss as an empty file
                    found.append(accept(path, self.wanted, self.label, TRUSTED_SCOPE))
            except (OSError, ValueError, BadElf) as error:
                why = cause(error) if isinstance(error, OSError) else error
                self.progress.detail(f"{self.wanted.name}: rejected {path}: {why}")
                self.rejections.append(str(why))
        return found


class CachedFiles(NamedTuple):
    """A source that looks at earlier downloads, in the scopes that the run trusts."""

    wanted: Wanted
    store: Store
    scopes: Sequence[str]

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        files = [file for scope in self.scopes for file in self.store.files(scope, self.wanted)]
        return sorted(files, key=lambda file: not file.contents.needs_index(detail))


def local_paths(
    wanted: Wanted, given: GivenFiles, settings: Settings
) -> Iterator[tuple[str, Sequence[Path]]]:
    """Yields a label and the paths of each local place to look, in the order to try them."""
    build_id = wanted.build_id
    if not build_id:
        yield GIVEN_SOURCE, wanted.files
        return
    files = given.with_id(build_id)
    if not any(file.detail >= Detail.INLINES for file in files):
        files = [*files, *(linked for file in files for linked in given.linked(file))]
    yield (
        GIVEN_SOURCE,
        [*dict.fromkeys(file.path for file in files), *given.unreadable_with_id(build_id)],
    )
    in_tree = given_files.SYSTEM_DEBUG_FOLDER / ".build-id" / build_id[:2] / build_id[2:]
    yield "system debug folder", [in_tree.with_suffix(".debug"), in_tree]
    for folder in _elfutils_caches():
        yield "elfutils cache", _artifacts(folder / build_id)
    for server in settings.servers():
        if server.scheme == "file":
            yield (
                "file://",
                _artifacts(Path(unquote(urlsplit(server.url).path), "buildid", build_id)),
            )


def _artifacts(folder: Path) -> list[Path]:
    return [folder / "debuginfo", folder / "executable"]


def _elfutils_caches() -> list[Path]:
    if named := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return [Path(named).absolute()]
    try:
        home = Path.home()
    except (RuntimeError, KeyError):
        return []
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    return [caches / "debuginfod_client", home / ".debuginfod_client_cache"]
