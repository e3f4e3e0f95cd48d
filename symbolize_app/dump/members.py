"""The files of a folder or a zip, behind one small interface. Links are never followed."""

from __future__ import annotations

import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from symbolize_app.dump.paths import escapes
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import cause
from symbolize_app.util.units import format_size

# zipfile reports encryption as RuntimeError, and an unknown method as NotImplementedError.
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_DIRECTORY_BYTES_PER_ENTRY = 300


class Unreadable(SymbolizeError):
    """The bytes cannot be had. The message holds no path."""


@dataclass(frozen=True)
class Member:
    path: str  # relative, with slashes
    open: Callable[[], IO[bytes]]
    refusal: str = ""  # why it must not be opened
    size: int = 0  # as its folder or zip claims

    def head(self, count: int) -> bytes:
        """At most `count` bytes. Raises `Unreadable`."""
        if self.refusal:
            raise Unreadable(self.refusal)
        try:
            with self.open() as stream:
                chunks = []
                while count and (chunk := stream.read(min(count, limits.MIB))):
                    chunks.append(chunk)
                    count -= len(chunk)
                return b"".join(chunks)
        except OSError as error:
            raise Unreadable(f"cannot be read: {cause(error)}") from error
        except _ZIP_FAULTS as error:
            raise Unreadable("damaged or encrypted in the zip; get the dump again") from error

    def read(self, limit: int = limits.PROFILE_BYTES) -> bytes:
        """Raises `Unreadable` or `OverLimit`."""
        data = self.head(limit + 1)
        if len(data) > limit:
            raise limits.OverLimit("the file's size", format_size(limit))
        return data


def file_member(file: Path, path: str, refusal: str = "") -> Member:
    size = 0
    with suppress(OSError):  # reading it will say why
        size = file.lstat().st_size
    return Member(path, lambda: file.open("rb"), refusal, size)


def folder_members(folder: Path, warn: Callable[[str], None], prefix: str = "") -> Iterator[Member]:
    """Everything under `folder/prefix`, with paths relative to `folder`."""
    pending = [prefix]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(folder / current) as scan:
                children = list(scan)
        except OSError as error:
            warn(f"cannot look into {current or folder}: {cause(error)}")
            continue
        for child in children:
            if child.is_dir(follow_symlinks=False):
                pending.append(f"{current}{child.name}/")
            else:
                refusal = _refusal(child.is_symlink(), child.is_file())
                yield file_member(Path(child.path), current + child.name, refusal)


def zip_members(archive: zipfile.ZipFile) -> Iterator[Member]:
    for info in archive.infolist():
        path = zip_path(info)
        if path and not path.endswith("/"):
            refusal = _refusal(stat.S_ISLNK(info.external_attr >> 16), is_file=True)
            if escapes(path):
                refusal = "its name leads outside the dump"
            elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile inflates the others with no bound on memory.
                refusal = "not compressed with deflate; unzip the dump and name the folder"
            yield Member(path, partial(archive.open, info), refusal, info.file_size)


def zip_path(info: zipfile.ZipInfo) -> str:
    """PowerShell 5 writes backslashes, and `tar -a` writes `./`.

    Doubled slashes go, or `top//etc` would be absolute once its top folder is taken off.
    """
    return re.sub(r"[/\\]+", "/", info.filename).removeprefix("./")


def is_zip(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def open_zip(file: Path) -> zipfile.ZipFile:
    """Raises `Unreadable` or `OverLimit`."""
    try:
        with file.open("rb") as stream:
            # Private, but the only way to learn the count before zipfile loads every entry.
            end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
        count, directory_bytes = end[4:6] if end else (0, 0)
        if max(count, directory_bytes // _DIRECTORY_BYTES_PER_ENTRY) > limits.ZIP_ENTRIES:
            raise limits.OverLimit("the zip's directory", f"{limits.ZIP_ENTRIES:,} entries")
        return zipfile.ZipFile(file)
    except (*_ZIP_FAULTS, struct.error, OSError) as error:
        raise Unreadable("the zip is cut short or damaged; download it again") from error


def _refusal(is_link: bool, is_file: bool) -> str:
    if is_link:
        return "a symbolic link, which could lead outside the dump; name its target to read it"
    return "" if is_file else "not a regular file"
