"""Reads the files of a folder, a zip or a tar through one small interface, the `Member`.

Links are never followed, and no member of an archive is unpacked under its own name.
"""

from __future__ import annotations

import calendar
import errno
import io
import os
import re
import shutil
import stat
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, cast

from symbolize_app.dump.paths import escapes, top_folder
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.formats import HEAD_BYTES, Content
from symbolize_app.profile.formats.problems import DamagedProfile, Truncated
from symbolize_app.util import limits, utf8
from symbolize_app.util.files import cause
from symbolize_app.util.limits import check_count, check_size
from symbolize_app.util.problems import Problem, ProblemError

# zipfile reports encryption as RuntimeError, and an unknown method as NotImplementedError.
ARCHIVE_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
UTF8_NAME = 0x800  # a zip entry's flag
UNIX = 3  # a zip entry's system
_TAR_BLOCK = 512
_SPARE_DISK_BYTES = 256 * limits.MIB


class Unreadable(ProblemError):
    """A file's bytes cannot be read."""


@dataclass(frozen=True)
class Member:
    path: str  # relative, with slashes
    open: Callable[[], IO[bytes]] = io.BytesIO
    refusal: Problem | None = None  # why it must not be opened
    size: int = 0  # as its folder or archive claims
    modified: float = 0  # seconds since 1970; comparable only within one folder or archive
    file: Path | None = None  # where it is a file on disk
    is_shared: bool = True  # False if `open` works only in this process

    def chunks(self, size: int = limits.MIB) -> Iterator[bytes]:
        """Yields the file's bytes, without inflating them. Raises `Unreadable`."""
        if self.refusal:
            raise Unreadable(self.refusal)
        try:
            with self.open() as stream:
                while chunk := stream.read(size):
                    yield chunk
        except OSError as error:
            raise Unreadable(_os_problem(DumpProblem.UNREADABLE, error)) from error
        except ARCHIVE_FAULTS as error:
            raise Unreadable.of(DumpProblem.DAMAGED_MEMBER) from error

    def for_worker(self) -> Member:
        """Returns a copy that can be pickled. It holds the bytes if only this process has them."""
        if self.is_shared:
            return self
        try:
            return replace(self, open=partial(io.BytesIO, self.read()), is_shared=True)
        except Unreadable as error:
            return Member(self.path, refusal=error.problem)

    def head(self, count: int = HEAD_BYTES) -> bytes:
        """Returns the first `count` bytes, not inflated, or b"" if the file cannot be read."""
        with suppress(Unreadable):
            return next(self.chunks(count), b"")
        return b""

    def read(self, limit: int = limits.PROFILE_BYTES) -> bytes:
        """Returns all of the file's bytes. Raises `Unreadable` or `OverLimit`."""
        return b"".join(limits.bounded(self.chunks(), limit, "the file's size"))


def _os_problem(code: DumpProblem, error: OSError, path: str | None = None) -> Problem:
    return Problem(code, path=path, details={"cause": cause(error)})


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
    """Yields the files under `folder/prefix`, relative to `folder`. `report` gets any error."""
    pending = [prefix]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(folder / current) as scan:
                children = list(scan)
        except OSError as error:
            report(_os_problem(DumpProblem.UNREADABLE_FOLDER, error, current[:-1] or folder.name))
            continue
        for child in children:
            if child.is_dir(follow_symlinks=False):
                pending.append(f"{current}{child.name}/")
            else:
                refusal = refusal_for(child.is_symlink(), child.is_file(follow_symlinks=False))
                yield file_member(Path(child.path), current + child.name, refusal)


