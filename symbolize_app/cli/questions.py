"""Holds `top`, `merge` and `goroutines`, and the options and `Question` that `diff` uses too."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from symbolize_app.analysis import filters, selection
from symbolize_app.analysis.breakdown import Frames
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.filters import filter_stacks, parse_label
from symbolize_app.analysis.findings.blocked import blocked_findings
from symbolize_app.analysis.goroutines import group_by_stack, unusual_groups
from symbolize_app.analysis.selection import concerns
from symbolize_app.analysis.top import GROUPINGS, History, Top, history, parse_moment
from symbolize_app.cli import options
from symbolize_app.cli.arguments import add_option, parsed_by, pattern
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.pipeline import RunOptions
from symbolize_app.pipeline.run import ProfileRecord, exit_code
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import SampleType, Table
from symbolize_app.report.exports import FORMATS, merged_file
from symbolize_app.report.json import as_json
from symbolize_app.report.json.cluster import cluster_json, group_json, history_json, top_json
from symbolize_app.report.text import cluster as layout
from symbolize_app.report.text import printable, problem_lines, table, terminal_width
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Status, SymbolizeError, UsageError, describe
from symbolize_app.util.progress import waiting

_FRAME_OPTIONS = ("focus", "ignore", "hide", "show", "callers")
_PREFERRED = KINDS[: KINDS.index("goroutine")]


def top(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """The heaviest functions, for the cluster and for each node, and the nodes that stand out.

    FLAT is a function's own weight; CUM adds all that it calls. Without --kind it shows the heap,
    else the CPU, else the goroutines.

    examples:
      symbolize top dump.zip --own-code --by line
      symbolize top dump.zip --callers 'Row.*clone' --by line
      symbolize top dump.zip --over-time --node 3
      symbolize top dump.zip --kind cpu --node 'cluster-u1-*' --label 'annotation~^timely'
    """
    options.add_paths(parser)
    add_ranking(parser, f"rows to list (default: {layout.TOP_ROWS}; all with --json)")
    add_option(parser, "--over-time", "show each node's snapshots side by side")
    options.add_checkout(parser, "under --by line")
    args = parse_question(parser, argv)

    if args.source and (args.by != "line" or args.over_time):
        raise UsageError("--source goes with --by line, and not with --over-time")
    question = Question(args, args.paths)
    checkout = options.checkout_for(args, question.run)
    whole, cluster, sample_type = question.ask()
    if not args.over_time:
        question.tell_choices(cluster)
    comparison = question.comparison(whole, sample_type)
    outliers = list(comparison.outliers.values())
    doubted = replace(cluster, doubts=cluster.doubts + comparison.shallow)
    ranked = Top(doubted, sample_type, args.by)
    histories = question.histories(whole, sample_type) if args.over_time else {}

    def text() -> list[str]:
        if args.over_time:
            rows = args.limit or layout.ROWS_OVER_TIME
            return layout.timeline_text(cluster, sample_type, histories, rows)
        return layout.top_text(ranked, outliers, args.limit or layout.TOP_ROWS, args.sort, checkout)

    def json() -> object:
        result = top_json(ranked, outliers, args.limit, args.sort, checkout)
        for node in result["nodes"] if histories else ():
            node.update(history_json(histories[node["node"]], args.limit))
        return result

    options.show(args, text, json)
    return question.exit_code(cluster)


def merge(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """One profile for the whole cluster, each sample labelled with its node.

    Each node counts once: its current profile, else its newest snapshot. Without --kind it merges
    the heap, else the CPU, else the goroutines.

    examples:
      symbolize merge dump.zip -o heap.pprof.gz
      symbolize merge dump.zip --kind cpu --label job=7 -o cpu.folded
    """
    options.add_paths(parser)
    add = partial(add_option, parser)
    add("-o FILE", "the file to write", dest="output", type=Path, required=True)
    add("--format", "default: by a .folded or .mzfg name, else pprof", choices=FORMATS)
    args = parse_question(parser, argv)

    question = Question(args, args.paths)
    _, cluster, sample_type = question.ask(for_file=True)
    question.tell_choices(cluster, always=True)
    suffix = args.output.suffix.lower().lstrip(".")
    chosen = args.format or (suffix if suffix in FORMATS else "pprof")
    with waiting(question.progress, "merging the profiles"):
        options.write_destination(args.output, merged_file(cluster, sample_type, chosen))

    wrote = [layout.heading(cluster, sample_type), printable(f"Wrote {args.output} ({chosen})")]
    written = {**cluster_json(cluster, sample_type), "output": str(args.output), "format": chosen}
    gaps = layout.gap_sections(cluster, terminal_width())
    print(as_json(written) if args.json else "\n".join(wrote + gaps))
    return question.exit_code(cluster)


def goroutines(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Each node's goroutines, grouped by stack, with their counts, labels and wait times.

    The groups that are blocked, or far larger than on the node's peers, come first.
    Counts and labels come from a node's debug=1 file, states and waits from its debug=2 file.

    examples:
      symbolize goroutines debug.zip --sort wait --limit 5
      symbolize goroutines debug.zip --node 3 --label job=7
    """
    options.add_paths(parser)
    add = partial(add_option, parser)
    add("--limit N", "stacks to list for each node (default: all)", type=_count)
    add(
        "--sort",
        "the most goroutines first, or the longest waits (default: count)",
        choices=("count", "wait"),
        default="count",
    )
    parser.set_defaults(kind="goroutine")
    args = parse_question(parser, argv)

    question = Question(args, args.paths)
    whole, cluster, sample_type = question.ask()
    question.tell_choices(cluster)
    groups = {
        node.node: group_by_stack(cluster.table, node, sample_type, waits_first=args.sort == "wait")
        for node in cluster.nodes
    }

    def json() -> object:
        result = cluster_json(cluster, sample_type)
        for node in result["nodes"]:
            node["groups"] = list(map(group_json, groups[node["node"]][: args.limit]))
        return result

    def text() -> list[str]:
        outliers = question.comparison(whole, sample_type).outliers.values()
        unusual = unusual_groups([*blocked_findings(question.run, whole), *outliers], groups)
        return layout.goroutines_text(cluster, sample_type, groups, unusual, args.limit)

    options.show(args, text, json)
    return question.exit_code(cluster)


