"""What is unusual in a dump, the most important first, each with its node and line.

It compares each node with its peers and with its own snapshots, and looks for crashes in the
logs, goroutines that are stuck and nodes that gave no profile.
Findings never change the exit code.

examples:
  symbolize findings dump.zip
  symbolize findings dump.zip --own '^github.com/acme/' --json
"""

from __future__ import annotations

import argparse

from symbolize_app.analysis.diagnosis import Diagnosis, gaps_of
from symbolize_app.cli import options, questions
from symbolize_app.cli.options import invocation_of
from symbolize_app.cli.questions import add_paths
from symbolize_app.report.json.findings import findings_json
from symbolize_app.report.text.cluster import problem_lines, screen_width
from symbolize_app.report.text.findings import first_screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options.add_no_logs(parser)
    options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    with options.open_run(args, args.paths) as (_, dump):
        diagnosis = Diagnosis(dump)
    views, invocation = diagnosis.views, invocation_of(args)
    gaps = gaps_of(dump, views)
    doubts = list(dict.fromkeys(doubt for view in views for doubt in view.whole.doubts))
    for problem in dump.unused_files if gaps or doubts else ():
        options.progress_for(args).warn(problem)

    def text() -> list[str]:
        width = screen_width()
        lines = first_screen(diagnosis, invocation, width, is_whole=True)
        said = {caveat for finding in diagnosis.findings for caveat in finding.caveats}
        for title, every in (("Missing or incomplete", gaps), ("Uncertain", doubts)):
            problems = [problem for problem in every if problem not in said]
            lines += ["", title, *problem_lines(problems, width)] if problems else []
        return lines

    questions.show(args, text, lambda: findings_json(diagnosis, gaps, doubts, invocation))
    return dump.exit_code
