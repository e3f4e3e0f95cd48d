"""The options that several commands share, and the run, inputs and files that they describe."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from symbolize_app.cli.arguments import add_own, add_peers, add_verbosity
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.dump import paths as dump_paths
from symbolize_app.dump.discover import Inputs, discover
from symbolize_app.dump.manifest import Manifest, read_manifests
from symbolize_app.dump.members import file_member
from symbolize_app.pipeline import symbolize_dump
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.table import Table
from symbolize_app.symbolizer.engines.select import AUTO, ENGINES
from symbolize_app.symbolizer.normalize import ELF, FILE_OFFSET
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, write_atomically
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import running_zipapp
from symbolize_app.util.urls import without_credentials

if TYPE_CHECKING:  # imported where they are used, so that the other commands start sooner
    from symbolize_app.report.commands import Invocation
    from symbolize_app.report.source import Checkout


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
    """Returns the paths, or by default the dump that the zipapp lies in, or else this folder."""
    if paths:
        return list(map(Path, paths))
    app = running_zipapp()
    return [app.parent.parent if app and app.parent.name == dump_paths.PROFILES else Path()]


def announced_targets(paths: Sequence[str], progress: Progress) -> list[Path]:
    """Returns `targets`, and says so if the default dump is not the one that the user is in."""
    found = targets(paths)
    if not paths and not Path.cwd().is_relative_to(found[0].resolve()):
        progress.step(f"reading {found[0]}, the dump that this program lies in")
    return found


def manifest_servers(progress: Progress) -> tuple[str, ...]:
    """Returns the servers that the default dump names, for a command that takes no dump."""
    file = targets([])[0] / dump_paths.MANIFEST
    is_there = file.is_file() and not file.is_symlink()
    found = [file_member(file, dump_paths.MANIFEST)] if is_there else []
    return read_manifests(found, progress.warn).get("", Manifest()).servers


def require_profiles(run: Run, paths: Sequence[str]) -> None:
    if not (run.profiles or run.logs.backtraces or run.logs.searched):
        where = ", ".join(str(target.absolute()) for target in targets(paths))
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
    """Symbolizes the paths for a command that only reads. Earlier outputs may supply names."""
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


def add_checkout(parser: argparse.ArgumentParser, where: str) -> None:
    meaning = f"show the text of the hot lines {where}, from this checkout"
    parser.add_argument("--source", metavar="DIR", type=_folder, help=meaning)


def checkout_for(args: argparse.Namespace, run: Run) -> Checkout | None:
    """Returns the checkout of --source, and warns if it has none of the profiles' files."""
    if not args.source:
        return None
    from symbolize_app.report.source import Checkout

    checkout = Checkout(args.source, run)
    if checkout.is_unrelated:
        progress_for(args).warn(
            f"no file under {args.source} fits a source path of the profiles; "
            "`top --by file` lists those"
        )
    return checkout


def _folder(written: str) -> Path:
    if not os.access(written, os.R_OK) or not Path(written).is_dir():
        raise argparse.ArgumentTypeError(
            f"{written} is not a folder that can be read; name the program's checkout"
        )
    return Path(written)


def check_destination(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuses an -o that cannot be written or is an input, under any link or spelling."""
    if not output.parent.is_dir():
        raise UsageError(f"-o {output}: the folder {output.parent} does not exist")
    if not output.exists():
        return
    if not output.is_file():
        raise UsageError(f"-o {output} is not a file; name a file to write")
    identity = output.stat()
    for path in inputs:
        with suppress(OSError):  # what is not there cannot be overwritten
            if os.path.samestat(identity, Path(path).stat()):
                raise UsageError(f"-o {output} is one of the inputs; choose another name")


def write_destination(output: Path, data: bytes) -> None:
    try:
        write_atomically(output, data)
    except OSError as error:
        raise SymbolizeError(f"cannot write {output}: {cause(error)}; choose another -o") from None


def invocation_of(args: argparse.Namespace) -> Invocation:
    """Returns how this run was started, so that the commands that it suggests work the same."""
    from symbolize_app.report.commands import Invocation

    inputs = [f"./{path}" if path.startswith("-") and path != "-" else path for path in args.paths]
    values = {
        "--server": map(without_credentials, args.server),
        "--symbols": args.symbols,
        "--map": (f"{name}={file}" for name, file in args.map),
        "--engine": [args.engine],
        "--cache": [args.cache],
        "--addresses": [args.addresses],
        "--peers": [args.peers and args.peers.pattern],
    }
    for option, given in values.items():
        for value in map(str, filter(None, given)):
            inputs += [f"{option}={value}"] if value.startswith("-") else [option, value]
    inputs += [f"--{flag}" for flag in ("offline", "quick") if getattr(args, flag)]
    return Invocation(_program(), inputs, args.own and args.own.pattern)


def _program() -> list[str]:
    app, typed = running_zipapp(), Path(sys.argv[0])
    if app is None:
        is_module = typed.name == "__main__.py"
        return [sys.executable, "-m", "symbolize_app"] if is_module else ["symbolize"]
    path = app.absolute()
    written = f"./{path.relative_to(Path.cwd())}" if path.is_relative_to(Path.cwd()) else str(path)
    # Some unzip programs drop the permission to execute.
    return [written] if os.access(app, os.X_OK) else ["python3", written]
