"""One zip for a support ticket, and a summary that is ready to paste.

The zip holds the summary, the flame graph report, the run record and the symbolized profiles.
It holds no text from a log, no label value that the program chose, and nothing about this machine.

examples:
  symbolize ticket dump.zip
  symbolize ticket dump.zip --redact --max-size 10MB -o case-4711.zip
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.cli.options import (
    add_checkout,
    add_no_logs,
    add_source_options,
    check_destination,
    checkout_for,
    open_run,
    progress_for,
    write_destination,
)
from symbolize_app.cli.questions import add_paths
from symbolize_app.report.ticket import build_ticket
from symbolize_app.report.ticket.fields import Sharing
from symbolize_app.util.progress import waiting
from symbolize_app.util.units import format_size, parse_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default="symbolize-ticket.zip",
        metavar="FILE.zip",
        help="the file to write (default: %(default)s)",
    )
    parser.add_argument(
        "--max-size",
        type=_size,
        default="25MB",
        metavar="SIZE",
        help="leave files out to stay under this, single nodes' first (default: %(default)s)",
    )
    sharing = parser.add_mutually_exclusive_group()
    for flag, level, explanation in (
        ("--with-text", Sharing.WITH_TEXT, "add the logs' messages and the label values"),
        ("--redact", Sharing.REDACTED, "also replace the names of nodes, threads and files"),
    ):
        sharing.add_argument(
            flag, dest="sharing", action="store_const", const=level, help=explanation
        )
    parser.set_defaults(sharing=Sharing.DEFAULT)
    add_no_logs(parser)
    add_checkout(parser, "in the ticket's report")
    add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    check_destination(args.output, args.paths)
    progress = progress_for(args)
    with open_run(args, args.paths) as (inputs, dump):
        check_destination(args.output, inputs.input_files)
    for problem in dump.unused_files:
        progress.warn(problem)
    with waiting(progress, "making the ticket"):
        ticket = build_ticket(dump, args.sharing, args.max_size, checkout_for(args, dump))
    write_destination(args.output, ticket.zip)
    for name, alias in ticket.aliases.items():
        progress.notice(f"{alias} stands for {name}")
    print(ticket.summary, end="")
    progress.step(f"wrote {args.output} ({format_size(len(ticket.zip))})")
    return dump.exit_code


def _size(written: str) -> int:
    try:
        return parse_size(written)
    except (ValueError, OverflowError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
