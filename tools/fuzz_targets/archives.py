"""Zips and tars, bare and compressed."""

from __future__ import annotations

import gzip
import io
import tarfile
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from symbolize_app.dump import paths
from symbolize_app.dump.members import Member, Unreadable, open_archive
from symbolize_app.profile.formats.problems import FormatError
from symbolize_app.util.limits import MIB, OverLimit


def run(data: bytes) -> None:
    """No member that can be read has a name that leads outside."""
    with suppress(Unreadable, FormatError, OverLimit):
        for member in members_of(data):
            assert member.refusal or not paths.escapes(member.path)


def members_of(data: bytes) -> list[Member]:
    """Each holds its bytes, since the archive is closed again."""
    found = []
    with ExitStack() as stack:
        # With a `file` it is read in place, and not through a temporary copy.
        outer = Member("dump", partial(io.BytesIO, data), file=Path("dump"))
        archive = open_archive(outer, stack)
        for member in archive.members if archive else ():
            try:
                found.append(replace(member, open=partial(io.BytesIO, member.read(MIB))))
            except Unreadable as error:
                found.append(replace(member, refusal=error.problem))
    return found


def seeds() -> list[bytes]:
    name = "top/\u00e9/" + "a" * 100 + ".pprof"  # too long for a plain tar header
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(name), b"content")
        archive.writestr(zipfile.ZipInfo("b"), b"content" * 9, zipfile.ZIP_DEFLATED)
    tars = []
    for tar_format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=tar_format) as tar:
            entry = tarfile.TarInfo(name)
            entry.size = 7
            tar.addfile(entry, io.BytesIO(b"content"))
        tars.append(data.getvalue()[: 5 * tarfile.BLOCKSIZE])
    return [zipped.getvalue(), *tars, gzip.compress(tars[0], mtime=0)]
