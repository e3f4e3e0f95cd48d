"""The heaviest functions, for the cluster and for each node, and the nodes that stand out.

FLAT is a function's own weight; CUM adds all that it calls. Without --kind it shows the heap,
else the CPU, else the goroutines.

examples:
  symbolize top dump.zip
  symbolize top dump.zip --kind cpu --node 'cluster-u1-*' --label 'annotation~^timely'
"""

from __future__ import annotations

import argparse

from symbolize_app.analysis.top import top
from symbolize_app.cli import questions
from symbolize_app.report.cluster import terminal_width
from symbolize_app.report.top import ROWS, top_json, top_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    questions.add_limit(parser, f"functions to list (default: {ROWS}; all with --json)")
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    with questions.open_selected(args, args.paths) as dump:
        cluster, sample_type = questions.ask(args, dump)
    questions.tell_choices(args, cluster)
    limit = args.limit or (None if args.json else ROWS)
    result = top(questions.visible(args, cluster), sample_type, limit)
    questions.show(
        args,
        text=lambda: top_text(result, limit, terminal_width()),
        json=lambda: top_json(result, limit),
    )
    return questions.exit_code(dump, cluster)
