"""A file in a folder or an archive, behind one small interface. Links are never followed."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile

from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.formats import HEAD_BYTES
from symbolize_app.profile.formats.problems import as_problem
from symbolize_app.profile.formats.reading import FormatError, check_size
from symbolize_app.util import limits
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem, ProblemError

# zipfile reports encryption as RuntimeError, and an unknown method as NotImplementedError.
ARCHIVE_FAULTS = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Unreadable(ProblemError):
    """A file's bytes cannot be read."""


READ_FAULTS = (Unreadable, FormatError, limits.OverLimit)


def problem_of(error: Unreadable | FormatError | limits.OverLimit) -> Problem:
    return error.problem if isinstance(error, Unreadable) else as_problem(error)


@dataclass(frozen=True)
class Member:
    path: str  # relative, with slashes
    open: Callable[[], IO[bytes]]
    refusal: Problem | None = None  # why it must not be opened
    size: int = 0  # as its folder or archive claims
    modified: float = 0  # seconds since 1970; comparable only within one folder or archive
    file: Path | None = None  # where it is a file on disk
    is_shared: bool = True  # False if `open` works only in this process

    def chunks(self, size: int = limits.MIB) -> Iterator[bytes]:
        """Raises `Unreadable`."""
        if self.refusal:
            raise Unreadable(self.refusal)
        try:
            with self.open() as stream:
                while chunk := stream.read(size):
                    yield chunk
        except OSError as error:
            raise Unreadable(os_problem(DumpProblem.UNREADABLE, error)) from error
        except ARCHIVE_FAULTS as error:
            raise Unreadable(Problem(DumpProblem.DAMAGED_MEMBER)) from error

    @property
    def can_be_sent(self) -> bool:
        return self.is_shared or self.size <= limits.PROFILE_BYTES

    def for_worker(self) -> Member:
        """Returns a copy that can be pickled. It holds the bytes if only this process has them."""
        if self.is_shared:
            return self
        try:
            return replace(self, open=partial(io.BytesIO, self.read()), is_shared=True)
        except Unreadable as error:
            return refused_member(self.path, error.problem)

    def head(self, count: int = HEAD_BYTES) -> bytes:
        """Returns at most `count` bytes, or none if the file cannot be read."""
        with suppress(Unreadable):
            return next(self.chunks(count), b"")
        return b""

    def read(self, limit: int = limits.PROFILE_BYTES) -> bytes:
        """Raises `Unreadable` or `OverLimit`."""
        chunks, size = [], 0
        for chunk in self.chunks():
            size += len(chunk)
            check_size(size, limit, "the file's size")
            chunks.append(chunk)
        return b"".join(chunks)


def os_problem(code: DumpProblem, error: OSError, path: str | None = None) -> Problem:
    return Problem(code, path=path, details={"cause": cause(error)})


def refused_member(path: str, refusal: Problem) -> Member:
    return Member(path, io.BytesIO, refusal)


def refusal_for(is_link: bool, is_file: bool) -> Problem | None:
    if is_link:
        return Problem(DumpProblem.LINK)
    return None if is_file else Problem(DumpProblem.NOT_A_FILE)


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def file_member(file: Path, path: str, refusal: Problem | None = None) -> Member:
    size, modified = 0, 0.0
    with suppress(OSError):  # reading it will say why
        status = file.lstat() if refusal else file.stat()
        size, modified = status.st_size, status.st_mtime
    return Member(path, partial(_open, file), refusal, size, modified, file)


def folder_members(
    folder: Path, report: Callable[[Problem], None], prefix: str = ""
) -> Iterator[Member]:
    """Yields every file under `folder/prefix`, with paths relative to `folder`."""
    pending = [prefix]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(folder / current) as scan:
                children = list(scan)
        except OSError as error:
            report(os_problem(DumpProblem.UNREADABLE_FOLDER, error, current[:-1] or folder.name))
            continue
        for child in children:
            if child.is_dir(follow_symlinks=False):
                pending.append(f"{current}{child.name}/")
            else:
                refusal = refusal_for(child.is_symlink(), child.is_file(follow_symlinks=False))
                yield file_member(Path(child.path), current + child.name, refusal)
