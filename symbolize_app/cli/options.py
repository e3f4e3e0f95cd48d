"""The options that several commands share, and the run that they describe."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from symbolize_app.cli.arguments import add_own, add_peers, add_verbosity
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.dump import paths as dump_paths
from symbolize_app.dump.discover import Inputs, discover
from symbolize_app.pipeline import symbolize_dump
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.table import Table
from symbolize_app.symbolizer.engines.select import AUTO, ENGINES
from symbolize_app.symbolizer.normalize import ELF, FILE_OFFSET
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.errors import UsageError
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import running_zipapp


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("finding debug info").add_argument
    server_help = "a debuginfod server, file:// or s3://; repeatable"
    add("--server", action="append", default=[], metavar="URL", help=server_help)
    symbols_help = "a local binary, debug file or folder of them; repeatable"
    add("--symbols", action="append", default=[], metavar="PATH", type=Path, help=symbols_help)
    map_help = "the mapped file of that name or path is this binary; repeatable"
    add("--map", action="append", default=[], metavar="NAME=FILE", type=_mapping, help=map_help)
    engine_help = "default: $SYMBOLIZE_ENGINE, else the first that works"
    add("--engine", choices=[AUTO, *ENGINES], help=engine_help)
    add("--rebuild", action="store_true", help="rebuild the Docker image")
    add("--offline", action="store_true", help="use no network at all")
    add("--quick", action="store_true", help="function names only, from symbol tables")
    cache_help = "default: $SYMBOLIZE_CACHE, or your cache folder"
    add("--cache", metavar="DIR", type=Path, help=cache_help)
    addresses_help = "what an unmarked profile's addresses are, where the evidence does not say"
    add("--addresses", choices=[ELF, FILE_OFFSET], help=addresses_help)
    add_own(parser)
    add_peers(parser)
    add_verbosity(parser)


def add_no_logs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-logs", action="store_true", help="do not search logs for backtraces")


def _mapping(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError("write it as NAME=FILE, such as server=out/server.debug")
    return name, Path(file).expanduser()  # a shell leaves ~ after = as it is


def default_engine() -> str:
    engine = os.environ.get("SYMBOLIZE_ENGINE") or AUTO
    if engine not in (AUTO, *ENGINES):
        raise UsageError(f"$SYMBOLIZE_ENGINE is {engine!r}; use {AUTO}, {' or '.join(ENGINES)}")
    return engine


def progress_for(args: argparse.Namespace) -> Progress:
    return TerminalProgress(args.verbose - args.quiet)


def options_from(args: argparse.Namespace) -> Options:
    if args.rebuild and (args.offline or args.quick):
        raise UsageError("--offline and --quick never build the image; leave them or --rebuild out")
    return Options(
        engine=args.engine or default_engine(),
        rebuild=args.rebuild,
        offline=args.offline,
        quick=args.quick,
        servers=tuple(args.server),
        symbols=tuple(args.symbols),
        maps=tuple(args.map),
        cache=args.cache,
        addresses=args.addresses,
    )


def targets(paths: Sequence[str]) -> list[Path]:
    """Without paths: the dump that the zipapp lies in, else the current folder."""
    if paths:
        return list(map(Path, paths))
    app = running_zipapp()
    return [app.parent.parent if app and app.parent.name == dump_paths.PROFILES else Path()]


def announced_targets(paths: Sequence[str], progress: Progress) -> list[Path]:
    """Says so where the default is not the dump that the user is in."""
    found = targets(paths)
    if not paths and not Path.cwd().is_relative_to(found[0].resolve()):
        progress.step(f"reading {found[0]}, the dump that this program lies in")
    return found


def require_profiles(run: Run, paths: Sequence[str]) -> None:
    if not (run.profiles or run.logs.backtraces or run.logs.searched):
        where = ", ".join(str(each.absolute()) for each in targets(paths))
        raise UsageError(f"no profile found in {where}; name a profile, a folder, a zip or a tar")


@contextmanager
def open_run(
    args: argparse.Namespace,
    paths: Sequence[str],
    *,
    select: Callable[[ProfileRecord], bool] | None = None,
    table: Table | None = None,
    for_outputs: bool = False,
) -> Iterator[tuple[Inputs, Run]]:
    """For a question: it writes nothing into the dump, and may take names from its outputs."""
    progress, out = progress_for(args), getattr(args, "out", None)
    found = announced_targets(paths, progress)
    with (
        discover(found, progress.warn, out=out, progress=progress) as inputs,
        Symbolizer(options_from(args), progress) as symbolizer,
    ):
        run = symbolize_dump(
            inputs,
            symbolizer,
            progress,
            table=table,
            select=select,
            for_outputs=for_outputs,
            reuse_outputs=True,
            own=args.own,
            peers=args.peers,
            for_source=bool(getattr(args, "source", None)),
            search_logs=not getattr(args, "no_logs", False),
        )
        require_profiles(run, paths)
        yield inputs, run
