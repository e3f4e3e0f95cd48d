"""Fetches the pinned wheels, and lays them out as one site-packages for every platform.

It uses only the standard library, because build.py runs it in a fresh clone.
"""

from __future__ import annotations

import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import write_atomically
from symbolize_app.util.resources import template

ANY_PLATFORM = "any"
_DOWNLOAD = (
    *("download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"),
    *("--python-version=3.9", "--implementation=cp", "--ignore-requires-python"),
)
_LICENCE = re.compile(r".*\.dist-info/(?:.*/)?((?:LICEN[CS]E|NOTICE|COPYING)[^/]*)")
_UNUSED = re.compile(
    r".*\.(dist-info|data)/.*|.*\.pyi|.*/|shiv/.*"
    r"|backports/zstd/(zipfile/|tarfile|_cffi/|_shutil).*"
    r"|demangle/schemes/(?!itanium/|__init__).*"
    r"|elftools/(dwarf|ehabi)/.*"
    r"|_yaml/.*|yaml/(_yaml\..*|cyaml\.py)"
)
_NATIVE_PACKAGES = ("google/_upb/", "backports/")
# All that keeps `demangle` off Python 3.9. With it, every Python gives the same names.
_BACKPORTS = (
    (b", slots=True)", b")"),
    (b"from typing import Any, NoReturn, TypeGuard", b"from typing import Any, NoReturn"),
    (b"TypeGuard[Sequence[str]]", b"bool"),
)


class Pin(NamedTuple):
    requirement: str
    platform: str
    sha256: str

    @property
    def project(self) -> str:
        return self.requirement.partition("==")[0]


def pins() -> list[Pin]:
    lines = Path(__file__).with_name("wheels.txt").read_text().splitlines()
    return [Pin(*line.split()) for line in lines if not line.startswith("#")]


def fetch(folder: Path) -> dict[Pin, Path]:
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


def vendored_files(wheels: dict[Pin, Path]) -> dict[str, bytes]:
    files = dict(file for pin, path in wheels.items() for file in _unpack(pin, path))
    # As a namespace package it would load the host's `_upb`, which crashes across versions.
    files["google/__init__.py"] = b""
    for package in _NATIVE_PACKAGES:
        files[f"{package}__init__.py"] = template("zipapp/native.py").encode()
    return files


def _unpack(pin: Pin, path: Path) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if licence := _LICENCE.fullmatch(name):
                yield f"licences/{pin.project}/{licence[1]}", wheel.read(name)
            elif not _UNUSED.fullmatch(name):
                data = wheel.read(name)
                is_too_new = pin.project == "demangle" and name.endswith(".py")
                yield _place(name, pin), _backport(data) if is_too_new else data


def _place(name: str, pin: Pin) -> str:
    """Returns a file's path. Native code goes into a folder for its platform, for native.py."""
    if pin.platform != ANY_PLATFORM:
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
