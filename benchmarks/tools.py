"""The outside programs that the benchmark prepares its inputs with."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LLVM_SYMBOLIZER = "llvm-symbolizer-19"


class BenchmarkError(Exception):
    """A part cannot be measured. The other parts go on."""


def tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise BenchmarkError(f"{name} is not installed")
    return path


def output(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Runs a command, with `env` added to ours. Raises `BenchmarkError` if it fails."""
    done = subprocess.run(
        [tool(str(argv[0])), *argv[1:]],
        cwd=cwd,
        env={**os.environ, "DEBUGINFOD_URLS": "", **(env or {})},
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode:
        raise BenchmarkError(f"{Path(argv[0]).name} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def fresh(folder: Path) -> Path:
    """`folder`, empty."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
