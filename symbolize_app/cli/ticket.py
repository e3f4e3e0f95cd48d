"""One zip for a support ticket, and a summary that is ready to paste.

The zip holds the summary, the flame graph report, the run record and the symbolized profiles:
nothing else from the dump, and nothing about this machine.

examples:
  symbolize ticket dump.zip
  symbolize ticket dump.zip --redact --max-size 10MB -o case-4711.zip
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.cli.destination import check_destination, write_destination
from symbolize_app.cli.options import add_source_options, open_run, progress_for
from symbolize_app.cli.questions import add_paths
from symbolize_app.report.ticket import build_ticket
from symbolize_app.report.ticket.redaction import Redactor
from symbolize_app.report.ticket.rewrite import Scrubber, rewritten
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
    parser.add_argument(
        "--redact", action="store_true", help="replace node names and label values by aliases"
    )
    add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    check_destination(args.output, args.paths)
    progress = progress_for(args)
    with open_run(args, args.paths) as dump:
        shareable = rewritten(dump, Scrubber())
        if args.redact:
            redactor = Redactor(shareable)
            shareable = rewritten(shareable, redactor)
            for name, alias in redactor.nodes.items():
                progress.step(f"{alias} stands for {name}")
        ticket = build_ticket(shareable, args.max_size, args.redact)
    write_destination(args.output, ticket.zip, dump)
    print(ticket.summary, end="")
    progress.step(f"wrote {args.output} ({format_size(len(ticket.zip))})")
    return dump.record.exit_code


def _size(written: str) -> int:
    try:
        return parse_size(written)
    except (ValueError, OverflowError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
