"""Adds the zipapp, a manifest and a README to a dump, and changes nothing else in it."""

from __future__ import annotations

import hashlib
import os
import shutil
import string
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symbolize_app import __version__
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.dump import members, paths
from symbolize_app.dump.discover import discover
from symbolize_app.dump.manifest import (
    BadManifest,
    ListedError,
    ListedProfile,
    Manifest,
    read_manifest,
)
from symbolize_app.dump.members import Member
from symbolize_app.dump.pack.binaries import MappedFile, NameCheck, list_binaries
from symbolize_app.dump.pack.zip_rewrite import NewFile, copy_with, zip_folder
from symbolize_app.dump.pack.zipapp import EXECUTABLE, built_app
from symbolize_app.dump.problems import CONFLICTS, DumpProblem
from symbolize_app.dump.scan import ScannedFile, scan
from symbolize_app.profile.kinds import family
from symbolize_app.profile.model import Profile, text
from symbolize_app.util import files
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import running_zipapp, template
from symbolize_app.util.urls import is_shareable_server, without_credentials


class Packing(NamedTuple):
    """The options of `pack`, and the errors of a collection."""

    out: Path | None = None  # None packs the dump in place
    servers: Sequence[str] = ()
    binaries: Sequence[Path] = ()
    sysroot: Path | None = None
    own: str | None = None
    peers: str | None = None
    app: Path | None = None
    errors: Sequence[ListedError] = ()


class Packed(NamedTuple):
    dump: Path
    app: str  # the zipapp's path in the dump
    manifest: Manifest


def pack_dump(dump: Path, asked: Packing, progress: Progress) -> Packed:
    """Leaves the dump as it was on any failure."""
    check_servers(asked.servers)
    for option, written in (("--own", asked.own), ("--peers", asked.peers)):
        if written and not untrusted_pattern(written):
            raise UsageError(
                f"{option} {written}: too intricate for a manifest; use fewer * + and groups"
            )
    if not dump.is_dir() and not (dump.is_file() and _is_zip(dump)):
        what = "neither a folder nor a zip" if dump.exists() else "no such file or folder"
        raise UsageError(f"{dump}: {what}; name the dump's folder or zip")
    packer, out = _Packer(asked, _app_bytes(asked.app, progress), progress), asked.out or dump
    target = Path(os.path.realpath(out))
    try:
        if not dump.is_dir():
            top, described = packer.pack_zip(dump, target)
        elif target == dump.resolve():
            top, described = packer.pack_folder(dump)
        else:
            top, described = packer.pack_copy(dump, target)
    except OSError as error:
        why = files.cause(error)
        raise SymbolizeError(f"cannot write {out}: {why}; use -o to write elsewhere") from error
    return Packed(out, top + paths.APP, described)


class _Packer(NamedTuple):
    """Each `pack_` method returns the dump's top folder and its manifest."""

    asked: Packing
    app: bytes
    progress: Progress

    def pack_zip(self, dump: Path, target: Path) -> tuple[str, Manifest]:
        with dump.open("rb") as file, members.open_zip(file) as source:
            found = list(members.zip_members(source))
            top = paths.top_folder(member.path for member in found)
            described, new = self._additions(dump, top, found)
            with files.replacing(target, dump.stat().st_mode & 0o777) as stream:
                copy_with(source, stream, new)
        return top, described

    def pack_folder(self, dump: Path) -> tuple[str, Manifest]:
        found = list(members.folder_members(dump, self.progress.warn))
        top = paths.top_folder(member.path for member in found)
        folder = dump / top / paths.PROFILES
        if folder.is_symlink():
            raise SymbolizeError(f"{folder} is a symbolic link; replace it with a folder")
        described, new = self._additions(dump / top, top, found)
        folder.mkdir(exist_ok=True)
        for name, file in new.items():
            files.write_atomically(dump / name, file.data, file.mode)
        return top, described

    def pack_copy(self, dump: Path, target: Path) -> tuple[str, Manifest]:
        """Packs a copy of a folder, as a new zip or a new folder."""
        as_zip = target.suffix.lower() == ".zip"
        if target.is_relative_to(dump.resolve()) or (target.exists() and not as_zip):
            raise UsageError(f"-o {target}: name a zip or a new folder, outside the dump")
        with files.scratch_folder(target) as scratch:
            copy = scratch / dump.resolve().name
            if as_zip:
                zip_folder(dump.resolve(), copy, self.progress)
                return self.pack_zip(copy, target)
            result = self.pack_folder(shutil.copytree(dump, copy, symlinks=True))
            copy.rename(target)
            return result

    def _additions(
        self, dump: Path, top: str, found: Iterable[Member]
    ) -> tuple[Manifest, dict[str, NewFile]]:
        present = {member.path: member for member in found}
        earlier = _earlier_manifest(present.get(top + paths.MANIFEST))
        described = _manifest_of(dump, self.asked, earlier, self.progress)
        readme = string.Template(template("README.txt")).substitute(
            version=__version__, sha256=hashlib.sha256(self.app).hexdigest()
        )
        new = {
            top + paths.MANIFEST: NewFile(described.to_bytes()),
            top + paths.APP: NewFile(self.app, EXECUTABLE),
        }
        theirs = present.get(top + paths.README)
        if theirs is None or b"symbolize.pyz" in theirs.head(1000):
            new[top + paths.README] = NewFile(readme.encode())
        return described, new


