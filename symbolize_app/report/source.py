"""Reads the source lines that profiles name from the checkout that --source gives."""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple

from symbolize_app.pipeline.run import Run
from symbolize_app.report.text import printable
from symbolize_app.util import utf8
from symbolize_app.util.ordering import grouped

_LARGEST_FILE = 16 << 20
_LONGEST_LINE = 200
# Matching paths must share this many last parts. Libraries need more: all crates have src/lib.rs.
_OWN_PARTS, _LIBRARY_PARTS = 2, 3
# How a file compares with the MD5 that DWARF 5 can record for it. The keys are public in JSON.
_CHECKSUM_NOTES = {
    "matches": "its checksum matches the build's",
    "differs": "not shown, as its checksum differs from the build's",
    "none": "no checksum was found, so the checkout may differ from the build",
}


class SourceFile(NamedTuple):
    path: str  # within the checkout
    checksum: str  # a key of _CHECKSUM_NOTES
    note: str  # the checksum's result in words
    lines: list[bytes]  # empty where the checksum differs

    def line(self, number: int) -> str | None:
        """Returns a line's text, printable and cut to a limit, or None if there is no such line."""
        if not 0 < number <= len(self.lines):
            return None
        text = utf8.decode(self.lines[number - 1]).expandtabs(4).rstrip()
        return printable(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}...")


class Checkout:
    """Finds a profile's source files in a folder. It never opens a file outside that folder."""

    def __init__(self, folder: Path, run: Run) -> None:
        self._folder, self._md5s = folder.resolve(), run.source_md5s
        functions = {line.function for location in run.table.locations for line in location.lines}
        own = {function.filename for function in functions if run.own_code.is_own(function)}
        is_own = {f.filename: f.filename in own for f in functions if f.filename}
        self._matches = _match(is_own, self._files({_parts(path)[-1] for path in is_own}))
        self.is_unrelated = not self._matches
        self.file = cache(self._load)

    def _files(self, names: Collection[str]) -> Iterator[str]:
        """Yields the files with these names. It skips hidden ones, which may hold secrets."""
        for folder, inner, files in os.walk(self._folder):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for name in files:
                if name in names and not name.startswith("."):
                    yield Path(folder, name).relative_to(self._folder).as_posix()

    def _load(self, path: str) -> SourceFile | None:
        """Returns the file for a frame's path, or None where no file or several fit."""
        if path not in self._matches:
            return None
        try:
            target = (self._folder / self._matches[path]).resolve(strict=True)
            is_hidden = any(part[0] == "." for part in target.relative_to(self._folder).parts)
            status = target.stat()
            if is_hidden or not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                return None
            content = target.read_bytes()
        except (OSError, RuntimeError, ValueError):  # unreadable, a loop of links, or outside
            return None
        checksum = "none"
        if path in self._md5s:
            is_same = hashlib.md5(content, usedforsecurity=False).digest() in self._md5s[path]
            checksum = "matches" if is_same else "differs"
        lines = [] if checksum == "differs" else content.split(b"\n")
        return SourceFile(self._matches[path], checksum, _CHECKSUM_NOTES[checksum], lines)


def _match(is_own: Mapping[str, bool], files: Iterator[str]) -> dict[str, str]:
    """Maps each source path to the checkout's file that shares its longest suffix, if unique."""
    namesakes = grouped(files, posixpath.basename)
    uses = Counter(_parts(path)[-1] for path in is_own)
    found: dict[str, tuple[str, int]] = {}
    best_fit: dict[str, int] = defaultdict(int)
    for path, own in is_own.items():
        parts = _parts(path)
        fits = [(_fit(parts, file.split("/")), file) for file in namesakes.get(parts[-1], ())]
        fits.sort(reverse=True)
        if not fits or (fits[1:] and fits[1][0] == fits[0][0]):
            continue
        (shared, is_whole), file = fits[0]
        is_unique = len(fits) == 1 and uses[parts[-1]] == 1
        if shared >= (_OWN_PARTS if own else _LIBRARY_PARTS) or (own and (is_whole or is_unique)):
            found[path] = file, shared
            best_fit[file] = max(best_fit[file], shared)
    return {path: file for path, (file, shared) in found.items() if shared == best_fit[file]}


def _fit(one: list[str], other: list[str]) -> tuple[int, bool]:
    """Returns how many trailing components two paths share, and whether one ends with the other."""
    shared = sum(takewhile(bool, map(eq, reversed(one), reversed(other))))
    return shared, shared == min(len(one), len(other))


def _parts(path: str) -> list[str]:
    return [part for part in posixpath.normpath(path).split("/") if part != ".."] or [""]
