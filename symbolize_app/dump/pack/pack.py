"""Adds the zipapp, a manifest and a README to a dump, and changes nothing else in it."""

from __future__ import annotations

import copy
import hashlib
import os
import shutil
import string
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

from symbolize_app import __version__
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.dump import members, paths
from symbolize_app.dump.manifest import BadManifest, Manifest, read_manifest
from symbolize_app.dump.pack.listing import Packing as Packing
from symbolize_app.dump.pack.listing import manifest_of
from symbolize_app.dump.pack.zipapp import EXECUTABLE, NO_TIME, built_app, new_entry
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.util import files, limits, utf8
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import SymbolizeError, UsageError
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import running_zipapp, template
from symbolize_app.util.urls import is_shareable_server, without_credentials


class Packed(NamedTuple):
    app: str  # the zipapp's path in the dump
    manifest: Manifest


def pack_dump(dump: Path, asked: Packing, progress: Progress) -> Packed:
    """Packs a folder or a zip, or a copy of it. Any failure leaves the dump as it was."""
    check_servers(asked.servers)
    for option, written in (("--own", asked.own), ("--peers", asked.peers)):
        if written and not untrusted_pattern(written):
            raise UsageError(
                f"{option} {written}: too intricate for a manifest; use fewer * + and groups"
            )
    is_zip = dump.is_file() and _starts_like_zip(dump)
    if not (is_zip or dump.is_dir()):
        what = "neither a folder nor a zip" if dump.exists() else "no such file or folder"
        raise UsageError(f"{dump}: {what}; name the dump's folder or zip")
    if asked.app and not zipfile.is_zipfile(asked.app):
        raise UsageError(f"--app {asked.app}: not a zipapp; build one with build.py --app-only")
    app = asked.app or running_zipapp() or built_app(Cache().folder / "app", progress.step)
    packer, out = _Packer(asked, app.read_bytes(), progress), asked.out or dump
    target = Path(os.path.realpath(out))
    try:
        if is_zip:
            return packer.pack_zip(dump, target)
        if target == dump.resolve():
            return packer.pack_folder(dump)
        return packer.pack_copy(dump.resolve(), target)
    except OSError as error:
        why = files.cause(error)
        raise SymbolizeError(f"cannot write {out}: {why}; use -o to write elsewhere") from error


def _starts_like_zip(file: Path) -> bool:
    try:
        return members.is_zip(next(members.file_member(file, file.name).chunks(4), b""))
    except members.Unreadable as error:
        raise UsageError(f"{file}: {error}") from error


def check_servers(servers: Sequence[str]) -> None:
    for url in servers:
        if not is_shareable_server(url):
            raise UsageError(
                f"--server {without_credentials(url)}: a dump may name only http:// and https:// "
                "servers, without credentials; give others to the run instead"
            )


