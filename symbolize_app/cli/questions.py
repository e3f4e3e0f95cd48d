"""The options of top, merge, diff and goroutines, and the samples that those options select."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from symbolize_app.analysis import filters, selection
from symbolize_app.analysis.breakdown import Frames
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.filters import FrameFilters, parse_label
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import GROUPINGS
from symbolize_app.analysis.selection import concerns
from symbolize_app.analysis.top import parse_moment
from symbolize_app.cli.arguments import parsed_by, pattern
from symbolize_app.cli.options import add_source_options, check_destination, open_run, progress_for
from symbolize_app.pipeline import run as runs
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import SampleType, Table
from symbolize_app.report.json import as_json
from symbolize_app.report.text import table
from symbolize_app.report.text.cluster import problem_lines
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.progress import waiting

_FRAME_OPTIONS = ("focus", "ignore", "hide", "show", "callers")


def add_paths(parser: argparse.ArgumentParser) -> None:
    where = "a profile, a folder or a dump (default: this dump, else the current folder)"
    parser.add_argument("paths", nargs="*", metavar="PATH", help=where)


def add_limit(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--limit", type=_count, metavar="N", help=what)


def add_ranking(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", choices=GROUPINGS, default=GROUPINGS[0], help="what a row is (default: function)")
    add("--sort", choices=("flat", "cum"), default="flat", help="which weight ranks the rows")
    add("--callers", type=pattern, metavar="RE", help="rank the callers of such functions")


def add_question_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("choosing samples").add_argument
    add("--kind", choices=KINDS, metavar="KIND", help=f"one of {', '.join(KINDS)}")
    add("--node", action="append", default=[], metavar="GLOB", help="only these nodes; repeatable")
    add(
        "--label",
        action="append",
        default=[],
        type=parsed_by(parse_label),
        metavar="KEY=VALUE",
        help="only samples with this label, or KEY~REGEX; repeatable",
    )
    add(
        "--at",
        type=parsed_by(parse_moment),
        metavar="TIME",
        help="each node's snapshot nearest to 2026-01-02T03:04 or 03:04 (UTC); or first, last, N",
    )
    add("--sample-type", metavar="TYPE", help="what to weigh by (a heap's default: inuse_space)")
    add("--focus", type=pattern, metavar="RE", help="only samples with such a function or file")
    add("--ignore", type=pattern, metavar="RE", help="only samples without one")

    add = parser.add_argument_group("choosing frames").add_argument
    add("--hide", type=pattern, metavar="RE", help="leave out such functions or files")
    add("--show", type=pattern, metavar="RE", help="leave out all others")
    add(
        "--own-code", action="store_true", help="give libraries' weight to the code that calls them"
    )
    add(
        "--all-frames",
        action="store_true",
        help="show the allocator's and profiler's own frames; files that are written always do",
    )
    add_source_options(parser)


def _count(written: str) -> int:
    if not written.isdecimal() or not int(written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a count of 1 or more")
    return int(written)


def run_selected(
    args: argparse.Namespace,
    paths: Sequence[str],
    node: str | None = None,
    shared_table: Table | None = None,
) -> Run:
    """Symbolizes only the profiles that --kind, --node and `node` select."""
    side = [node] if node else []

    def select(profile: ProfileRecord) -> bool:
        is_node = all(filters.node_matches(profile.node, globs) for globs in (args.node, side))
        is_kind = args.kind in (None, profile.kind, family(profile.kind or ""))
        return is_kind and (is_node or profile.node == ALL_NODES)

    output: Path | None = getattr(args, "output", None)
    if output:
        check_destination(output, paths)
    with open_run(args, paths, select=select, table=shared_table) as (inputs, run):
        if output:
            check_destination(output, inputs.input_files)
    return run


def choose_kind(args: argparse.Namespace, *compared: Run) -> str:
    """Returns the first kind that --kind allows and every run has, and mentions the others."""
    listed = [{profile.kind for profile in run.profiles if profile.kind} for run in compared]
    allowed = [kind for kind in KINDS if args.kind in (None, kind, family(kind))]
    for kinds in filter(None, listed):
        if kinds.isdisjoint(allowed):
            there_is = filters.listing(kinds)
            raise UsageError(f"there is no {args.kind} profile; --kind can be {there_is}")
    present = [kind for kind in allowed if all(kind in kinds for kinds in listed)]
    if not present and all(listed):
        raise UsageError(f"cannot compare {' with '.join(map(filters.listing, listed))} profiles")
    readable = [kind for kind in present if all(kind in selection.kinds(run) for run in compared)]
    kind = (readable or present or allowed)[0]
    progress = progress_for(args)
    for better in takewhile(kind.__ne__, present):
        progress.warn(f"no {better} profile can be used; --kind {better} says why")
    if readable[1:]:
        progress.step(f"showing {kind}; --kind also takes {', '.join(readable[1:])}")
    return kind


def selected_nodes(
    args: argparse.Namespace, run: Run, kind: str, pick: selection.Pick | None = None
) -> Cluster:
    """Returns the cluster that --node and --at select."""
    pick = pick or (args.at.pick if args.at else None)
    return filters.only_nodes(selection.cluster_of(run, kind, pick), args.node)


def require_nodes(cluster: Cluster, run: Run) -> Cluster:
    """Returns the cluster, or raises with each node's reason if no node is left in it."""
    if cluster.nodes:
        return cluster
    failed = any(profile.status is Status.FAILED for profile in _concerned(run, cluster))
    lines = [f"no {cluster.kind} profile could be used", *problem_lines(cluster.gaps, None)]
    raise (SymbolizeError if failed else UsageError)("\n".join(lines))