class Archive:
    """Lists a zip's or a tar's files, with their stored paths and without their top folder."""

    def __init__(self, members: list[Member], is_cut: bool = False) -> None:
        self.members, self.is_cut = members, is_cut  # a cut tar's first members can still be read
        top = top_folder(file.path for file in members)
        self.top = top[:-1]
        self.below_top = [replace(file, path=file.path.removeprefix(top)) for file in members]
        if len({file.path for file in self.below_top}) < len({file.path for file in members}):
            self.below_top = members  # a file beside the top folder has a namesake in it


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def open_archive(
    member: Member, stack: ExitStack, on_copy: Callable[[int], None] = lambda size: None
) -> Archive | None:
    """Lists a zip or a tar, or returns None for any other file. Raises `ProblemError`.

    The members can be read until `stack` closes. `on_copy` gets the size of each piece that goes
    into a temporary file, and may raise.
    """
    content = Content(member.chunks(1 << 16))
    is_tar = content.head[257:262] == b"ustar"
    if not is_tar and not is_zip(content.head):
        return None
    try:
        is_in_place = bool(member.file) and not content.is_compressed
        if is_in_place:
            file = stack.enter_context(member.open())
        else:  # seeking in compressed data would inflate it again and again
            file = _spool(_until_damage(content.chunks(limits.ARCHIVE_BYTES)), stack, on_copy)
        if is_tar:
            return _read_tar(file)
        return Archive(list(zip_members(stack.enter_context(open_zip(file)), is_in_place)))
    except OSError as error:
        raise Unreadable(_os_problem(DumpProblem.UNREADABLE, error)) from error


