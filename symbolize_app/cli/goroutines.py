"""Each node's goroutines, grouped by stack, with their counts, labels and wait times.

Counts and labels come from a node's debug=1 file, states and waits from its debug=2 file.

examples:
  symbolize goroutines debug.zip --limit 5
  symbolize goroutines debug.zip --node 3 --label job=7
"""

from __future__ import annotations

import argparse

from symbolize_app.cli import questions
from symbolize_app.report.cluster import terminal_width
from symbolize_app.report.goroutines import goroutines_json, goroutines_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    questions.add_limit(parser, "stacks to list for each node (default: all)")
    questions.add_question_options(parser)
    parser.set_defaults(kind="goroutine")


def run(args: argparse.Namespace) -> int:
    with questions.open_selected(args, args.paths) as dump:
        cluster, sample_type = questions.ask(args, dump)
    questions.tell_choices(args, cluster)
    cluster = questions.visible(args, cluster)
    questions.show(
        args,
        text=lambda: goroutines_text(cluster, sample_type, args.limit, terminal_width()),
        json=lambda: goroutines_json(cluster, sample_type, args.limit),
    )
    return questions.exit_code(dump, cluster)