def ask(
    args: argparse.Namespace, run: Run, *, for_file: bool = False
) -> tuple[Cluster, Cluster, SampleType]:
    """Returns the selected samples before and after the frame options, and their sample type."""
    cluster = require_nodes(selected_nodes(args, run, choose_kind(args, run)), run)
    cluster = require_nodes(filters.only_labels([cluster], args.label)[0], run)
    sample_type = cluster.sample_type(args.sample_type)
    whole = cluster.having(sample_type)
    shown = with_frame_options(args, run, whole, for_file=for_file)
    require_samples([whole], [shown])
    return whole, shown, sample_type


def with_frame_options(
    args: argparse.Namespace, run: Run, cluster: Cluster, *, for_file: bool = False
) -> Cluster:
    """Applies --focus, --hide and the like. `for_file` keeps the allocator's frames."""
    given = {name: regex for name in _FRAME_OPTIONS if (regex := getattr(args, name, None))}
    own_code = OwnCode(run.table, run.own) if args.own_code or args.own else None
    hidden = None if for_file or args.all_frames else run.hidden
    with waiting(progress_for(args), "filtering the stacks"):
        nodes = FrameFilters(**given, own_code=own_code).apply(run.table, cluster.nodes, hidden)
    written = [f"--{name} {regex.pattern}" for name, regex in given.items()]
    written += ["--own-code"] if own_code else []
    return replace(cluster, nodes=nodes, filters=(*cluster.filters, *written))


def comparison_of(args: argparse.Namespace, run: Run, whole: Cluster, of: SampleType) -> Comparison:
    """Compares the chosen samples. Options that only hide frames do not change the verdict."""
    nodes = FrameFilters(args.focus, args.ignore).apply(run.table, whole.nodes, None)
    return Comparison(
        run, whole.with_nodes(nodes), of, Frames(run.table, OwnCode(run.table, run.own))
    )


def require_samples(before: Sequence[Cluster], after: Sequence[Cluster]) -> None:
    """Raises if the frame options leave no sample, as a mistyped name does."""

    def has_samples(clusters: Sequence[Cluster]) -> bool:
        return any(len(node.stacks) for cluster in clusters for node in cluster.nodes)

    if has_samples(before) and not has_samples(after):
        raise UsageError(
            f"no {after[0].kind} sample is left with {' and '.join(after[0].filters)}; these are "
            "regular expressions, so escape ( [ * and +, and `top --sort cum` lists the names"
        )


def tell_choices(
    args: argparse.Namespace, run: Run, cluster: Cluster, always: bool = False
) -> None:
    """Says which profile counts for each node. An obvious choice is shown only with -v."""
    why = {choice.node: describe(choice) for choice in cluster.choices}
    rows = [(f"node {node.node}", node.path, why.get(node.node, "")) for node in cluster.nodes]
    progress = progress_for(args)
    for line, row in zip(table(rows), rows):
        (progress.step if always or row[-1] else progress.detail)(line)
    if cluster.gaps or cluster.doubts:
        for problem in run.unused_files:
            progress.warn(problem)


def show(
    args: argparse.Namespace, text: Callable[[], list[str]], json: Callable[[], object]
) -> None:
    with waiting(progress_for(args), "adding up the samples"):
        answer = as_json(json()) if args.json else "\n".join(text())
    print(answer)


def exit_code(run: Run, cluster: Cluster) -> int:
    return runs.exit_code(_concerned(run, cluster))


def _concerned(run: Run, cluster: Cluster) -> list[ProfileRecord]:
    """Returns the profiles of the cluster's kind and nodes. Only they decide the exit code."""
    nodes = {ALL_NODES, *cluster.names}
    return [
        file for file in run.profiles if concerns(cluster.kind, file.kind) and file.node in nodes
    ]
