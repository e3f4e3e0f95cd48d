"""Holds the commands that diagnose a whole dump: the default one, `findings` and `ticket`."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from symbolize_app import __version__
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.cli import options
from symbolize_app.cli.arguments import add_option, parsed_by
from symbolize_app.cli.dispatch import COMMANDS
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.paths import OUTPUT_SUFFIX, STALE_SUFFIX
from symbolize_app.pipeline import RunOptions, outputs
from symbolize_app.pipeline.outputs import Fate
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.stamp import Stamp, stamp_of_report
from symbolize_app.report import html
from symbolize_app.report.commands import Invocation
from symbolize_app.report.json import SCHEMA, as_json, problems_json
from symbolize_app.report.json.findings import diagnosis_json, run_json
from symbolize_app.report.text import problem_lines, screen_width
from symbolize_app.report.text.run import first_screen, run_text
from symbolize_app.symbolizer import demangle
from symbolize_app.util import files
from symbolize_app.util.problems import UsageError
from symbolize_app.util.progress import Progress, waiting
from symbolize_app.util.resources import running_zipapp
from symbolize_app.util.units import format_size, parse_size
from symbolize_app.util.urls import without_credentials


def symbolize(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Name the addresses in a dump's profiles, and write a flame graph report.

    examples:
      ./profiles/symbolize.pyz                   the dump that this file lies in
      symbolize dump.zip --symbols ./clusterd    a zip, with a local binary
      symbolize --http heap.pprof                pprof's web UI
      symbolize heap.pprof -- -top -cum          pprof itself, with these arguments
    """
    options.add_paths(
        parser, "a profile, a folder, a zip, a tar or - (default: this dump, else this folder)"
    )
    add = partial(add_option, parser)
    add("--out DIR", "default: beside each profile, or beside a zip", type=Path)
    add("--no-report", "write no HTML report")
    add("--json", "print the run record")
    add("--http", "serve pprof's web UI, or the report, on 127.0.0.1")
    add("--port N", "for --http (default: 8080)", type=_port)
    parser.add_argument("--version", action="version", version=f"symbolize {__version__}")
    options.add_no_logs(parser)
    options.add_checkout(parser, "in the report")
    split = argv.index("--") if "--" in argv else len(argv)
    args = options.parse(parser, argv[:split])

    if args.paths and args.paths[0] == argv[0] and not os.path.lexists(argv[0]):
        import difflib

        for name in difflib.get_close_matches(argv[0], COMMANDS, 1, 0.75):
            raise UsageError(f"{argv[0]}: no such file or command; did you mean {name}?")
    if args.port is not None and not args.http:
        raise UsageError("--port goes with --http")
    if args.http or "--" in argv:
        from symbolize_app.cli.view import view

        return view(args, argv[split + 1 :])
    return _name_and_report(args)


def _name_and_report(args: argparse.Namespace) -> int:
    progress = TerminalProgress(args)
    afresh = RunOptions(for_outputs=True, reuse_outputs=False)
    with options.open_run(args, args.paths, afresh) as (inputs, dump):
        stamp = Stamp(())
        if not args.no_report or os.path.isfile(inputs.report_file):
            with waiting(progress, "taking the logs' digests"):
                stamp = outputs.report_stamp(dump, inputs)
    wants_report = not args.no_report and dump.exit_code != UsageError.exit_code
    checkout = options.checkout_for(args, dump) if wants_report else None
    outputs.write_outputs(dump, inputs, progress)
    with waiting(progress, "comparing the nodes and drawing the report"):
        diagnosis, page = Diagnosis(dump), None
        with suppress(MemoryError):
            page = html.render(diagnosis, checkout) if wants_report else None
        _ = diagnosis.findings, diagnosis.summaries  # computed here, where progress is shown
    if wants_report and page is None:
        progress.warn("no report: out of memory")
    results = _where_outputs_are(dump)
    try:
        if _write_report(dump, page, stamp, inputs, progress):
            results.append(("Report", _short(inputs.report_file)))
    except OSError as error:
        progress.warn(outputs.cannot_write("the report", error))

    if any(binary.engine for binary in dump.binaries) and (limitation := demangle.limitation()):
        progress.step(f"note: {limitation}")
    if args.json:
        print(as_json({**run_json(dump), **diagnosis_json(diagnosis, Invocation())}))
    options.require_profiles(dump, args.paths)
    if not args.json:
        lines = first_screen(diagnosis, _invocation(args), screen_width(), is_whole=args.verbose)
        print(*lines, "", run_text(dump, results, every_row=args.verbose), sep="\n")
    return dump.exit_code