def add_ranking(parser: argparse.ArgumentParser, limit_help: str) -> None:
    add = partial(add_option, parser)
    add("--limit N", limit_help, type=_count)
    add("--by", "what a row is (default: function)", choices=GROUPINGS, default=GROUPINGS[0])
    add("--sort", "which weight ranks the rows", choices=("flat", "cum"), default="flat")
    add("--callers RE", "rank the callers of such functions", type=pattern)


def parse_question(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Adds the options that choose samples and frames, and parses the arguments."""
    add_option(parser, "--json", "print the result as JSON")
    add = partial(add_option, parser.add_argument_group("choosing samples"))
    add("--kind KIND", f"one of {', '.join(KINDS)}", choices=KINDS)
    add("--node GLOB...", "only these nodes")
    add(
        "--label KEY=VALUE...",
        "only samples with this label, or KEY~REGEX",
        type=parsed_by(parse_label),
    )
    add(
        "--at TIME",
        "each node's snapshot nearest to 2026-01-02T03:04 or 03:04 (UTC); or first, last, N",
        type=parsed_by(parse_moment),
    )
    add("--sample-type TYPE", "what to weigh by (a heap's default: inuse_space)")
    add("--focus RE", "only samples with such a function or file", type=pattern)
    add("--ignore RE", "only samples without one", type=pattern)

    add = partial(add_option, parser.add_argument_group("choosing frames"))
    add("--hide RE", "leave out such functions or files", type=pattern)
    add("--show RE", "leave out all others", type=pattern)
    add("--own-code", "give libraries' weight to the code that calls them")
    add(
        "--all-frames",
        "show the allocator's and profiler's own frames; files that are written always do",
    )
    return options.parse(parser, argv)


def _count(written: str) -> int:
    if not written.isdecimal() or not int(written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a count of 1 or more")
    return int(written)


class Question:
    """Reads the profiles that a command's options select, and filters their samples.

    A side of a `diff` also gives its `node`, if it has one, and the `table` that both sides share.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        paths: Sequence[str],
        node: str | None = None,
        table: Table | None = None,
    ) -> None:
        self.args, self.progress = args, TerminalProgress(args)
        self._node_globs = args.node, [node] if node else []
        attempts = [RunOptions(self._selects, table)]
        if args.kind is None and table is None:
            # Goroutine dumps are slow to parse, and are shown only if no heap or CPU profile is.
            quick = RunOptions(lambda node, kind: kind in _PREFERRED and self._selects(node, kind))
            attempts.insert(0, quick)
        with options.open_run(args, paths, *attempts) as (_, run):
            self.run = run

    def _selects(self, node: str, kind: str) -> bool:
        is_node = all(filters.node_matches(node, globs) for globs in self._node_globs)
        return self.args.kind in (None, kind, family(kind)) and (is_node or node == ALL_NODES)

    def _can_show(self, kind: str) -> bool:
        sound = (file for file in self.run.profiles if file.status in (Status.OK, Status.PARTIAL))
        return any(file.kind == kind and self._selects(file.node, kind) for file in sound)

    def choose_kind(self, *others: Question) -> str:
        """Picks the kind of profile to show, such as heap, and says which others --kind takes."""
        sides, asked = (self, *others), self.args.kind
        listed = [{file.kind for file in side.run.profiles if file.kind} for side in sides]
        allowed = [kind for kind in KINDS if asked in (None, kind, family(kind))]
        for kinds in filter(None, listed):
            if kinds.isdisjoint(allowed):
                there_is = filters.choices(kinds)
                raise UsageError(f"there is no {asked} profile; --kind can be {there_is}")
        present = [kind for kind in allowed if all(kind in kinds for kinds in listed)]
        if not present and all(listed):
            both = " with ".join(map(filters.choices, listed))
            raise UsageError(f"cannot compare {both} profiles")
        readable = [kind for kind in present if all(side._can_show(kind) for side in sides)]
        kind = (readable or present or allowed)[0]
        for better in takewhile(kind.__ne__, present):
            self.progress.warn(f"no {better} profile can be used; --kind {better} says why")
        if readable[1:]:
            self.progress.step(f"showing {kind}; --kind also takes {', '.join(readable[1:])}")
        return kind

    def cluster(self, kind: str, pick: selection.Pick | None = None) -> Cluster:
        """Returns one profile of this kind for each node, as --node and --at select."""
        pick = pick or (self.args.at.pick if self.args.at else None)
        return filters.only_nodes(selection.cluster_of(self.run, kind, pick), self.args.node)

    def require_nodes(self, cluster: Cluster) -> Cluster:
        """Returns the cluster, or raises with each node's reason if no node is left in it."""
        if cluster.nodes:
            return cluster
        failed = any(profile.status is Status.FAILED for profile in self._concerned(cluster))
        lines = [f"no {cluster.kind} profile could be used", *problem_lines(cluster.gaps, None)]
        raise (SymbolizeError if failed else UsageError)("\n".join(lines))

    def ask(self, *, for_file: bool = False) -> tuple[Cluster, Cluster, SampleType]:
        """Returns the profiles before and after --focus and the like, and the sample type."""
        cluster = self.require_nodes(self.cluster(self.choose_kind()))
        cluster = self.require_nodes(filters.only_labels([cluster], self.args.label)[0])
        sample_type = cluster.sample_type(self.args.sample_type)
        whole = cluster.having(sample_type)
        shown = self.with_frame_options(whole, for_file=for_file)
        require_samples([whole], [shown])
        return whole, shown, sample_type

    def with_frame_options(self, cluster: Cluster, *, for_file: bool = False) -> Cluster:
        """Applies --focus, --hide and the like. Hides allocator frames too, unless `for_file`."""
        args, run = self.args, self.run
        given = {name: regex for name in _FRAME_OPTIONS if (regex := getattr(args, name, None))}
        own_code = run.own_code if args.own_code or args.own else None
        hidden = None if for_file or args.all_frames else run.hidden
        with waiting(self.progress, "filtering the stacks"):
            nodes = filter_stacks(run.table, cluster.nodes, hidden, own_code, **given)
        written = [f"--{name} {regex.pattern}" for name, regex in given.items()]
        written += ["--own-code"] if own_code else []
        return replace(cluster, nodes=nodes, filters=(*cluster.filters, *written))

    def comparison(self, whole: Cluster, of: SampleType) -> Comparison:
        """Compares each node with its peers. --focus and --ignore apply, but no frame is hidden."""
        args, run = self.args, self.run
        nodes = filter_stacks(run.table, whole.nodes, focus=args.focus, ignore=args.ignore)
        return Comparison(run, whole.with_nodes(nodes), of, Frames(run.own_code))

    def histories(self, current: Cluster, of: SampleType) -> dict[str, History]:
        """Returns each node's total and flat weights, such as by function, in each snapshot."""
        series = selection.series_of(self.run, current.kind)
        # --at can pick an older dump's profile, which is in no series.
        parts = [part for node in current.nodes for part in series.get(node.node, [node])]
        (every,) = filters.only_labels([current.with_nodes(parts)], self.args.label)
        series = grouped(self.with_frame_options(every).nodes, lambda capture: capture.node)
        return {node: history(every.table, own, of, self.args.by) for node, own in series.items()}

    def tell_choices(self, cluster: Cluster, always: bool = False) -> None:
        """Prints which file is used for each node. An obvious choice is shown only with -v."""
        why = {choice.node: describe(choice) for choice in cluster.choices}
        rows = [(f"node {node.node}", node.path, why.get(node.node, "")) for node in cluster.nodes]
        for line, row in zip(table(rows), rows):
            (self.progress.step if always or row[-1] else self.progress.detail)(line)
        if cluster.gaps or cluster.doubts:
            for problem in self.run.unused_files:
                self.progress.warn(problem)

    def exit_code(self, cluster: Cluster) -> int:
        return exit_code(self._concerned(cluster))

    def _concerned(self, cluster: Cluster) -> list[ProfileRecord]:
        """Returns the profiles of the cluster's kind and nodes. Only they decide the exit code."""
        nodes = {ALL_NODES, *cluster.names}
        of_kind = (file for file in self.run.profiles if concerns(cluster.kind, file.kind))
        return [file for file in of_kind if file.node in nodes]


def require_samples(before: Sequence[Cluster], after: Sequence[Cluster]) -> None:
    """Raises if the frame options leave no sample, as a mistyped name does."""
    had, has = (any(n.stacks for side in sides for n in side.nodes) for sides in (before, after))
    if had and not has:
        raise UsageError(
            f"no {after[0].kind} sample is left with {' and '.join(after[0].filters)}; these are "
            "regular expressions, so escape ( [ * and +, and `top --sort cum` lists the names"
        )