def _spool(chunks: Iterable[bytes], stack: ExitStack, on_copy: Callable[[int], None]) -> IO[bytes]:
    """Makes a nameless temporary copy. Raises `Unreadable` before the disk is full."""
    try:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        room = shutil.disk_usage(tempfile.gettempdir()).free
        room -= min(_SPARE_DISK_BYTES, room // 2)
        for chunk in chunks:
            on_copy(len(chunk))
            if file.tell() + len(chunk) > room:
                raise OSError(errno.ENOSPC, "")
            file.write(chunk)
        file.flush()
    except OSError as error:
        raise Unreadable(_os_problem(DumpProblem.NO_ROOM, error)) from error
    return file


def spooled_member(path: str, stream: IO[bytes], stack: ExitStack) -> Member:
    """Copies standard input, so that it can be read again. Raises `Unreadable` or `OverLimit`."""
    chunks = iter(partial(stream.read, limits.MIB), b"")
    within_limit = limits.bounded(chunks, limits.ARCHIVE_BYTES, "the size of standard input")
    file = _spool(within_limit, stack, on_copy=lambda size: None)
    size = file.tell()
    return Member(path, partial(part_of, file, 0, size), size=size, is_shared=False)


class _Zip(zipfile.ZipFile):
    """Makes a zip picklable: a worker process opens it again by its path."""

    def __reduce__(self) -> tuple[object, ...]:
        return _reopened, (self.filename,)


@cache
def _reopened(path: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Reads a zip's directory. Raises `Unreadable` or `OverLimit`."""

    def check(directory: bytes) -> None:  # before zipfile makes an object of every entry
        check_count(directory.count(b"PK\x01\x02"), limits.ARCHIVE_ENTRIES, "entries in the zip")

    watched = _WatchedFile(file, check)
    try:
        archive = _Zip(cast("IO[bytes]", watched))
    except (*ARCHIVE_FAULTS, struct.error, OSError) as error:
        raise Unreadable.of(DumpProblem.DAMAGED_ARCHIVE) from error
    watched.check = None
    return archive


def zip_members(archive: zipfile.ZipFile, is_shared: bool = False) -> Iterator[Member]:
    for info in archive.infolist():
        path = zip_path(info)
        if path and not path.endswith("/"):
            refusal = _refusal(path, stat.S_ISLNK(info.external_attr >> 16), is_file=True)
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile inflates the others with no bound on memory.
                refusal = refusal or Problem(DumpProblem.ZIP_METHOD)
            modified = 0
            with suppress(ValueError):
                modified = calendar.timegm(info.date_time)
            opener = partial(archive.open, info)
            yield Member(path, opener, refusal, info.file_size, modified, is_shared=is_shared)


def zip_path(info: zipfile.ZipInfo) -> str:
    """Returns an entry's path, undoing zipfile's cp437 decoding of names with no UTF-8 flag."""
    name = info.filename
    if not info.flag_bits & UTF8_NAME and not name.isascii():
        with suppress(UnicodeError):
            raw = name.encode("cp437")
            name = utf8.decode(raw) if info.create_system == UNIX else raw.decode()
    return _normalized(name)


def _normalized(name: str) -> str:
    """Replaces the backslashes that PowerShell 5 writes, and drops the `./` that tar writes.

    Doubled slashes go, or `top//etc` would be absolute once its top folder is taken off.
    """
    return re.sub(r"[/\\]+(\.[/\\]+)*", "/", name).removeprefix("./")


def _refusal(path: str, is_link: bool, is_file: bool) -> Problem | None:
    return Problem(DumpProblem.LEADS_OUTSIDE) if escapes(path) else refusal_for(is_link, is_file)


def _until_damage(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields decompressed chunks, and stops quietly if the file is cut short. Corruption raises."""
    try:
        yield from chunks
    except Truncated:
        return
    except DamagedProfile as error:
        raise Unreadable.of(DumpProblem.DAMAGED_ARCHIVE) from error


def _read_tar(file: IO[bytes]) -> Archive:
    import tarfile

    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    found: list[Member] = []
    entries = header_bytes = all_header_bytes = end = 0

    def check(header: bytes) -> None:  # tarfile reads long names and sparse maps whole
        nonlocal header_bytes, all_header_bytes
        header_bytes += len(header)
        all_header_bytes += len(header)
        check_size(header_bytes, limits.MIB, "the size of a tar entry's header")
        check_size(all_header_bytes, limits.DIRECTORY_BYTES, "the size of the tar's headers")

    watched = cast("IO[bytes]", _WatchedFile(file, check))
    with suppress(tarfile.TarError, *ARCHIVE_FAULTS, IndexError, OverflowError):
        archive = tarfile.TarFile(fileobj=watched, encoding="utf-8")
        while info := archive.next():
            if archive.offset <= end:  # a negative size would lead back to an earlier entry
                break
            entries, header_bytes, end = entries + 1, 0, archive.offset
            check_count(entries, limits.ARCHIVE_ENTRIES, "entries in the tar")
            if not info.isdir() and (path := _normalized(info.name)):
                is_file = info.isreg() and not info.issparse()
                refusal = _refusal(path, info.issym() or info.islnk(), is_file)
                if info.offset_data + info.size > size:
                    refusal = refusal or Problem(DumpProblem.DAMAGED_MEMBER)
                opener = partial(part_of, file, info.offset_data, info.size)
                found.append(Member(path, opener, refusal, info.size, info.mtime, is_shared=False))
            info.sparse, info.pax_headers = None, {}  # tarfile keeps every entry
    file.seek(min(end, size))
    return Archive(found, is_cut=file.read(_TAR_BLOCK) != bytes(_TAR_BLOCK))


class _WatchedFile:
    """Passes what zipfile or tarfile reads to `check`, which can stop an oversized listing."""

    def __init__(self, file: IO[bytes], check: Callable[[bytes], None]) -> None:
        self._file = file
        self.check: Callable[[bytes], None] | None = check

    def read(self, size: int = -1) -> bytes:
        if self.check:
            check_size(size, limits.DIRECTORY_BYTES, "the size of the archive's directory")
        data = self._file.read(size)
        if self.check:
            self.check(data)
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def part_of(file: IO[bytes], start: int, size: int) -> IO[bytes]:
    return cast("IO[bytes]", _Range(file, start, start + size))


class _Range(io.RawIOBase):
    """Reads a part of a file as a file of its own. Only one thread may read the outer file."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._position, self._end = file, start, end

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._end - self._file.seek(self._position))
        data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data
