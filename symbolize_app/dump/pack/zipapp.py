"""Builds symbolize.pyz, with the same bytes from any folder. It needs no package but shiv."""

from __future__ import annotations

import hashlib
import importlib.metadata
import io
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from symbolize_app import __version__
from symbolize_app.dump.pack import wheels
from symbolize_app.dump.pack.wheels import vendored_files
from symbolize_app.util.files import write_atomically
from symbolize_app.util.resources import PACKAGE, template, templates

EXECUTABLE = 0o755
_INTERPRETER = "/usr/bin/env python3"
_START = "_symbolize_start"
_UNIX = 3


def built_app(folder: Path, announce: Callable[[str], None]) -> Path:
    """Returns the zipapp of this source code, and builds it into `folder` the first time."""
    own = _own_files()
    digest = hashlib.sha256(repr(sorted(own.items())).encode()).hexdigest()
    app = folder / f"symbolize-{__version__}-{digest[:16]}.pyz"
    if not _is_whole(app):
        announce("building symbolize.pyz, once for this version")
        fetched = wheels.fetch(folder / "wheels")
        _make_shiv_importable(fetched)
        write_atomically(app, _archive({**vendored_files(fetched), **own}), EXECUTABLE)
    return app


def new_entry(name: str, mode: int, time: tuple[int, int, int, int, int, int]) -> zipfile.ZipInfo:
    """Makes the entry of a deflated file whose mode `unzip` restores, on any system."""
    entry = zipfile.ZipInfo(name, time)
    entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | mode) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _own_files() -> dict[str, bytes]:
    files = {f"{_START}.py": template("zipapp/start.py").encode()}
    for root, prefix in ((PACKAGE, "symbolize_app"), (templates(), "symbolize_app/templates")):
        for path in root.rglob("*"):
            parts = path.relative_to(root).parts
            if path.is_file() and not any(p.startswith((".", "__pycache__")) for p in parts):
                files["/".join((prefix, *parts))] = path.read_bytes()
    return files


def _is_whole(app: Path) -> bool:
    try:
        with zipfile.ZipFile(app) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, zlib.error):
        return False


def _make_shiv_importable(fetched: dict[wheels.Pin, Path]) -> None:
    """Puts shiv's wheel on the import path, unless that version of shiv is installed."""
    pin = next(pin for pin in fetched if pin.project == "shiv")
    with suppress(importlib.metadata.PackageNotFoundError):
        if pin.requirement == f"shiv=={importlib.metadata.version('shiv')}":
            return
    sys.path.insert(0, str(fetched[pin]))


def _archive(site_packages: dict[str, bytes]) -> bytes:
    """Returns shiv's archive with our own `__main__`, and with a fixed order, times and modes."""
    entries = {**_shiv_entries(site_packages), "__main__.py": template("zipapp/main.py").encode()}
    app = io.BytesIO()
    app.write(f"#!{_INTERPRETER}\n".encode())
    with zipfile.ZipFile(app, "w") as archive:
        for name, data in sorted(entries.items()):
            archive.writestr(new_entry(name, 0o644, (1980, 1, 1, 0, 0, 0)), data, compresslevel=9)
    return app.getvalue()


def _shiv_entries(site_packages: dict[str, bytes]) -> dict[str, bytes]:
    from shiv import builder
    from shiv.bootstrap.environment import Environment

    environment = Environment(
        built_at="1980-01-01 00:00:00",
        shiv_version=importlib.metadata.version("shiv"),
        entry_point=f"{_START}:main",
        compile_pyc=False,  # compiling only what is imported starts seconds sooner
        reproducible=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "site-packages"), Path(scratch, "app.pyz")
        for name, data in site_packages.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(data)
        main = "_bootstrap:bootstrap"
        builder.create_archive([source], target, _INTERPRETER, main, environment, compressed=False)
        with zipfile.ZipFile(target) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
