"""The heaviest functions, for the cluster and for each node, and the nodes that stand out.

FLAT is a function's own weight; CUM adds all that it calls. Without --kind it shows the heap,
else the CPU, else the goroutines.

examples:
  symbolize top dump.zip --own-code --by line
  symbolize top dump.zip --callers 'Row.*clone' --by line
  symbolize top dump.zip --over-time --node 3
  symbolize top dump.zip --kind cpu --node 'cluster-u1-*' --label 'annotation~^timely'
"""

from __future__ import annotations

import argparse
from dataclasses import replace

from symbolize_app.analysis import filters, selection
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.top import History, history, top
from symbolize_app.cli import questions
from symbolize_app.cli.options import add_checkout, checkout_for
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.table import SampleType
from symbolize_app.report.json.cluster import timeline_json, top_json
from symbolize_app.report.text.cluster import terminal_width
from symbolize_app.report.text.top import ROWS, ROWS_OVER_TIME, timeline_text, top_text
from symbolize_app.util.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    questions.add_limit(parser, f"rows to list (default: {ROWS}; all with --json)")
    questions.add_ranking(parser)
    add = parser.add_argument
    add("--over-time", action="store_true", help="show each node's snapshots side by side")
    add_checkout(parser, "under --by line")
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.source and (args.by != "line" or args.over_time):
        raise UsageError("--source goes with --by line, and not with --over-time")
    dump = questions.run_selected(args, args.paths)
    checkout = checkout_for(args, dump)
    whole, cluster, sample_type = questions.ask(args, dump)
    if not args.over_time:
        questions.tell_choices(args, dump, cluster)
    limit = args.limit or (None if args.json else ROWS)
    comparison = questions.comparison_of(args, dump, whole, sample_type)
    outliers = list(comparison.outliers.values())
    ranked = top(replace(cluster, doubts=cluster.doubts + comparison.shallow), sample_type, args.by)
    histories = _histories(args, dump, whole, sample_type) if args.over_time else {}

    def text() -> list[str]:
        width = terminal_width()
        if args.over_time:
            rows = args.limit or ROWS_OVER_TIME
            return timeline_text(cluster, sample_type, histories, rows, width)
        return top_text(ranked, outliers, limit or ROWS, args.sort, width, checkout)

    def json() -> object:
        result = top_json(ranked, outliers, limit, args.sort, checkout)
        over_time = timeline_json(histories, limit)
        for node in result["nodes"]:
            node.update(over_time.get(node["node"], {}))
        return result

    questions.show(args, text, json)
    return questions.exit_code(dump, cluster)


def _histories(
    args: argparse.Namespace, dump: Run, current: Cluster, sample_type: SampleType
) -> dict[str, History]:
    series = selection.series_of(dump, current.kind)
    every = current.with_nodes([capture for node in current.nodes for capture in series[node.node]])
    (every,) = filters.only_labels([every], args.label)
    series = {node.node: [] for node in current.nodes}
    for capture in questions.with_frame_options(args, dump, every).nodes:
        series[capture.node].append(capture)
    return {node: history(dump.table, own, sample_type, args.by) for node, own in series.items()}
