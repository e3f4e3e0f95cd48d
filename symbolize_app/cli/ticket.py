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

from symbolize_app.cli import options
from symbolize_app.cli.arguments import parsed_by
from symbolize_app.cli.questions import add_paths
from symbolize_app.report.ticket import build_ticket
from symbolize_app.report.ticket.fields import Sharing
from symbolize_app.util.progress import waiting
from symbolize_app.util.units import format_size, parse_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add, name = parser.add_argument, "symbolize-ticket.zip"
    output_help = "the file to write (default: %(default)s)"
    add("-o", dest="output", type=Path, default=name, metavar="FILE.zip", help=output_help)
    size_help = "leave files out to stay under this, single nodes' first (default: %(default)s)"
    add("--max-size", type=parsed_by(parse_size), default="25MB", metavar="SIZE", help=size_help)
    sharing = parser.add_mutually_exclusive_group()
    for flag, level, explanation in (
        ("--with-text", Sharing.WITH_TEXT, "add the logs' messages and the label values"),
        ("--redact", Sharing.REDACTED, "also replace the names of nodes, threads and files"),
    ):
        sharing.add_argument(
            flag, dest="sharing", action="store_const", const=level, help=explanation
        )
    parser.set_defaults(sharing=Sharing.DEFAULT)
    options.add_no_logs(parser)
    options.add_checkout(parser, "in the ticket's report")
    options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    options.check_destination(args.output, args.paths)
    progress = options.progress_for(args)
    with options.open_run(args, args.paths) as (inputs, dump):
        options.check_destination(args.output, inputs.input_files)
    for problem in dump.unused_files:
        progress.warn(problem)
    with waiting(progress, "making the ticket"):
        ticket = build_ticket(dump, args.sharing, args.max_size, options.checkout_for(args, dump))
    options.write_destination(args.output, ticket.zip)
    for name, alias in ticket.aliases.items():
        progress.notice(f"{alias} stands for {name}")
    print(ticket.summary, end="")
    progress.step(f"wrote {args.output} ({format_size(len(ticket.zip))})")
    return dump.exit_code