def _write_report(
    dump: Run, page: bytes | None, stamp: Stamp, inputs: Inputs, progress: Progress
) -> bool:
    """Writes `page`, if any, unless a current report has more names or inputs. Tells if it did.

    Even without a page, it renames an outdated report to `*.stale`.
    """
    file = inputs.report_file
    if os.path.isfile(file) and not file.is_symlink():
        earlier = file.read_bytes()
        old = stamp_of_report(earlier)
        fate = outputs.fate_of_report(old, stamp, page is not None, dump, inputs)
        loses_source = bool(page and html.WITH_SOURCE in earlier and html.WITH_SOURCE not in page)
        # An empty report must not replace one of other inputs, which may no longer exist.
        loses_all = bool(old and old.inputs != stamp.inputs and not dump.captures)
        if fate is Fate.KEEP:
            if page:
                progress.step("kept the fuller report of an earlier run")
            return False
        if fate is Fate.SET_ASIDE or loses_source or loses_all:
            outputs.set_aside(file)
            why = "; it had source lines, so pass --source again for them" if loses_source else ""
            progress.step(f"renamed the report of an earlier run to *{STALE_SUFFIX}{why}")
    if page:
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(file, page + stamp.as_comment())
    return bool(page)


def _where_outputs_are(dump: Run) -> list[tuple[str, str]]:
    written = [p.entry.output_file.absolute() for p in dump.profiles if p.entry and p.output]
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


def findings(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """What is unusual in a dump, the most important first, each with its node and line.

    It compares each node with its peers and with its own snapshots, and looks for crashes in the
    logs, goroutines that are stuck and nodes that gave no profile.
    Findings never change the exit code.

    examples:
      symbolize findings dump.zip
      symbolize findings dump.zip --own '^github.com/acme/' --json
    """
    options.add_paths(parser)
    add_option(parser, "--json", "print the result as JSON")
    options.add_no_logs(parser)
    args = options.parse(parser, argv)

    with options.open_run(args, args.paths) as (_, dump):
        diagnosis = Diagnosis(dump)
    views, gaps, invocation = diagnosis.views, diagnosis.gaps, _invocation(args)
    doubts = list(dict.fromkeys(doubt for view in views for doubt in view.whole.doubts))
    for problem in dump.unused_files if gaps or doubts else ():
        TerminalProgress(args).warn(problem)

    def text() -> list[str]:
        width = screen_width()
        lines = first_screen(diagnosis, invocation, width, is_whole=True)
        said = {caveat for finding in diagnosis.findings for caveat in finding.caveats}
        for title, every in (("Missing or incomplete", gaps), ("Uncertain", doubts)):
            problems = [problem for problem in every if problem not in said]
            lines += ["", title, *problem_lines(problems, width)] if problems else []
        return lines

    lacking = {"schema": SCHEMA, "errors": problems_json(gaps), "doubts": problems_json(doubts)}
    options.show(args, text, lambda: lacking | diagnosis_json(diagnosis, invocation))
    return dump.exit_code


def ticket(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """One zip for a support ticket, and a summary that is ready to paste.

    The zip holds the summary, the flame graph report, the run record and the symbolized profiles.
    It holds no text from a log, no label value that the program chose, and nothing about this
    machine.

    examples:
      symbolize ticket dump.zip
      symbolize ticket dump.zip --redact --max-size 10MB -o case-4711.zip
    """
    from symbolize_app.report.ticket import build_ticket
    from symbolize_app.report.ticket.fields import Sharing

    options.add_paths(parser)
    add = partial(add_option, parser)
    add(
        "-o FILE.zip",
        "the file to write (default: %(default)s)",
        dest="output",
        type=Path,
        default="symbolize-ticket.zip",
    )
    add(
        "--max-size SIZE",
        "leave files out to stay under this, single nodes' first (default: %(default)s)",
        type=parsed_by(parse_size),
        default="25MB",
    )
    levels = parser.add_mutually_exclusive_group()
    add = partial(add_option, levels, dest="sharing", action="store_const", default=Sharing.DEFAULT)
    add("--with-text", "add the logs' messages and the label values", const=Sharing.WITH_TEXT)
    add("--redact", "also replace the names of nodes, threads and files", const=Sharing.REDACTED)
    options.add_no_logs(parser)
    options.add_checkout(parser, "in the ticket's report")
    args = options.parse(parser, argv)

    progress = TerminalProgress(args)
    with options.open_run(args, args.paths) as (_, dump):
        for problem in dump.unused_files:
            progress.warn(problem)
    with waiting(progress, "making the ticket"):
        made = build_ticket(dump, args.sharing, args.max_size, options.checkout_for(args, dump))
    options.write_destination(args.output, made.zip)
    for name, alias in made.aliases.items():
        progress.notice(f"{alias} stands for {name}")
    print(made.summary, end="")
    progress.step(f"wrote {args.output} ({format_size(len(made.zip))})")
    return dump.exit_code


def _invocation(args: argparse.Namespace) -> Invocation:
    """Returns how this run was started, so that the commands that it suggests work the same."""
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
    path = _short(app)
    written = path if Path(path).is_absolute() else f"./{path}"
    # Some unzip programs drop the permission to execute.
    return [written] if os.access(app, os.X_OK) else ["python3", written]
