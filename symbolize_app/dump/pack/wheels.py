"""Fetching the pinned wheels. Standard library only, as build.py runs it in a fresh clone."""

from __future__ import annotations

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import write_atomically

ANY_PLATFORM = "any"
_DOWNLOAD = (
    *("download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"),
    *("--python-version=3.9", "--implementation=cp", "--ignore-requires-python"),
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
    """Each pin's wheel, checked against its hash. pip runs only for those not yet in `folder`."""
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
