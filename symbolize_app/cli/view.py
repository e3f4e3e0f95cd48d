"""Symbolizes a dump and hands its profiles to pprof, for `--http` and `-- PPROF_ARG...`."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.selection import cluster_of, kinds
from symbolize_app.cli import options
from symbolize_app.cli.dispatch import INTERRUPTED
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.pipeline import RunOptions
from symbolize_app.pipeline.outputs import draft_of, frame_adder, write_outputs
from symbolize_app.pipeline.run import Run, exit_code
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.writer import PprofFile, Writer
from symbolize_app.report import html, serve
from symbolize_app.report.exports import merged_profile, rebuilt_profile
from symbolize_app.report.text import problem_lines
from symbolize_app.report.text.run import run_text
from symbolize_app.report.wording import coverage
from symbolize_app.symbolizer.engines.problems import EngineError
from symbolize_app.symbolizer.engines.processes import child_environment, started
from symbolize_app.symbolizer.engines.viewer import Viewer, find_viewer
from symbolize_app.util.problems import Status, SymbolizeError, describe
from symbolize_app.util.progress import Progress
from symbolize_app.util.utf8 import decode

DEFAULT_PORT = 8080


def view(args: argparse.Namespace, pprof_arguments: list[str]) -> int:
    progress = TerminalProgress(args)
    port = serve.claim_port(DEFAULT_PORT if args.port is None else args.port) if args.http else None
    with options.open_run(args, args.paths, RunOptions(for_outputs=True)) as (inputs, dump):
        is_each_named = all(entry.named for entry in inputs.entries) and port is None
    write_outputs(dump, inputs, progress)
    if any(profile.status is not Status.OK or profile.doubts for profile in dump.profiles):
        print(run_text(dump, [], every_row=False), file=sys.stderr)
    code = exit_code(dump.profiles)
    if not dump.captures:
        return code

    try:
        viewer = find_viewer(options.options_from(args), progress, for_web=args.http)
    except EngineError as error:
        if port is None or pprof_arguments:
            raise SymbolizeError(f"{describe(error.problem)}; see `doctor`") from error
        progress.step(f"serving the report, as {describe(error.problem)}")
        with suppress(KeyboardInterrupt):  # Ctrl-C is how a server is meant to end
            page = html.render(Diagnosis(dump), options.checkout_for(args, dump))
            serve.serve(page, port, _announce)
        return INTERRUPTED

    # Under the cache, as Docker on a Mac may share nothing but the home folder.
    with tempfile.TemporaryDirectory(dir=Cache(args.cache).folder, prefix="view-") as folder:
        profiles = _profiles(dump, is_each_named, progress)
        paths = [Path(folder, f"{index}.pb.gz") for index in range(len(profiles))]
        for path, profile in zip(paths, profiles):
            path.write_bytes(profile.gzipped())
        if port is not None:
            with suppress(KeyboardInterrupt):  # Ctrl-C is how a server is meant to end
                _serve(viewer, paths, pprof_arguments, port)
            return INTERRUPTED
        with viewer(paths, pprof_arguments, None) as command:
            return subprocess.call(command, env=child_environment()) or code


def _profiles(dump: Run, is_each_named: bool, progress: Progress) -> list[PprofFile]:
    """Returns the profiles given on the command line or, for a dump, one merge of its nodes."""
    usable = [profile for profile in dump.profiles if profile.is_usable]
    if is_each_named or len(usable) == 1:
        writer, adder = Writer(dump.table), frame_adder(dump)
        return [
            adder.finished(draft_of(profile, Stamp(())))
            if profile.message
            else rebuilt_profile(dump.table, profile, writer)
            for profile in usable
        ]
    first, *others = kinds(dump)
    cluster = cluster_of(dump, first)
    more = f"; for {' or '.join(others)}, name a profile or use `merge --kind`" if others else ""
    progress.step(f"showing the merged {first} profiles of {coverage(cluster)}{more}")
    for line in problem_lines(cluster.gaps, None):
        progress.warn(line.strip())
    return [merged_profile(cluster)]


def _serve(viewer: Viewer, paths: list[Path], arguments: list[str], port: int) -> None:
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
        raise SymbolizeError(f"pprof stopped: {decode(log.read()).strip()[-500:]}")


def _answers(port: int) -> bool:
    """Tells whether pprof answers HTTP. Docker's proxy accepts connections before it does."""
    with (
        suppress(OSError, HTTPException),
        closing(HTTPConnection("127.0.0.1", port, timeout=5)) as web,
    ):
        web.request("GET", "/")
        return web.getresponse().status > 0
    return False


def _announce(url: str) -> None:
    print(f"Serving on {url} (Ctrl-C stops it)", flush=True)
