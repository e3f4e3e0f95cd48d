"""Writes a dump's zip: from a folder, or as a copy whose old entries stay byte for byte."""

from __future__ import annotations

import copy
import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

from symbolize_app.dump import members, paths
from symbolize_app.dump.members import UTF8_NAME, Unreadable, zip_path
from symbolize_app.dump.pack.zipapp import new_entry
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.util import utf8
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress


class NewFile(NamedTuple):
    data: bytes
    mode: int = 0o644


class _KeptEntry(zipfile.ZipInfo):
    """zipfile writes every name that is not ASCII as UTF-8, and has no public way to keep one."""

    __slots__ = ()

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        encoding = "utf-8" if self.flag_bits & UTF8_NAME else "cp437"
        return self.orig_filename.encode(encoding), self.flag_bits


def _keeping_name_bytes(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """A name that is not UTF-8, such as one in Latin-1, is stored as its bytes, as `zip` does."""
    raw = utf8.encode(entry.filename)
    if raw.decode(errors="replace") != entry.filename:
        entry.filename = entry.orig_filename = raw.decode("cp437")
        entry.__class__ = _KeptEntry
    return entry


def zip_folder(folder: Path, target: Path, progress: Progress) -> None:
    """Adds the folder's name as a top folder, unless it holds one. Links stay links."""
    found = sorted(members.folder_members(folder, progress.warn), key=lambda member: member.path)
    top = "" if paths.top_folder(member.path for member in found) else f"{folder.name}/"
    with zipfile.ZipFile(target, "w") as archive:
        for member in found:
            file, name = folder / member.path, utf8.decode(os.fsencode(top + member.path))
            if file.is_symlink():
                link = zipfile.ZipInfo(name)
                link.external_attr = file.lstat().st_mode << 16
                archive.writestr(_keeping_name_bytes(link), os.fsencode(file.readlink()))
            elif not member.refusal:
                entry = zipfile.ZipInfo.from_file(file, name, strict_timestamps=False)
                entry.compress_type = zipfile.ZIP_DEFLATED
                with member.open() as source, archive.open(_keeping_name_bytes(entry), "w") as copy:
                    shutil.copyfileobj(source, copy)


def copy_with(source: zipfile.ZipFile, target: IO[bytes], new: Mapping[str, NewFile]) -> None:
    """Writes `source` to `target` with the `new` files, which replace any of the same names."""
    kept = [copy.copy(entry) for entry in source.infolist() if zip_path(entry) not in new]
    starts = sorted({entry.header_offset for entry in source.infolist()})
    ends = dict(zip(starts, [*starts[1:], source.start_dir]))
    moved = {}
    for start in sorted({entry.header_offset for entry in kept}):
        moved[start] = target.tell()
        _copy_range(source, target, start, ends[start])
    with zipfile.ZipFile(target, "w") as archive:
        archive.comment = source.comment
        for entry in kept:
            entry.__class__, entry.header_offset = _KeptEntry, moved[entry.header_offset]
            archive.filelist.append(entry)
        # The dump's own time, so that packing twice gives the same bytes.
        time = max((entry.date_time for entry in kept), default=(1980, 1, 1, 0, 0, 0))
        for name, file in new.items():
            archive.writestr(_keeping_name_bytes(new_entry(name, file.mode, time)), file.data)


def _copy_range(source: zipfile.ZipFile, target: IO[bytes], start: int, end: int) -> None:
    assert source.fp is not None
    if not 0 <= start < end:
        raise Unreadable(Problem(DumpProblem.DAMAGED_ARCHIVE))
    source.fp.seek(start)
    while start < end:
        chunk = source.fp.read(min(end - start, MIB))
        if not chunk:
            raise Unreadable(Problem(DumpProblem.DAMAGED_ARCHIVE))
        start += target.write(chunk)
