"""Take profiles from running processes into a packed dump.

A server's address gives heap, goroutine and CPU profiles from Go's /debug/pprof/, or heap and CPU
from Materialize's routes. A full URL gives whatever profile it returns.

example:
  symbolize collect web-1=http://10.0.0.7:6060 web-2=http://10.0.0.8:6060 -o dump.zip
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.cli.arguments import add_packing_options, add_verbosity
from symbolize_app.cli.destination import check_destination
from symbolize_app.cli.options import progress_for
from symbolize_app.cli.pack import pack_as_asked
from symbolize_app.dump.collect.archive import CollectedDump, record_errors, write_archive
from symbolize_app.dump.collect.nodes import collect_nodes
from symbolize_app.dump.collect.targets import read_targets
from symbolize_app.dump.pack.describe import check_servers
from symbolize_app.dump.pack.pack import Packed
from symbolize_app.report.text import printable
from symbolize_app.report.wording import describe
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, scratch_folder
from symbolize_app.util.problems import ProblemError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural

_LONGEST_WAIT = 24 * 60 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("nodes", nargs="*", metavar="NAME=URL", help="a node; repeat a name to add URLs to it")
    add("-o", dest="out", metavar="FILE.zip", type=Path, required=True, help="the dump to write")
    add("--targets", metavar="FILE", type=Path, help="a file with one NAME=URL a line")
    seconds_help = "length of the CPU profile; 0 takes none (default: 10)"
    add("--seconds", metavar="N", type=int, default=10, help=seconds_help)
    timeout_help = "seconds to wait for a profile, besides its length (default: 30)"
    add("--timeout", metavar="N", type=float, default=30, help=timeout_help)
    add_packing_options(parser)
    add_verbosity(parser)


def run(args: argparse.Namespace) -> int:
    targets = read_targets(args.nodes, args.targets)
    _check_options(args)
    progress = progress_for(args)
    try:
        with scratch_folder(args.out) as scratch:
            unpacked = scratch / "dump.zip"
            progress.step(f"collecting from {plural(len(targets), 'node')}")
            results = collect_nodes(targets, args.seconds, args.timeout)
            summary = write_archive(unpacked, results, progress)
            packed = _pack(unpacked, summary, args, progress)
    except OSError as error:
        raise SymbolizeError(
            f"cannot write {args.out}: {cause(error)}; choose another -o"
        ) from None
    nodes = f"{summary.nodes} of {plural(len(targets), 'node')}"
    held = f"{plural(summary.profiles, 'profile')} from {nodes}"
    print(printable(f"Wrote {args.out}: {held}. To name them, unzip it and run {packed.app}"))
    return 1 if summary.errors else 0


def _check_options(args: argparse.Namespace) -> None:
    """Before any node is asked, since the moment that is being profiled may not come again."""
    if not (0 <= args.seconds <= _LONGEST_WAIT and 0 < args.timeout <= _LONGEST_WAIT):
        raise UsageError("--seconds must be 0 or more, --timeout more than 0, and both under a day")
    check_destination(args.out, [args.targets] if args.targets else [])
    check_servers(args.server)
    for path in filter(None, (*args.binary, args.sysroot, args.app)):
        if not path.exists():
            raise UsageError(f"{path}: no such file or folder")


def _pack(
    unpacked: Path, summary: CollectedDump, args: argparse.Namespace, progress: Progress
) -> Packed:
    for error in summary.errors:
        progress.warn(f"{error.node}: {error.message}")
    if not summary.profiles:
        raise UsageError(f"no node gave a profile, so {args.out} was not written")
    try:
        return pack_as_asked(unpacked, args, summary.errors)
    except (SymbolizeError, OSError) as error:
        record_errors(unpacked, summary)
        unpacked.replace(args.out)
        why = describe(error.problem) if isinstance(error, ProblemError) else error
        raise SymbolizeError(
            f"{why}\nThe profiles are saved in {args.out}; finish with `symbolize pack` on it"
        ) from error
