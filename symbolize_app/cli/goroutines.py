"""Each node's goroutines, grouped by stack, with their counts, labels and wait times.

The groups that are blocked, or far larger than on the node's peers, come first.
Counts and labels come from a node's debug=1 file, states and waits from its debug=2 file.

examples:
  symbolize goroutines debug.zip --sort wait --limit 5
  symbolize goroutines debug.zip --node 3 --label job=7
"""

from __future__ import annotations

import argparse

from symbolize_app.analysis.findings.blocked import blocked_findings
from symbolize_app.analysis.goroutines import group_by_stack, unusual_groups
from symbolize_app.cli import questions
from symbolize_app.report.json.cluster import cluster_json, group_json
from symbolize_app.report.text.cluster import terminal_width
from symbolize_app.report.text.goroutines import goroutines_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    questions.add_limit(parser, "stacks to list for each node (default: all)")
    order = "the most goroutines first, or the longest waits (default: count)"
    parser.add_argument("--sort", choices=("count", "wait"), default="count", help=order)
    questions.add_question_options(parser)
    parser.set_defaults(kind="goroutine")


def run(args: argparse.Namespace) -> int:
    dump = questions.run_selected(args, args.paths)
    whole, cluster, sample_type = questions.ask(args, dump)
    questions.tell_choices(args, dump, cluster)
    groups = {
        node.node: group_by_stack(dump.table, node, sample_type, waits_first=args.sort == "wait")
        for node in cluster.nodes
    }

    def json() -> object:
        result = cluster_json(cluster, sample_type)
        for node in result["nodes"]:
            node["groups"] = list(map(group_json, groups[node["node"]][: args.limit]))
        return result

    def text() -> list[str]:
        comparison = questions.comparison_of(args, dump, whole, sample_type)
        blocked = blocked_findings(dump, whole, comparison.frames.own)
        unusual = unusual_groups([*blocked, *comparison.outliers.values()], groups)
        return goroutines_text(cluster, sample_type, groups, unusual, args.limit, terminal_width())

    questions.show(args, text, json)
    return questions.exit_code(dump, cluster)
