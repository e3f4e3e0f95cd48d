"""Holds the commands with which a vendor prepares dumps and releases: `pack`, `collect`, `index`.

Each imports what only it needs, because those imports take most of its start-up time.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from symbolize_app.cli.arguments import (
    add_dump_arguments,
    add_option,
    add_packing_options,
    add_verbosity,
)
from symbolize_app.cli.dispatch import INTERRUPTED
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.report.text import printable
from symbolize_app.util.files import cause, replacing_like, scratch_folder
from symbolize_app.util.problems import ProblemError, SymbolizeError, UsageError
from symbolize_app.util.units import format_size, plural

if TYPE_CHECKING:
    from symbolize_app.dump.collect import Collected
    from symbolize_app.dump.manifest import ListedError
    from symbolize_app.dump.pack.pack import Packed

_LONGEST_WAIT = 24 * 60 * 60
_DEFAULT_EVERY = 30


def pack(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Add this program, a manifest and a README to a dump's profiles/ folder.

    The zipapp copies itself, so it needs no pip and no network.

    example:
      symbolize pack dump.zip --server https://debuginfo.example.com
    """
    add_dump_arguments(parser)
    args = parser.parse_intermixed_args(argv)

    progress = TerminalProgress(args)
    packed = _pack(args.dump, args)
    profiles, binaries = packed.manifest.profiles, packed.manifest.binaries
    for profile in profiles:
        if profile.error:
            progress.warn(f"{profile.path}: {profile.error}")
    if not profiles:
        progress.warn(f"{args.dump} holds no profile")
    held = f"{plural(len(profiles), 'profile')} of {plural(len(binaries), 'binary', 'binaries')}"
    print(printable(f"Packed {args.out or args.dump}: {held}. To name them, run {packed.app}"))
    return 0


def _pack(dump: Path, args: argparse.Namespace, errors: Sequence[ListedError] = ()) -> Packed:
    from symbolize_app.dump.pack.pack import Packing, pack_dump

    asked = Packing(
        out=args.out,
        servers=args.server,
        binaries=args.binary,
        sysroot=args.sysroot,
        own=args.own and args.own.pattern,
        peers=args.peers and args.peers.pattern,
        app=args.app,
        errors=errors,
    )
    return pack_dump(dump, asked, TerminalProgress(args))


