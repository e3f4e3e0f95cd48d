"""Laying wheels out as one site-packages that works on every platform and on Python 3.9."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from symbolize_app.dump.pack.wheels import ANY_PLATFORM, Pin
from symbolize_app.util.resources import template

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


def vendored_files(wheels: dict[Pin, Path]) -> dict[str, bytes]:
    files = dict(each for pin, path in wheels.items() for each in _unpack(pin, path))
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
    """Native code goes into a folder for its platform, from which native.py picks."""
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
