"""Holds the commands that name frames outside any profile: `backtraces` and `addr`."""

from __future__ import annotations

import argparse

from symbolize_app.analysis.crashes import distinct_traces
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.cli import addr as by_hand
from symbolize_app.cli import options
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.dump.discover import discover
from symbolize_app.pipeline import backtraces_of
from symbolize_app.report.json import as_json
from symbolize_app.report.json.backtraces import backtraces_json
from symbolize_app.report.text.backtraces import backtraces_text
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.errors import UsageError
from symbolize_app.util.streams import has_piped_input
from symbolize_app.util.units import plural

_MOST_OF_OTHERS = 10


def backtraces(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """The crashes and stalls in logs, with their frames named. Logs are never changed.

    A backtrace without a build ID is named only by a binary whose code it clearly fits: one of the
    dump's profiles or manifest, or of --symbols. `>` marks the first frame of own code.

    examples:
      symbolize backtraces dump.zip
      kubectl logs --previous my-pod | symbolize backtraces - --symbols ./server
    """
    add = parser.add_argument
    paths_help = "a log, a folder, a dump or - (default: stdin if it is piped, else this dump)"
    add("paths", nargs="*", metavar="PATH", help=paths_help)
    all_help = f"print every stall and non-fatal backtrace, and not {_MOST_OF_OTHERS} of each"
    add("--all", action="store_true", help=all_help)
    add("--json", action="store_true", help="print all of them as JSON")
    options.add_source_options(parser)
    args = parser.parse_intermixed_args(argv)

    progress = TerminalProgress(args)
    targets = options.targets(args.paths or (["-"] if has_piped_input() else []))
    with (
        discover(targets, progress.warn, progress=progress) as inputs,
        Symbolizer(options.options_from(args), progress) as symbolizer,
    ):
        dump = backtraces_of(inputs, symbolizer, progress, args.own)
    logs = dump.logs
    for problem in logs.problems:
        progress.warn(problem)
    if args.json:
        print(as_json(backtraces_json(dump)))
    if not logs.searched:
        where = ", ".join(str(target.absolute()) for target in targets)
        raise UsageError(f"no log found in {where}; name the file itself, whatever it is called")
    if not logs.backtraces:
        raise UsageError(f"no backtrace found in {plural(logs.searched, 'log')}")
    if not args.json:
        traces = distinct_traces(dump, OwnCode(dump.table, dump.own))
        print("\n".join(backtraces_text(traces, None if args.all else _MOST_OF_OTHERS)).rstrip())
    return int(bool(logs.problems) or any(backtrace.problems for backtrace in logs.backtraces))


def addr(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """The frames at ELF addresses of one binary, with inlined calls and lines.

    An address is hexadecimal and looked up as it is, so take 1 off a return address or pass
    --return-addresses. Without an ADDRESS, they are read from stdin.

    examples:
      symbolize addr ./server 0x4a21e 0x51b07
      symbolize addr 4edbf81e7411ae185c3dbf664499b1c305c841d0 --server URL < addresses.txt
    """
    by_hand.add_arguments(parser)
    return by_hand.run(parser.parse_intermixed_args(argv))
