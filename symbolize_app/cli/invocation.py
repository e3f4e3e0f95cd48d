"""How this run was started, for the commands that it suggests."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from symbolize_app.report.commands import Invocation
from symbolize_app.util.resources import running_zipapp
from symbolize_app.util.urls import without_credentials


def invocation_of(args: argparse.Namespace) -> Invocation:
    """With the paths as they were typed, and the options that decide the names."""
    inputs = [f"./{each}" if each.startswith("-") and each != "-" else each for each in args.paths]
    values = {
        "--server": map(without_credentials, args.server),
        "--symbols": args.symbols,
        "--map": (f"{name}={file}" for name, file in args.map),
        "--engine": [args.engine],
        "--cache": [args.cache],
        "--addresses": [args.addresses],
        "--peers": [args.peers and args.peers.pattern],
    }
    for option, given in values.items():
        for each in map(str, filter(None, given)):
            inputs += [f"{option}={each}"] if each.startswith("-") else [option, each]
    inputs += [f"--{flag}" for flag in ("offline", "quick") if getattr(args, flag)]
    return Invocation(_program(), inputs, args.own and args.own.pattern)


def _program() -> list[str]:
    app, typed = running_zipapp(), Path(sys.argv[0])
    if app is None:
        is_module = typed.name == "__main__.py"
        return [sys.executable, "-m", "symbolize_app"] if is_module else ["symbolize"]
    path = app.absolute()
    written = f"./{path.relative_to(Path.cwd())}" if path.is_relative_to(Path.cwd()) else str(path)
    # Some unzip programs drop the permission to execute.
    return [written] if os.access(app, os.X_OK) else ["python3", written]
