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
from pathlib import Path

from symbolize_app import __version__, pipeline
from symbolize_app.cli import options
from symbolize_app.dump.discover import Inputs, discover
from symbolize_app.dump.paths import OUTPUT_SUFFIX
from symbolize_app.naming.outputs import KEPT, cannot_write
from symbolize_app.report import terminal
from symbolize_app.report.text import as_json
from symbolize_app.run import Run
from symbolize_app.symbolizer import demangle
from symbolize_app.util import files
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    paths_help = "a profile, a folder or a dump zip (default: this dump, or the current folder)"
    add("paths", nargs="*", metavar="PATH", help=paths_help)
    add("--out", metavar="DIR", type=Path, help="default: beside each profile, or beside a zip")
    add("--no-report", action="store_true", help="write no HTML report")
    add("--json", action="store_true", help="print the run record")
    add("--http", action="store_true", help="serve pprof's web UI, or the report, on 127.0.0.1")
    add("--port", type=_port, metavar="N", help="for --http (default: 8080)")
    add("--version", action="version", version=f"symbolize {__version__}")
    options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.port is not None and not args.http:
        raise UsageError("--port goes with --http")
    if args.http or args.pprof_arguments is not None:
        from symbolize_app.cli import view

        return view.run(args)
    progress = options.progress_for(args)
    with discover(options.targets(args.paths), progress.warn, out=args.out) as inputs:
        result = pipeline.symbolize(inputs, options.options_from(args), progress, write=True)
        places = _output_places(result, inputs)
        wants_report = not args.no_report and result.record.exit_code != UsageError.exit_code
        if wants_report and _write_report(result, inputs.report_file, progress):
            places.append(("Report", _short(inputs.report_file)))
    if any(each.engine for each in result.record.binaries) and (
        limitation := demangle.limitation()
    ):
        progress.step(f"note: {limitation}")
    if args.json:
        print(as_json(result.record.to_json()))
    options.require_profiles(result, args.paths)
    if not args.json:
        print(terminal.render(result.record, places, every_row=args.verbose))
    return result.record.exit_code


def _write_report(result: Run, file: Path, progress: Progress) -> bool:
    from symbolize_app.report import html

    is_lesser = not result.profiles or any(KEPT in (p.reason or "") for p in result.record.profiles)
    if is_lesser and os.path.isfile(file):
        progress.step("kept the report of an earlier run")
        return False
    try:
        page = html.render(result)
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(file, page)
    except OSError as error:
        progress.warn(cannot_write("the report", error))
    except (SymbolizeError, MemoryError) as error:
        progress.warn(f"no report: {str(error) or 'out of memory'}")
    else:
        return True
    return False


def _output_places(result: Run, inputs: Inputs) -> list[tuple[str, str]]:
    outputs = {each.output for each in result.record.profiles}
    written = [each.output_file.absolute() for each in inputs.entries if each.output in outputs]
    if len(written) <= 1:
        return [("Named profile", _short(each)) for each in written]
    folder = Path(os.path.commonpath(written))
    depth = "" if all(each.parent == folder for each in written) else "**/"
    return [("Named profiles", _short(folder / f"{depth}*{OUTPUT_SUFFIX}"))]


def _short(path: Path) -> str:
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 0xFFFF:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
