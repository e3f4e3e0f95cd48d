"""Builds symbolize.pyz from our source and the pinned wheels, with the same bytes in any folder.

It imports only the standard library until it has fetched shiv, as build.py runs it in a new clone.
"""

from __future__ import annotations

import hashlib
import io
import re
import stat
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from symbolize_app import __version__
from symbolize_app.util.files import write_atomically
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.resources import PACKAGE, template, templates

EXECUTABLE = 0o755
_INTERPRETER = "/usr/bin/env python3"
_START = "_symbolize_start"
NO_TIME = (1980, 1, 1, 0, 0, 0)  # a zip's earliest, so that equal content gives equal bytes
_UNIX = 3  # a zip entry's system
_DOWNLOAD = (
    *("download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"),
    *("--python-version=3.9", "--implementation=cp", "--ignore-requires-python"),
)
_LICENCE = re.compile(r".*\.dist-info/(?:.*/)?((?:LICEN[CS]E|NOTICE|COPYING)[^/]*)")
_UNUSED = re.compile(
    r".*\.(dist-info|data)/.*|.*\.pyi|.*/|shiv/.*"
    r"|backports/zstd/(zipfile/|tarfile|_cffi/|_shutil).*"
    r"|demangle/schemes/(?!itanium/|__init__).*"
    r"|elftools/(dwarf/(?!enums|__init__)|ehabi/).*"
    r"|_yaml/.*|yaml/(_yaml\..*|cyaml\.py)"
)
_NATIVE_PACKAGES = ("google/_upb/", "backports/")
# All that keeps `demangle` off Python 3.9. With it, every Python gives the same names.
_BACKPORTS = (
    (b", slots=True)", b")"),
    (b"from typing import Any, NoReturn, TypeGuard", b"from typing import Any, NoReturn"),
    (b"TypeGuard[Sequence[str]]", b"bool"),
)


def built_app(folder: Path, announce: Callable[[str], None]) -> Path:
    """Returns the zipapp of this source code, and builds it into `folder` the first time."""
    own = _own_files()
    digest = hashlib.sha256(repr(sorted(own.items())).encode()).hexdigest()
    app = folder / f"symbolize-{__version__}-{digest[:16]}.pyz"
    if not _is_whole(app):
        announce("building symbolize.pyz, once for this version")
        write_atomically(app, _archive(_fetch(folder / "wheels"), own), EXECUTABLE)
    return app


def new_entry(
    name: str, mode: int = 0o644, time: tuple[int, int, int, int, int, int] = NO_TIME
) -> zipfile.ZipInfo:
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


def _archive(wheels: dict[Pin, Path], own: dict[str, bytes]) -> bytes:
    """Returns shiv's archive with our own `__main__`, and with a fixed order, times and modes."""
    shiv_pin = next(pin for pin in wheels if pin.project == "shiv")
    sys.path.insert(0, str(wheels[shiv_pin]))
    from shiv import builder
    from shiv.bootstrap.environment import Environment

    environment = Environment(
        built_at="1980-01-01 00:00:00",
        shiv_version=shiv_pin.requirement.partition("==")[2],
        entry_point=f"{_START}:main",
        compile_pyc=False,  # compiling only what is imported starts seconds sooner
        reproducible=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "site-packages"), Path(scratch, "app.pyz")
        for name, data in {**dict(_vendored_files(wheels)), **own}.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(data)
        main = "_bootstrap:bootstrap"
        builder.create_archive([source], target, _INTERPRETER, main, environment, compressed=False)
        with zipfile.ZipFile(target) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
    entries["__main__.py"] = template("zipapp/main.py").encode()
    app = io.BytesIO()
    app.write(f"#!{_INTERPRETER}\n".encode())
    with zipfile.ZipFile(app, "w") as archive:
        for name, data in sorted(entries.items()):
            archive.writestr(new_entry(name), data, compresslevel=9)
    return app.getvalue()


class Pin(NamedTuple):
    """Holds one line of wheels.txt: a package's version, its platform and its wheel's hash."""

    requirement: str
    platform: str
    sha256: str

    @property
    def project(self) -> str:
        return self.requirement.partition("==")[0]


def pins() -> list[Pin]:
    lines = Path(__file__).with_name("wheels.txt").read_text().splitlines()
    return [Pin(*line.split()) for line in lines if not line.startswith("#")]


def _fetch(folder: Path) -> dict[Pin, Path]:
    """Returns each pin's wheel, checked against its hash. pip fetches those not yet in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    wheels = {pin: folder / f"{pin.sha256}.whl" for pin in pins()}
    absent = [pin for pin, path in wheels.items() if _digest(path) != pin.sha256]
    for platform in dict.fromkeys(pin.platform for pin in absent):
        _download([pin for pin in absent if pin.platform == platform], folder)
    return wheels


def _download(wanted: list[Pin], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        requirements = Path(scratch, "requirements.txt")
        lines = (f"{pin.requirement} --hash=sha256:{pin.sha256}\n" for pin in wanted)
        requirements.write_text("".join(lines))
        command = [sys.executable, "-m", "pip", *_DOWNLOAD, f"--platform={wanted[0].platform}"]
        command += ["--require-hashes", "--requirement", str(requirements), "--dest", scratch]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if result.returncode:
            last_line = result.stderr.strip().rpartition("\n")[2]
            raise SymbolizeError(
                f"pip could not fetch what the zipapp is built from: {last_line}\n"
                "Without pip or a package index, use a built one: symbolize.pyz pack DUMP"
            )
        for wheel in Path(scratch).glob("*.whl"):
            write_atomically(folder / f"{_digest(wheel)}.whl", wheel.read_bytes())


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _vendored_files(wheels: dict[Pin, Path]) -> Iterator[tuple[str, bytes]]:
    for pin, path in wheels.items():
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if licence := _LICENCE.fullmatch(name):
                    yield f"licences/{pin.project}/{licence[1]}", wheel.read(name)
                elif not _UNUSED.fullmatch(name):
                    data = wheel.read(name)
                    is_too_new = pin.project == "demangle" and name.endswith(".py")
                    yield _place(name, pin), _backport(data) if is_too_new else data
    # As a namespace package it would load the host's `_upb`, which crashes across versions.
    yield "google/__init__.py", b""
    for package in _NATIVE_PACKAGES:
        yield f"{package}__init__.py", template("zipapp/native.py").encode()


def _place(name: str, pin: Pin) -> str:
    """Returns a file's path. Native code goes into a folder for its platform, for native.py."""
    if pin.platform != "any":
        system = "darwin" if pin.platform.startswith("macosx") else "linux"
        machine = re.sub(r"^[^_]+(_\d+_\d+)?_", "", pin.platform)
        for package in _NATIVE_PACKAGES:
            if name.startswith(package):
                return f"{package}{system}-{machine}/{name.removeprefix(package)}"
    return name


def _backport(source: bytes) -> bytes:
    for old, new in _BACKPORTS:
        source = source.replace(old, new)
    return b"from __future__ import annotations\n" + source