def collect(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Take profiles from running processes into a packed dump.

    A server's address gives heap, goroutine and CPU profiles from Go's /debug/pprof/, or heap and
    CPU from Materialize's routes. A full URL gives whatever profile it returns. To find a leak,
    take several snapshots: growth shows in three or more.

    example:
      symbolize collect web-1=http://10.0.0.7:6060 web-2=http://10.0.0.8:6060 -o dump.zip
      symbolize collect web-1=http://10.0.0.7:6060 --repeat 10 --every 60 -o dump.zip
    """
    from symbolize_app.dump import collect as collecting

    add = partial(add_option, parser)
    add("nodes NAME=URL", "a node; repeat a name to add URLs to it", nargs="*")
    add("-o FILE.zip", "the dump to write", dest="out", type=Path, required=True)
    add("--targets FILE", "a file with one NAME=URL a line", type=Path)
    add(
        "--seconds N", "length of the CPU profile; 0 takes none (default: 10)", type=int, default=10
    )
    add(
        "--timeout N",
        "seconds to wait for a profile, besides its length (default: 30)",
        type=float,
        default=30,
    )
    add("--repeat N", "take N snapshots; Ctrl-C keeps them", type=int)
    add(
        "--every SECONDS",
        f"time from one snapshot's start to the next's (default: {_DEFAULT_EVERY})",
        type=float,
    )
    add_packing_options(parser)
    args = parser.parse_intermixed_args(argv)

    targets = collecting.read_targets(args.nodes, args.targets)
    _check_options(args)
    progress = TerminalProgress(args)
    repeat, every = args.repeat or 1, args.every or _DEFAULT_EVERY
    schedule = collecting.Schedule(args.seconds, args.timeout, repeat, every)
    series = f": {repeat} snapshots, {every:g} s apart; Ctrl-C keeps those taken"
    try:
        with scratch_folder(args.out) as scratch:
            unpacked = scratch / "dump.zip"
            start = f"collecting from {plural(len(targets), 'node')}"
            progress.step(start + series if repeat > 1 else start)
            collected = collecting.collect(unpacked, targets, schedule, progress)
            packed = _pack_collected(unpacked, collected, args)
    except OSError as error:
        raise SymbolizeError(
            f"cannot write {args.out}: {cause(error)}; choose another -o"
        ) from None
    nodes = f"{len(collected.profiles)} of {plural(len(targets), 'node')}"
    held = f"{plural(sum(collected.profiles.values()), 'profile')} from {nodes}"
    ways = f"run `symbolize {args.out}`, or unzip it and run {packed.app}"
    print(printable(f"Wrote {args.out}: {held}. To name them, {ways}"))
    if collected.is_interrupted:
        return INTERRUPTED
    return 1 if collected.errors else 0


def _check_options(args: argparse.Namespace) -> None:
    """Checks the options before `collect` starts, as the incident may not happen again."""
    from symbolize_app.cli.options import check_destination
    from symbolize_app.dump.pack.pack import check_servers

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


def _pack_collected(unpacked: Path, collected: Collected, args: argparse.Namespace) -> Packed:
    from symbolize_app.dump.collect import record_errors

    for error in collected.errors:
        TerminalProgress(args).warn(f"{error.node}: {error.message}")
    if collected.is_interrupted and not collected.profiles:
        raise KeyboardInterrupt
    if not collected.profiles:
        raise UsageError(f"no node gave a profile, so {args.out} was not written")
    try:
        return _pack(unpacked, args, collected.errors)
    except (SymbolizeError, OSError, KeyboardInterrupt) as error:
        record_errors(unpacked, collected)
        unpacked.replace(args.out)
        raise SymbolizeError(
            f"{str(error) or 'interrupted'}\n"
            f"The profiles are saved in {args.out}; finish with `symbolize pack` on it"
        ) from error


def index(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Add an index to a debug file, so that symbolize fetches and reads only a small part of it.

    Run it once on each release, before the file is uploaded. The file keeps its build ID and its
    DWARF.

    examples:
      symbolize index clusterd.debug
      symbolize index target/release/server -o upload/server
    """
    from symbolize_app.binary.elf import INDEX_SECTION, BadElf, open_elf
    from symbolize_app.binary.index.section import copy_with_index
    from symbolize_app.symbolizer.indexing import make_index

    add = partial(add_option, parser, type=Path)
    add("file FILE", "a debug file, or a binary that is not stripped")
    add("-o OUT", "write here, and leave FILE as it is", dest="out")
    add("--dwz FILE", "the supplementary file, where it is not at the path that FILE names")
    add_verbosity(parser)
    args = parser.parse_intermixed_args(argv)

    file, shown = args.file, args.out or args.file
    out = shown.resolve()  # a .build-id tree has links to the files, and these stay links
    for given in filter(None, (file, args.dwz)):
        if not given.is_file():
            raise UsageError(f"{given}: {'not a file' if given.exists() else 'no such file'}")
    if out.exists() and not out.is_file():
        raise UsageError(f"-o {shown}: not a file; name the file to write")
    try:
        with open_elf(file) as elf:
            try:  # opened first, so that a folder that cannot be written fails at once
                with replacing_like(out, file) as output:
                    section = make_index(elf, file, args.dwz, TerminalProgress(args))
                    copy_with_index(elf, section, output)
            except OSError as error:
                raise SymbolizeError(f"cannot write {shown}: {cause(error)}") from error
    except (BadElf, ProblemError) as error:
        raise SymbolizeError(f"cannot index {file}: {error}") from error
    size, share = format_size(len(section)), len(section) / out.stat().st_size
    print(printable(f"{shown}: {INDEX_SECTION} is {size}, {share:.1%} of the file"))
    return 0