def _is_zip(file: Path) -> bool:
    with file.open("rb") as stream:
        return members.is_zip(stream.read(4))


def _app_bytes(app: Path | None, progress: Progress) -> bytes:
    if app and not zipfile.is_zipfile(app):
        raise UsageError(f"--app {app}: not a zipapp; build one with build.py --app-only")
    app = app or running_zipapp() or built_app(Cache().folder / "app", progress.step)
    return app.read_bytes()


def _earlier_manifest(member: Member | None) -> Manifest:
    if member is None:
        return Manifest()
    try:
        return read_manifest(member)
    except BadManifest as error:
        raise SymbolizeError(
            f"packing would overwrite {member.path}, which this version cannot read: {error}; "
            "rename or remove that file"
        ) from error


def check_servers(servers: Sequence[str]) -> None:
    for url in servers:
        if not is_shareable_server(url):
            raise UsageError(
                f"--server {without_credentials(url)}: a dump may name only http:// and https:// "
                "servers, without credentials; give others to the run instead"
            )


def _manifest_of(dump: Path, asked: Packing, earlier: Manifest, progress: Progress) -> Manifest:
    """Makes the manifest of a zip or of the folder above `profiles/`, keeping earlier facts."""
    profiles, mapped_files = [], dict[MappedFile, None]()
    check = NameCheck()
    with discover([dump], progress.detail, alone=True) as inputs:
        for file, reading in scan(replace(inputs, unseen=[])):
            if not (file.is_output or paths.escapes(file.entry.path)):
                mapped = _mapped_files(reading.profile) if reading else []
                mapped_files.update(dict.fromkeys(mapped))
                if reading:
                    check.add(reading)
                profiles.append(_listed(file, mapped))
    found_errors = [
        ListedError(problem.node, describe(problem), problem.kind, problem.code.value)
        for problem in inputs.problems
        if problem.code is not DumpProblem.IN_MANIFEST and problem.code not in CONFLICTS
    ]
    # A match by path was made for the profiles of that time, and may not hold for a new one.
    still_true = min(
        (earlier.binaries_for(profile.sha256) for profile in profiles),
        key=len,
        default=earlier.binaries,
    )
    return Manifest(
        tuple(dict.fromkeys(asked.servers or filter(is_shareable_server, earlier.servers))),
        tuple(profiles),
        list_binaries(mapped_files, asked.binaries, asked.sysroot, still_true, check, progress),
        tuple(dict.fromkeys([*earlier.errors, *asked.errors, *found_errors])),
        asked.own or earlier.own,
        asked.peers or earlier.peers,
        earlier.nodes,
    )


def _mapped_files(profile: Profile) -> list[MappedFile]:
    """Returns the files of the mappings that hold a location."""
    by_id = {mapping.id: mapping for mapping in profile.mapping}
    used = dict.fromkeys([location.mapping_id for location in profile.location])
    mappings = (by_id[key] for key in used if key in by_id)
    return [MappedFile(text(profile, m.filename), text(profile, m.build_id)) for m in mappings]


def _listed(file: ScannedFile, mapped: list[MappedFile]) -> ListedProfile:
    return ListedProfile(
        file.entry.path,
        file.node,
        file.kind and family(file.kind),
        file.size,
        file.sha256,
        tuple(dict.fromkeys(filter(None, (gnu_build_id(file.build_id) for file in mapped)))),
        None if file.status is Status.OK else describe(file.problems[-1]),
    )
