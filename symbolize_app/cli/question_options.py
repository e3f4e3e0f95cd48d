"""The options that top, merge, diff and goroutines share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TypeVar

from symbolize_app.analysis.filters import parse_label
from symbolize_app.analysis.places import GROUPINGS
from symbolize_app.analysis.timeline import parse_moment
from symbolize_app.cli.arguments import pattern
from symbolize_app.cli.options import add_source_options
from symbolize_app.profile.kinds import KINDS

_T = TypeVar("_T")


def add_paths(parser: argparse.ArgumentParser) -> None:
    where = "a profile, a folder or a dump (default: this dump, else the current folder)"
    parser.add_argument("paths", nargs="*", metavar="PATH", help=where)


def add_limit(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--limit", type=_count, metavar="N", help=what)


def add_ranking(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", choices=GROUPINGS, default=GROUPINGS[0], help="what a row is (default: function)")
    add("--sort", choices=("flat", "cum"), default="flat", help="which weight ranks the rows")
    add("--callers", type=pattern, metavar="RE", help="rank the callers of such functions")


def add_question_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("choosing samples").add_argument
    add("--kind", choices=KINDS, metavar="KIND", help=f"one of {', '.join(KINDS)}")
    add("--node", action="append", default=[], metavar="GLOB", help="only these nodes; repeatable")
    add(
        "--label",
        action="append",
        default=[],
        type=_argument(parse_label),
        metavar="KEY=VALUE",
        help="only samples with this label, or KEY~REGEX; repeatable",
    )
    add(
        "--at",
        type=_argument(parse_moment),
        metavar="TIME",
        help="each node's snapshot nearest to 2026-01-02T03:04 or 03:04 (UTC); or first, last, N",
    )
    add("--sample-type", metavar="TYPE", help="what to weigh by (a heap's default: inuse_space)")
    add("--focus", type=pattern, metavar="RE", help="only samples with such a function or file")
    add("--ignore", type=pattern, metavar="RE", help="only samples without one")

    add = parser.add_argument_group("choosing frames").add_argument
    add("--hide", type=pattern, metavar="RE", help="leave out such functions or files")
    add("--show", type=pattern, metavar="RE", help="leave out all others")
    add(
        "--own-code", action="store_true", help="give libraries' weight to the code that calls them"
    )
    add(
        "--all-frames",
        action="store_true",
        help="show the allocator's and profiler's own frames; files that are written always do",
    )
    add_source_options(parser)


def _argument(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """argparse would put its own words in place of a `ValueError`'s."""

    def parsed(written: str) -> _T:
        try:
            return parse(written)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


def _count(written: str) -> int:
    if not written.isdecimal() or not int(written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a count of 1 or more")
    return int(written)
