"""Holds the commands that look at this machine, and not at a dump: `cache` and `doctor`.

`doctor` imports the engines itself, since they would triple the time that `cache` takes.
"""

from __future__ import annotations

import argparse
import platform
import shutil
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from symbolize_app import __version__
from symbolize_app.cli.arguments import add_option, add_verbosity
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache, CachedBuild, Removal
from symbolize_app.report.json import SCHEMA, as_json, fields_json
from symbolize_app.report.text import printable, table
from symbolize_app.util.problems import describe
from symbolize_app.util.units import format_size, plural

_GET_PPROF = "`go install github.com/google/pprof@latest`, with LLVM's llvm-symbolizer on PATH"


def cache(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """List, prune or clear the cache of debug files and results.

    `prune` removes what was used least recently until the cache fits $SYMBOLIZE_CACHE_SIZE (20GB
    by default), as every run does when it ends. What a running command uses is never removed.

    examples:
      symbolize cache
      SYMBOLIZE_CACHE_SIZE=5GB symbolize cache prune
    """
    add = partial(add_option, parser)
    add("action", "default: list", nargs="?", choices=("list", "prune", "clear"), default="list")
    add("--cache DIR", "the cache folder (default: $SYMBOLIZE_CACHE, else the user's)", type=Path)
    add("--json", "print JSON")
    args = parser.parse_intermixed_args(argv)

    store = Cache(args.cache)
    removal = Removal([], []) if args.action == "list" else store.prune(args.action == "clear")
    removed, in_use, entries = (
        [build for build in builds if build.holds]
        for builds in (removal.removed, removal.in_use, store.entries())
    )
    if args.json:
        result = {
            "schema": SCHEMA,
            "folder": str(store.folder),
            "limit_bytes": store.limit,
            "entries": list(map(_entry_json, entries)),
            "removed": list(map(_entry_json, removed)),
            "errors": [],
        }
        print(as_json(result))
        return 0
    if args.action != "list":
        print(f"Removed {_amount(removed)}.")
    elif entries:
        print(*_table(entries), "", sep="\n")
    if in_use:
        print(f"Kept {_amount(in_use)} in use by a running command.")
    folder = printable(str(store.folder))
    print(f"{folder} holds {_amount(entries)}; its limit is {format_size(store.limit)}.")
    return 0


def _amount(entries: Sequence[CachedBuild]) -> str:
    return f"{plural(len(entries), 'build')} ({format_size(sum(entry.size for entry in entries))})"


def _table(entries: Sequence[CachedBuild]) -> list[str]:
    rows = [("BUILD ID", "BINARY", "SIZE", "LAST USED", "HOLDS", "SOURCE")]
    for entry in entries:
        whose = "" if entry.scope == TRUSTED_SCOPE else " (named by a dump)"
        used = f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}"
        holds, source = ", ".join(entry.holds), (entry.source or "-") + whose
        name, size = entry.name or "-", format_size(entry.size)
        rows.append((entry.build_id, name, size, used, holds, source))
    return table(rows, right={2})


def _entry_json(entry: CachedBuild) -> dict[str, object]:
    last_used = datetime.fromtimestamp(entry.last_used, timezone.utc)
    return {
        **fields_json(entry, "build_id", "name", "source"),
        "trusted": entry.scope == TRUSTED_SCOPE,
        "holds": entry.holds,
        "bytes": entry.size,
        "last_used": f"{last_used:%Y-%m-%dT%H:%M:%SZ}",
    }


def doctor(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Show what is here, what is missing and how to get it. Makes no request.

    example:
      symbolize doctor
    """
    from symbolize_app.cli import options
    from symbolize_app.debuginfo.settings import Settings
    from symbolize_app.symbolizer.engines.select import AUTO

    parser.add_argument("--server", action="append", default=[], metavar="URL", help="as in a run")
    add_option(parser, "--cache DIR", "as in a run", type=Path)
    add_verbosity(parser)
    args = parser.parse_intermixed_args(argv)

    system = f"{platform.system()} {platform.machine()}"
    print(f"symbolize {__version__}, Python {platform.python_version()}, {system}")
    print("\nEngines, in the order tried. Any one is enough.")
    if (chosen := options.default_engine()) != AUTO:
        print(f"  $SYMBOLIZE_ENGINE is set, so only {chosen} is used")
    _show(_engines())
    print("\nParts")
    _show(_parts())
    print("\nServers, in the order asked")
    in_manifest = options.manifest_servers(TerminalProgress(args))
    servers = Settings(tuple(args.server), in_manifest).describe()
    _show([(server,) for server in servers or ["none; name one with --server, or use --symbols"]])
    print("\nCache (`cache list` shows what it holds)")
    _show([(str(Cache(args.cache).folder),)])
    return 0


def _engines() -> Iterator[tuple[str, str, str]]:
    from symbolize_app.symbolizer.engines import docker
    from symbolize_app.symbolizer.engines.pprof import PprofEngine
    from symbolize_app.symbolizer.engines.problems import EngineError

    try:
        engine = PprofEngine()
        yield "pprof", "ready", f"{engine.pprof} with {engine.symbolizer}"
    except EngineError as error:
        yield "pprof", "missing", describe(error.problem)
        yield "", "", f"to get it: {_GET_PPROF}"
    try:
        client = docker.find_client()
        state = "is built" if docker.has_image(client) else "will be built on first use"
        yield "docker", "ready", f"{client.command}; the image {docker.image_tag()} {state}"
    except EngineError as error:
        yield "docker", "missing", describe(error.problem)
        yield "", "", "to get it: install and start Docker or Podman"
    yield "builtin", "ready", "needs nothing"


def _parts() -> Iterator[tuple[str, str, str]]:
    from google.protobuf.internal import api_implementation

    from symbolize_app.symbolizer import demangle
    from symbolize_app.util.inflate import find_decoder

    native = "native" if api_implementation.Type() != "python" else None
    limitation, zstd = demangle.limitation(), find_decoder("zstd")
    for name, found, remedy in (
        ("zstd", zstd and zstd.name, "builtin needs it for lines; install libzstd or Python 3.14"),
        ("protobuf", native, "in pure Python here, so large profiles are slow"),
        ("demangler", None if limitation else "Rust and C++", limitation or ""),
        ("graphviz", shutil.which("dot"), "only pprof's graph view needs it; install graphviz"),
    ):
        yield (name, "ready", found) if found else (name, "missing", remedy)


def _show(rows: Iterable[Sequence[str]]) -> None:
    for line in table(list(rows)):
        print(f"  {line}")
