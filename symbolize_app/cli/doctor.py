"""Show what is here, what is missing and how to get it. Makes no request.

example:
  symbolize doctor
"""

from __future__ import annotations

import argparse
import platform
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from google.protobuf.internal import api_implementation

from symbolize_app import __version__
from symbolize_app.binary.compression import zstd_decoder_name
from symbolize_app.cli import options
from symbolize_app.cli.arguments import add_verbosity
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.report.text import table
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines import docker_image
from symbolize_app.symbolizer.engines.pprof import PprofEngine
from symbolize_app.symbolizer.engines.problems import EngineError
from symbolize_app.symbolizer.engines.select import AUTO
from symbolize_app.util.problems import describe

_Check = tuple[str, str, str]  # what, whether it is ready, and a remark
_GET_PPROF = "`go install github.com/google/pprof@latest`, with LLVM's llvm-symbolizer on PATH"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--server", action="append", default=[], metavar="URL", help="as in a run")
    add("--cache", metavar="DIR", type=Path, help="as in a run")
    add_verbosity(parser)


def run(args: argparse.Namespace) -> int:
    system = f"{platform.system()} {platform.machine()}"
    print(f"symbolize {__version__}, Python {platform.python_version()}, {system}")
    print("\nEngines, in the order tried. Any one is enough.")
    if (chosen := options.default_engine()) != AUTO:
        print(f"  $SYMBOLIZE_ENGINE is set, so only {chosen} is used")
    engines = [
        *_engine("pprof", _describe_pprof, _GET_PPROF),
        *_engine("docker", _describe_docker, "install and start Docker or Podman"),
        ("builtin", "ready", "needs nothing"),
    ]
    _show(engines)
    print("\nParts")
    _show(_parts())
    print("\nServers, in the order asked")
    servers = Settings(
        tuple(args.server), options.manifest_servers(options.progress_for(args))
    ).describe()
    _show([(server,) for server in servers or ["none; name one with --server, or use --symbols"]])
    print("\nCache (`cache list` shows what it holds)")
    _show([(str(Cache(args.cache).folder),)])
    return 0


def _engine(name: str, probe: Callable[[], str], remedy: str) -> list[_Check]:
    try:
        return [(name, "ready", probe())]
    except EngineError as error:
        return [(name, "missing", describe(error.problem)), ("", "", f"to get it: {remedy}")]


def _describe_pprof() -> str:
    engine = PprofEngine()
    return f"{engine.pprof} with {engine.symbolizer}"


def _describe_docker() -> str:
    client = docker_image.find_client()
    state = "is built" if docker_image.has_image(client) else "will be built on first use"
    return f"{client.command}; the image {docker_image.image_tag()} {state}"


def _parts() -> list[_Check]:
    def row(name: str, found: str | None, remedy: str) -> _Check:
        return (name, "ready", found) if found else (name, "missing", remedy)

    is_native = api_implementation.Type() != "python"
    limitation = demangle.limitation()
    return [
        row(
            "zstd",
            zstd_decoder_name(),
            "builtin needs it for lines; install libzstd or Python 3.14",
        ),
        row(
            "protobuf",
            "native" if is_native else None,
            "in pure Python here, so large profiles are slow",
        ),
        row("demangler", None if limitation else "Rust and C++", limitation or ""),
        row("graphviz", shutil.which("dot"), "only pprof's graph view needs it; install graphviz"),
    ]


def _show(rows: Sequence[Sequence[str]]) -> None:
    for line in table(rows):
        print(f"  {line}")
