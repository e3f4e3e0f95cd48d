"""Adds the options that several commands share, and opens the dump that they describe."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from symbolize_app.cli.arguments import add_option, add_own_and_peers, add_verbosity
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.dump import paths as dump_paths
from symbolize_app.dump.discover import Inputs, discover
from symbolize_app.dump.manifest import Manifest, read_manifests
from symbolize_app.dump.members import file_member
from symbolize_app.pipeline import RunOptions, symbolize_dump
from symbolize_app.pipeline.run import Run
from symbolize_app.report.json import as_json
from symbolize_app.report.source import Checkout
from symbolize_app.symbolizer.engines.select import AUTO, ENGINES
from symbolize_app.symbolizer.normalize import ELF, FILE_OFFSET
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.files import cause, write_atomically
from symbolize_app.util.problems import SymbolizeError, UsageError
from symbolize_app.util.progress import Progress, waiting
from symbolize_app.util.resources import running_zipapp

_ENGINES = (AUTO, *ENGINES)
_PATHS_HELP = "a profile, a folder or a dump (default: this dump, else the current folder)"


def add_paths(parser: argparse.ArgumentParser, help: str = _PATHS_HELP) -> None:
    add_option(parser, "paths PATH", help, nargs="*")


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Adds the options of every command that names addresses, and parses the arguments."""
    add = partial(add_option, parser.add_argument_group("finding debug info"))
    add("--server URL...", "a debuginfod server, file:// or s3://")
    add("--symbols PATH...", "a local binary, debug file or folder of them", type=Path)
    add("--map NAME=FILE...", "the mapped file of that name or path is this binary", type=_mapping)
    add("--engine", "default: $SYMBOLIZE_ENGINE, else the first that works", choices=_ENGINES)
    add("--rebuild", "rebuild the Docker image")
    add("--offline", "use no network at all")
    add("--quick", "function names only, from symbol tables")
    add("--cache DIR", "default: $SYMBOLIZE_CACHE, or your cache folder", type=Path)
    add(
        "--addresses",
        "what an unmarked profile's addresses are, where the evidence does not say",
        choices=[ELF, FILE_OFFSET],
    )
    add_own_and_peers(parser)
    add_verbosity(parser)
    return parser.parse_intermixed_args(argv)


def add_no_logs(parser: argparse.ArgumentParser) -> None:
    add_option(parser, "--no-logs", "do not search logs for backtraces")


def _mapping(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError("write it as NAME=FILE, such as server=out/server.debug")
    return name, Path(file).expanduser()  # a shell leaves ~ after = as it is


def default_engine() -> str:
    engine = os.environ.get("SYMBOLIZE_ENGINE") or AUTO
    if engine not in _ENGINES:
        raise UsageError(f"$SYMBOLIZE_ENGINE is {engine!r}; use {AUTO}, {' or '.join(ENGINES)}")
    return engine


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
    args: argparse.Namespace, paths: Sequence[str], *attempts: RunOptions
) -> Iterator[tuple[Inputs, Run]]:
    """Yields the inputs and the run, trying each of `attempts` until one gives a profile.

    A dump with no profile or log raises `UsageError`, unless `reuse_outputs` is off.
    """
    progress, found = TerminalProgress(args), targets(paths)
    if output := getattr(args, "output", None):
        check_destination(output, paths)
    if not paths and not Path.cwd().is_relative_to(found[0].resolve()):
        progress.step(f"reading {found[0]}, the dump that this program lies in")
    warn_once = cache(progress.warn)
    with (
        discover(found, warn_once, out=getattr(args, "out", None), progress=progress) as inputs,
        Symbolizer(options_from(args), progress) as symbolizer,
    ):
        for attempt in attempts or [RunOptions()]:
            asked = attempt._replace(
                own=args.own,
                peers=args.peers,
                for_source=bool(getattr(args, "source", None)),
                search_logs=not getattr(args, "no_logs", False),
            )
            run = symbolize_dump(inputs, symbolizer, progress, asked)
            if run.captures:
                break
        if asked.reuse_outputs:
            require_profiles(run, paths)
        if output:
            check_destination(output, inputs.input_files)
        yield inputs, run


def show(
    args: argparse.Namespace, text: Callable[[], list[str]], json: Callable[[], object]
) -> None:
    with waiting(TerminalProgress(args), "adding up the samples"):
        answer = as_json(json()) if args.json else "\n".join(text())
    print(answer)


def add_checkout(parser: argparse.ArgumentParser, where: str) -> None:
    add_option(
        parser,
        "--source DIR",
        f"show the text of the hot lines {where}, from this checkout",
        type=_folder,
    )


def checkout_for(args: argparse.Namespace, run: Run) -> Checkout | None:
    """Returns the --source checkout, or None without one. Warns if no profile's file is in it."""
    if not args.source:
        return None
    checkout = Checkout(args.source, run)
    if checkout.is_unrelated:
        TerminalProgress(args).warn(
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
