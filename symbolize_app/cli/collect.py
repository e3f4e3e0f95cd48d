"""Take profiles from running processes into a packed dump.

A server's address gives heap, goroutine and CPU profiles from Go's /debug/pprof/, or heap and CPU
from Materialize's routes. A full URL gives whatever profile it returns. To find a leak, take
several snapshots: growth shows in three or more.

example:
  symbolize collect web-1=http://10.0.0.7:6060 web-2=http://10.0.0.8:6060 -o dump.zip
  symbolize collect web-1=http://10.0.0.7:6060 --repeat 10 --every 60 -o dump.zip
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.cli.arguments import add_packing_options, add_verbosity
from symbolize_app.cli.dispatch import INTERRUPTED
from symbolize_app.cli.options import check_destination, progress_for
from symbolize_app.cli.pack import pack_as_asked
from symbolize_app.dump.collect import Collected, Schedule, collect, record_errors
from symbolize_app.dump.collect.targets import read_targets
from symbolize_app.dump.pack.pack import Packed, check_servers
from symbolize_app.report.text import printable
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, scratch_folder
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural

_LONGEST_WAIT = 24 * 60 * 60
_DEFAULT_EVERY = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("nodes", nargs="*", metavar="NAME=URL", help="a node; repeat a name to add URLs to it")
    add("-o", dest="out", metavar="FILE.zip", type=Path, required=True, help="the dump to write")
    add("--targets", metavar="FILE", type=Path, help="a file with one NAME=URL a line")
    seconds_help = "length of the CPU profile; 0 takes none (default: 10)"
    add("--seconds", metavar="N", type=int, default=10, help=seconds_help)
    timeout_help = "seconds to wait for a profile, besides its length (default: 30)"
    add("--timeout", metavar="N", type=float, default=30, help=timeout_help)
    add("--repeat", metavar="N", type=int, help="take N snapshots; Ctrl-C keeps them")
    every_help = f"time from one snapshot's start to the next's (default: {_DEFAULT_EVERY})"
    add("--every", metavar="SECONDS", type=float, help=every_help)
    add_packing_options(parser)
    add_verbosity(parser)


def run(args: argparse.Namespace) -> int:
    targets = read_targets(args.nodes, args.targets)
    _check_options(args)
    progress = progress_for(args)
    repeat, every = args.repeat or 1, args.every or _DEFAULT_EVERY
    schedule = Schedule(args.seconds, args.timeout, repeat, every)
    series = f": {repeat} snapshots, {every:g} s apart; Ctrl-C keeps those taken"
    try:
        with scratch_folder(args.out) as scratch:
            unpacked = scratch / "dump.zip"
            start = f"collecting from {plural(len(targets), 'node')}"
            progress.step(start + series if repeat > 1 else start)
            collected = collect(unpacked, targets, schedule, progress)
            packed = _pack(unpacked, collected, args, progress)
    except OSError as error:
        raise SymbolizeError(
            f"cannot write {args.out}: {cause(error)}; choose another -o"
        ) from None
    nodes = f"{len(collected.profiles)} of {plural(len(targets), 'node')}"
    held = f"{plural(sum(collected.profiles.values()), 'profile')} from {nodes}"
    print(printable(f"Wrote {args.out}: {held}. To name them, unzip it and run {packed.app}"))
    if collected.is_interrupted:
        return INTERRUPTED
    return 1 if collected.errors else 0


def _check_options(args: argparse.Namespace) -> None:
    """Runs before any node is asked, since the moment that is being profiled may not come again."""
    if not (0 <= args.seconds <= _LONGEST_WAIT and 0 < args.timeout <= _LONGEST_WAIT):
        raise UsageError("--seconds must be 0 or more, --timeout more than 0, and both under a day")
    if args.repeat is not None and args.repeat < 1:
        raise UsageError("--repeat must be 1 or more")
    if args.every is not None and not 1 <= args.every <= _LONGEST_WAIT:
        raise UsageError("--every must be 1 second or more, and under a day")
    if args.every and not args.repeat:
        raise UsageError("--every needs --repeat N, the number of snapshots")
    check_destination(args.out, [args.targets] if args.targets else [])
    check_servers(args.server)
    for path in filter(None, (*args.binary, args.sysroot, args.app)):
        if not path.exists():
            raise UsageError(f"{path}: no such file or folder")


def _pack(
    unpacked: Path, collected: Collected, args: argparse.Namespace, progress: Progress
) -> Packed:
    for error in collected.errors:
        progress.warn(f"{error.node}: {error.message}")
    if collected.is_interrupted and not collected.profiles:
        raise KeyboardInterrupt
    if not collected.profiles:
        raise UsageError(f"no node gave a profile, so {args.out} was not written")
    try:
        return pack_as_asked(unpacked, args, collected.errors)
    except (SymbolizeError, OSError, KeyboardInterrupt) as error:
        record_errors(unpacked, collected)
        unpacked.replace(args.out)
        raise SymbolizeError(
            f"{str(error) or 'interrupted'}\n"
            f"The profiles are saved in {args.out}; finish with `symbolize pack` on it"
        ) from error
