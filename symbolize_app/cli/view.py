"""`--http` and `-- PPROF_ARG...`: symbolize, then hand the profiles to pprof."""

from __future__ import annotations

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from symbolize_app import pipeline
from symbolize_app.analysis.load import load_cluster
from symbolize_app.analysis.merge import merged_profile
from symbolize_app.analysis.selection import kinds
from symbolize_app.cli import options
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.dump.discover import discover
from symbolize_app.profile.model import Profile, to_gzip
from symbolize_app.record import Status
from symbolize_app.report import html, serve, terminal
from symbolize_app.report.wording import describe
from symbolize_app.run import Run
from symbolize_app.symbolizer.engines.problems import EngineError
from symbolize_app.symbolizer.engines.processes import child_environment, started
from symbolize_app.symbolizer.engines.viewer import Viewer, find_viewer
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.progress import Progress

DEFAULT_PORT = 8080


def run(args: argparse.Namespace) -> int:
    progress, settings = options.progress_for(args), options.options_from(args)
    port = _claim(DEFAULT_PORT if args.port is None else args.port) if args.http else None
    targets = options.targets(args.paths)
    with discover(targets, progress.warn, out=args.out, with_outputs=True) as inputs:
        result = pipeline.symbolize(inputs, settings, progress, write=True)
        options.require_profiles(result, args.paths)
        if any(each.status is not Status.OK for each in result.record.profiles):
            print(terminal.render(result.record, [], every_row=False), file=sys.stderr)
        if not result.profiles:
            return result.record.exit_code
        try:
            viewer = find_viewer(settings, progress, for_web=args.http)
        except EngineError as error:
            if port is None or args.pprof_arguments:
                raise SymbolizeError(f"{describe(error.problem)}; see `doctor`") from error
            progress.step(f"serving the report, as {describe(error.problem)}")
            _choose(result, progress)
            serve.serve(html.render(result), port, _announce)
            return 0
        each_named = all(entry.named for entry in inputs.entries) and port is None
        # Under the cache, as Docker on a Mac may share nothing but the home folder.
        with tempfile.TemporaryDirectory(dir=Cache(args.cache).folder, prefix="view-") as folder:
            profiles = (
                [p.load() for p in result.profiles] if each_named else [_choose(result, progress)]
            )
            paths = [Path(folder, f"{index}.pb.gz") for index in range(len(profiles))]
            for path, profile in zip(paths, profiles):
                path.write_bytes(to_gzip(profile))
            if port is not None:
                return _serve(viewer, paths, args.pprof_arguments or [], port)
            with viewer(paths, args.pprof_arguments, None) as command:
                return subprocess.call(command, env=child_environment()) or result.record.exit_code


def _choose(result: Run, progress: Progress) -> Profile:
    """The one profile, or the cluster's merge of its first kind."""
    if len(result.profiles) == 1:
        return result.profiles[0].load()
    first, *others = kinds(result)
    cluster = load_cluster(result, first)
    more = f"; for {' or '.join(others)}, name a profile or use `merge --kind`" if others else ""
    progress.step(f"showing the merged {first} profiles of {cluster.coverage}{more}")
    for error in cluster.errors:
        progress.warn(f"{error.node}: {error.message}" if error.node else error.message)
    return merged_profile(cluster)


def _claim(port: int) -> int:
    """Fails before any work if the port is taken. For 0, gives a free one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            # macOS lets 127.0.0.1 be bound beside a listener on all addresses, so knock first.
            with socket.socket() as knock:
                if port and knock.connect_ex(("127.0.0.1", port)) == 0:
                    raise OSError
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise SymbolizeError(f"port {port} is taken; choose another with --port") from error
        return int(probe.getsockname()[1])


def _serve(viewer: Viewer, paths: list[Path], arguments: list[str], port: int) -> int:
    with (
        tempfile.TemporaryFile() as log,
        viewer(paths, arguments, port) as command,
        started(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None and not _answers(port):  # pprof prints its URL too early
            time.sleep(0.05)
        if process.poll() is None:
            _announce(f"http://127.0.0.1:{port}/ui/flamegraph")  # the one view without Graphviz
            process.wait()
        log.seek(0)
        raise SymbolizeError(f"pprof stopped: {log.read().decode(errors='replace').strip()[-500:]}")


def _answers(port: int) -> bool:
    """A connection is no proof, as Docker's proxy accepts one before pprof listens."""
    with (
        suppress(OSError, HTTPException),
        closing(HTTPConnection("127.0.0.1", port, timeout=5)) as web,
    ):
        web.request("GET", "/")
        return web.getresponse().status > 0
    return False


def _announce(url: str) -> None:
    print(f"Serving on {url} (Ctrl-C stops it)", flush=True)
