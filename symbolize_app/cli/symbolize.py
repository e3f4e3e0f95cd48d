"""Name the addresses in a dump's profiles, and write a flame graph report.

examples:
  ./profiles/symbolize.pyz                   the dump that this file lies in
  symbolize dump.zip --symbols ./clusterd    a zip, with a local binary
  symbolize --http heap.pprof                pprof's web UI
  symbolize heap.pprof -- -top -cum          pprof itself, with these arguments
"""

from __future__ import annotations

import argparse
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from symbolize_app import __version__
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.cli import options
from symbolize_app.cli.options import add_checkout, checkout_for, invocation_of
from symbolize_app.dump.discover import Inputs, discover
from symbolize_app.dump.paths import OUTPUT_SUFFIX, STALE_SUFFIX
from symbolize_app.pipeline import stamps, symbolize_dump
from symbolize_app.pipeline.outputs import cannot_write, write_outputs
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.stamp import Stamp, stamp_of_report
from symbolize_app.report import html
from symbolize_app.report.commands import Invocation
from symbolize_app.report.json import as_json
from symbolize_app.report.json.findings import diagnosis_json, run_json
from symbolize_app.report.text.cluster import screen_width
from symbolize_app.report.text.findings import first_screen
from symbolize_app.report.text.run import run_text
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util import files
from symbolize_app.util.errors import UsageError
from symbolize_app.util.progress import Progress, waiting

if TYPE_CHECKING:
    from symbolize_app.report.source import Checkout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    paths_help = "a profile, a folder, a zip, a tar or - (default: this dump, else this folder)"
    add("paths", nargs="*", metavar="PATH", help=paths_help)
    add("--out", metavar="DIR", type=Path, help="default: beside each profile, or beside a zip")
    add("--no-report", action="store_true", help="write no HTML report")
    add("--json", action="store_true", help="print the run record")
    add("--http", action="store_true", help="serve pprof's web UI, or the report, on 127.0.0.1")
    add("--port", type=_port, metavar="N", help="for --http (default: 8080)")
    add("--version", action="version", version=f"symbolize {__version__}")
    options.add_no_logs(parser)
    add_checkout(parser, "in the report")
    options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.port is not None and not args.http:
        raise UsageError("--port goes with --http")
    if args.http or args.pprof_arguments is not None:
        from symbolize_app.cli import view

        return view.run(args)
    progress = options.progress_for(args)
    with (
        discover(
            options.announced_targets(args.paths, progress),
            progress.warn,
            out=args.out,
            progress=progress,
        ) as inputs,
        Symbolizer(options.options_from(args), progress) as symbolizer,
    ):
        dump = symbolize_dump(
            inputs,
            symbolizer,
            progress,
            for_outputs=True,
            for_source=bool(args.source),
            own=args.own,
            peers=args.peers,
            search_logs=not args.no_logs,
        )
        stamp = Stamp(())
        if not args.no_report or os.path.isfile(inputs.report_file):
            with waiting(progress, "taking the logs' digests"):
                stamp = stamps.report_stamp(dump, inputs)
    wants_report = not args.no_report and dump.exit_code != UsageError.exit_code
    checkout = checkout_for(args, dump) if wants_report else None
    write_outputs(dump, inputs, progress)
    with waiting(progress, "comparing the nodes and drawing the report"):
        diagnosis, page = _analyse(dump, wants_report, checkout)
    if wants_report and page is None:
        progress.warn("no report: out of memory")
    results = _where_outputs_are(dump)
    try:
        if _write_report(dump, page, stamp, inputs, progress):
            results.append(("Report", _short(inputs.report_file)))
    except OSError as error:
        progress.warn(cannot_write("the report", error))

    if any(binary.engine for binary in dump.binaries) and (limitation := demangle.limitation()):
        progress.step(f"note: {limitation}")
    if args.json:
        print(as_json({**run_json(dump), **diagnosis_json(diagnosis, Invocation())}))
    options.require_profiles(dump, args.paths)
    if not args.json:
        lines = first_screen(diagnosis, invocation_of(args), screen_width(), is_whole=args.verbose)
        print(*lines, "", run_text(dump, results, every_row=args.verbose), sep="\n")
    return dump.exit_code


def _analyse(
    dump: Run, wants_report: bool, checkout: Checkout | None
) -> tuple[Diagnosis, bytes | None]:
    """Returns the diagnosis, and the report if it is wanted and there is memory for it."""
    diagnosis, page = Diagnosis(dump), None
    if wants_report:
        with suppress(MemoryError):
            page = html.render(diagnosis, checkout)
    _ = diagnosis.findings, diagnosis.summaries  # computed here, where progress is shown
    return diagnosis, page


def _write_report(
    dump: Run, page: bytes | None, stamp: Stamp, inputs: Inputs, progress: Progress
) -> bool:
    """Returns whether the page was written. An earlier report stays only while it is current."""
    file = inputs.report_file
    if os.path.isfile(file) and not file.is_symlink():
        earlier = file.read_bytes()
        old = stamp_of_report(earlier)
        fate = stamps.fate_of_report(old, stamp, page is not None, inputs)
        loses_source = bool(page and html.WITH_SOURCE in earlier and html.WITH_SOURCE not in page)
        # The inputs of an older dump's report may be gone, so an empty report does not replace it.
        loses_all = bool(old and old.inputs != stamp.inputs and not dump.captures)
        if fate is stamps.Fate.KEEP:
            if page:
                progress.step("kept the fuller report of an earlier run")
            return False
        if fate is stamps.Fate.SET_ASIDE or loses_source or loses_all:
            stamps.set_aside(file)
            why = "; it had source lines, so pass --source again for them" if loses_source else ""
            progress.step(f"renamed the report of an earlier run to *{STALE_SUFFIX}{why}")
    if page:
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(file, page + stamp.as_comment())
    return bool(page)


def _where_outputs_are(dump: Run) -> list[tuple[str, str]]:
    written = [e.entry.output_file.absolute() for e in dump.profiles if e.entry and e.output]
    if len(written) <= 1:
        return [("Named profile", _short(file)) for file in written]
    folder = Path(os.path.commonpath(written))
    depth = "" if all(file.parent == folder for file in written) else "**/"
    return [("Named profiles", _short(folder / f"{depth}*{OUTPUT_SUFFIX}"))]


def _short(path: Path) -> str:
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 0xFFFF:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
