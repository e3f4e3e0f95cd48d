"""Adds the arguments that build.py shares. It runs without our dependencies, so import none."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


def add_option(parser: argparse._ActionsContainer, usage: str, help: str, **settings: Any) -> None:
    """Adds a flag such as `--json`, or an option with a value, such as `--out DIR`.

    An option that is written like `--server URL...` may be repeated, and gives a list.
    """
    flag, _, value = usage.partition(" ")
    if value.endswith("..."):
        settings |= {"action": "append", "default": []}
        help += "; repeatable"
    if value:
        settings["metavar"] = value.removesuffix("...")
    elif not settings:
        settings["action"] = "store_true"
    parser.add_argument(flag, help=help, **settings)


def add_dump_arguments(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    add = partial(add_option, parser)
    add("dump DUMP", "a folder or a zip", type=Path, nargs="?" if optional else None)
    add("-o OUT", "write here, and leave DUMP as it is", dest="out", type=Path)
    add_packing_options(parser)


def add_packing_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("packing")
    add = partial(add_option, group)
    add("--server URL...", "a debuginfod server that has these builds")
    add("--binary FILE...", "a profiled binary, for profiles without a build ID", type=Path)
    add("--sysroot DIR", "the root under which those binaries lie", type=Path)
    add_own_and_peers(group)
    add("--app PYZ", "pack this symbolize.pyz", type=Path)
    add_verbosity(parser)


def add_verbosity(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-v", "--verbose", action="store_true", help="show each decision and rejected file")
    add("-q", "--quiet", action="store_true", help="show no progress")


def add_own_and_peers(parser: argparse._ActionsContainer) -> None:
    add = partial(add_option, parser, type=pattern)
    add(
        "--own RE",
        "own code is where this matches a function or file (default: told by source path)",
    )
    add(
        "--peers RE",
        "nodes are peers if this RE's first group matches the same text in their names",
    )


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
        raise argparse.ArgumentTypeError(
            f"{written!r} is not a regular expression: {error}"
        ) from None