class _Packer(NamedTuple):
    asked: Packing
    app: bytes
    progress: Progress

    def pack_zip(self, dump: Path, target: Path) -> Packed:
        with dump.open("rb") as file, members.open_zip(file) as source:
            found = {member.path: member for member in members.zip_members(source)}
            packed, new = self._additions(dump, paths.top_folder(found), found)
            with files.replacing(target, dump.stat().st_mode & 0o777) as stream:
                _copy_zip(source, stream, new)
        return packed

    def pack_folder(self, dump: Path) -> Packed:
        found = {member.path: member for member in members.folder_members(dump, self.progress.warn)}
        top = paths.top_folder(found)
        folder = dump / top / paths.PROFILES
        if folder.is_symlink():
            raise SymbolizeError(f"{folder} is a symbolic link; replace it with a folder")
        packed, new = self._additions(dump / top, top, found)
        folder.mkdir(exist_ok=True)
        for name, data in new.items():
            files.write_atomically(dump / name, data, _mode_of(name))
        return packed

    def pack_copy(self, dump: Path, target: Path) -> Packed:
        as_zip = target.suffix.lower() == ".zip"
        if target.is_relative_to(dump) or (target.exists() and not as_zip):
            raise UsageError(f"-o {target}: name a zip or a new folder, outside the dump")
        with files.scratch_folder(target) as scratch:
            copied = scratch / dump.name
            if as_zip:
                _zip_folder(dump, copied, self.progress)
                return self.pack_zip(copied, target)
            packed = self.pack_folder(shutil.copytree(dump, copied, symlinks=True))
            copied.rename(target)
            return packed

    def _additions(
        self, dump: Path, top: str, found: Mapping[str, members.Member]
    ) -> tuple[Packed, dict[str, bytes]]:
        """Returns a summary, and the zipapp, manifest and README to add to the dump, by path."""
        old_manifest, old_readme = found.get(top + paths.MANIFEST), found.get(top + paths.README)
        try:
            earlier = read_manifest(old_manifest) if old_manifest else Manifest()
        except BadManifest as error:
            raise SymbolizeError(
                f"packing would overwrite {top}{paths.MANIFEST}, which this version cannot read: "
                f"{error}; rename or remove that file"
            ) from error
        manifest = manifest_of(dump, self.asked, earlier, self.progress)
        new = {top + paths.MANIFEST: manifest.to_bytes(), top + paths.APP: self.app}
        if old_readme is None or b"symbolize.pyz" in old_readme.head(1000):
            facts = {"version": __version__, "sha256": hashlib.sha256(self.app).hexdigest()}
            readme = string.Template(template("README.txt")).substitute(facts)
            new[top + paths.README] = readme.encode()
        return Packed(top + paths.APP, manifest), new


def _mode_of(path: str) -> int:
    return EXECUTABLE if path.endswith(paths.APP) else 0o644


class _KeptEntry(zipfile.ZipInfo):
    """Writes a zip entry's name with its original bytes, which zipfile has no public way to do."""

    __slots__ = ()

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        encoding = "utf-8" if self.flag_bits & members.UTF8_NAME else "cp437"
        return self.orig_filename.encode(encoding), self.flag_bits


def _keeping_name_bytes(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """Stores a name that is not UTF-8, such as one in Latin-1, as its bytes, as `zip` does."""
    raw = utf8.encode(entry.filename)
    if raw.decode(errors="replace") != entry.filename:
        entry.filename = entry.orig_filename = raw.decode("cp437")
        entry.__class__ = _KeptEntry
    return entry


def _zip_folder(folder: Path, target: Path, progress: Progress) -> None:
    """Zips a folder, keeping links. Entries start with its name unless a subfolder is the dump."""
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
                with member.open() as source, archive.open(_keeping_name_bytes(entry), "w") as out:
                    shutil.copyfileobj(source, out)


def _copy_zip(source: zipfile.ZipFile, target: IO[bytes], new: Mapping[str, bytes]) -> None:
    """Copies the entries byte for byte, and adds the `new` files in place of their namesakes."""
    kept = [copy.copy(entry) for entry in source.infolist() if members.zip_path(entry) not in new]
    starts = sorted({entry.header_offset for entry in source.infolist()})
    ends = dict(zip(starts, [*starts[1:], source.start_dir]))
    moved = {}
    for start in sorted({entry.header_offset for entry in kept}):
        moved[start] = target.tell()
        if start >= 0:
            entry_bytes = members.part_of(cast("IO[bytes]", source.fp), start, ends[start] - start)
            shutil.copyfileobj(entry_bytes, target, limits.MIB)
        if not 0 < target.tell() - moved[start] == ends[start] - start:
            raise members.Unreadable.of(DumpProblem.DAMAGED_ARCHIVE)
    with zipfile.ZipFile(target, "w") as archive:
        archive.comment = source.comment
        for entry in kept:
            entry.__class__, entry.header_offset = _KeptEntry, moved[entry.header_offset]
            archive.filelist.append(entry)
        # The dump's own time, so that packing twice gives the same bytes.
        time = max((entry.date_time for entry in kept), default=NO_TIME)
        for name, data in new.items():
            archive.writestr(_keeping_name_bytes(new_entry(name, _mode_of(name), time)), data)
