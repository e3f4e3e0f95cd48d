"""Adds the arguments that build.py shares. It runs without our dependencies, so import none."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


def add_dump_arguments(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    add, count = parser.add_argument, "?" if optional else None
    add("dump", metavar="DUMP", type=Path, nargs=count, help="a folder or a zip")
    add("-o", dest="out", metavar="OUT", type=Path, help="write here, and leave DUMP as it is")
    add_packing_options(parser)


def add_packing_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("packing")
    add = group.add_argument
    server_help = "a debuginfod server that has these builds; repeatable"
    add("--server", action="append", default=[], metavar="URL", help=server_help)
    binary_help = "a profiled binary, for profiles without a build ID; repeatable"
    add("--binary", action="append", default=[], metavar="FILE", type=Path, help=binary_help)
    add("--sysroot", metavar="DIR", type=Path, help="the root under which those binaries lie")
    add_own_and_peers(group)
    add("--app", metavar="PYZ", type=Path, help="pack this symbolize.pyz")
    add_verbosity(parser)


def add_verbosity(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-v", "--verbose", action="store_true", help="show each decision and rejected file")
    add("-q", "--quiet", action="store_true", help="show no progress")


def add_own_and_peers(parser: argparse._ActionsContainer) -> None:
    meaning = "own code is where this matches a function or file (default: told by source path)"
    parser.add_argument("--own", type=pattern, metavar="RE", help=meaning)
    meaning = "nodes are peers if this RE's first group matches the same text in their names"
    parser.add_argument("--peers", type=pattern, metavar="RE", help=meaning)


def parsed_by(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """Wraps a parser so that argparse prints its `ValueError`'s message, and not a general one."""

    def parsed(written: str) -> _T:
        try:
            return parse(written)
        except (ValueError, OverflowError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


def pattern(written: str) -> re.Pattern[str]:
    try:
        return re.compile(written)
    except (re.error, OverflowError) as error:
        complaint = f"{written!r} is not a regular expression: {error}"
        raise argparse.ArgumentTypeError(complaint) from None
