"""Holds the command line. `dispatch.py` lists the commands, and runs the one that is asked for."""

from __future__ import annotations

import sys

from symbolize_app import __version__


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if arguments == ["--version"]:  # before any import, so that it answers at once
        sys.stdout.write(f"symbolize {__version__}\n")
        return 0
    from symbolize_app.cli.dispatch import dispatch

    return dispatch(arguments)
