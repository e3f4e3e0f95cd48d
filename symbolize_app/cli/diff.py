"""Holds `diff`, and reads its BASE and NEW arguments."""

from __future__ import annotations

import argparse
import glob
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from symbolize_app.analysis import filters
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import Diff, as_rates, in_common
from symbolize_app.analysis.top import Moment, parse_moment
from symbolize_app.cli import options, questions
from symbolize_app.cli.arguments import add_option
from symbolize_app.cli.questions import Question
from symbolize_app.dump.discover import STDIN
from symbolize_app.dump.paths import is_named_like_archive, is_named_like_profile
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import SampleType, Table
from symbolize_app.report.exports import diff_profile
from symbolize_app.report.json.cluster import diff_json
from symbolize_app.report.text.cluster import DIFF_ROWS, diff_text
from symbolize_app.util.problems import UsageError
from symbolize_app.util.progress import waiting


def diff(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """What grew and what shrank from BASE to NEW. Functions match by name, so releases compare.

    BASE and NEW are each a profile, a dump or a node. A node is its folder, DUMP/NAME, or just its
    NAME in this dump. Add @TIME, as for --at, to take a snapshot.

    examples:
      symbolize diff monday.zip tuesday.zip -o diff.html
      symbolize diff debug.zip@first debug.zip@last --by line
      symbolize diff debug.zip/1 debug.zip/3 --kind cpu -o diff.pprof.gz
    """
    add = partial(add_option, parser)
    add("base BASE", "a profile, a dump or a node")
    add("new NEW", "the same, to compare with BASE")
    add(
        "-o FILE",
        "also write a flame graph (FILE.html), or a profile that pprof shows as a diff",
        dest="output",
        type=Path,
    )
    questions.add_ranking(parser, f"rows to list each way (default: {DIFF_ROWS}; all with --json)")
    args = questions.parse_question(parser, argv)

    sides, table = (_locate(args.base), _locate(args.new)), Table()
    first = second = Question(args, sides[0].paths, sides[0].node, table)
    if (sides[0].paths, sides[0].node) != (sides[1].paths, sides[1].node):
        second = Question(args, sides[1].paths, sides[1].node, table)
    asked = first, second
    files = [side.file_in(question.run) for side, question in zip(sides, asked)]
    args.kind = args.kind or next((file.kind for file in files if file), None)
    kind = first.choose_kind(second)

    loaded = [side.cluster(question, kind) for side, question in zip(sides, asked)]
    base, new = map(Question.require_nodes, asked, filters.only_labels(loaded, args.label))
    sample_type = _shared_type(base, new, args.sample_type)
    taken = in_common(base.having(sample_type), new.having(sample_type))
    whole = list(as_rates(*taken))
    shown = list(map(Question.with_frame_options, asked, whole))
    questions.require_samples(whole, shown)
    for question, cluster in zip(asked, shown):
        question.tell_choices(cluster)
    if args.output:
        with waiting(first.progress, "writing the difference"):
            if args.output.suffix.lower() in (".html", ".htm"):
                from symbolize_app.report.html import render_diff

                drawn, runs = Diff(shown, taken, sample_type, "function"), (first.run, second.run)
                data, what = render_diff(drawn, _title(args), runs), "a flame graph in HTML"
            else:
                base = first.with_frame_options(whole[0], for_file=True)
                new = second.with_frame_options(whole[1], for_file=True)
                data = diff_profile(base, new, sample_type).gzipped()
                what = "a gzipped pprof profile; for a flame graph, name it FILE.html"
            options.write_destination(args.output, data)
        first.progress.step(f"wrote {args.output}, {what}")

    change = Diff(shown, taken, sample_type, args.by)
    breakdown = change.breakdown(second.run.own_code)
    titles, rows = (args.base, args.new), args.limit or DIFF_ROWS
    options.show(
        args,
        text=lambda: diff_text(change, breakdown, titles, rows, args.sort),
        json=lambda: diff_json(change, breakdown, args.limit, args.sort),
    )
    return max(map(Question.exit_code, asked, shown))


def _shared_type(base: Cluster, new: Cluster, name: str | None) -> SampleType:
    shared = set(base.sample_types) & set(new.sample_types)
    nodes = [
        replace(node, values={key: node.values[key] for key in node.values if key in shared})
        for node in (*base.nodes, *new.nodes)
    ]
    if not any(name in (None, column.name) for column in shared):
        was, now = (", ".join(map("/".join, cluster.sample_types)) for cluster in (base, new))
        what = f"the sample type {name}" if name else "a sample type"
        raise UsageError(f"BASE and NEW do not share {what}: BASE has {was}; NEW has {now}")
    return new.with_nodes(nodes).sample_type(name)


def _title(args: argparse.Namespace) -> str:
    """Returns `BASE → NEW` with only the ends of the paths, since the page may be shared."""
    paths, home = (Path(args.base).resolve(), Path(args.new).resolve()), Path.home()
    base, new = ((p.relative_to(home) if p.is_relative_to(home) else p).parts for p in paths)
    kept = 2 if base[-1:] == new[-1:] else 1
    return " → ".join("/".join(parts[-kept:]) or "home" for parts in (base, new))


class _Side(NamedTuple):
    paths: list[str]  # none for the default dump
    node: str | None = None
    moment: Moment | None = None
    member: str | None = None  # a file inside an archive

    def file_in(self, run: Run) -> ProfileRecord | None:
        """Returns the archive member that BASE or NEW names, or None if it names no member."""
        if self.member is None:
            return None
        asked = f"/{self.member}"
        whole = [profile for profile in run.profiles if asked.endswith(f"/{profile.path}")]
        found = whole or [profile for profile in run.profiles if f"/{profile.path}".endswith(asked)]
        if len(found) != 1:
            how_many = "several profiles" if found else "no profile"
            raise UsageError(f"{self.paths[0]} has {how_many} called {self.member}")
        return found[0]

    def cluster(self, question: Question, kind: str) -> Cluster:
        """Returns the profile of each node that this argument, BASE or NEW, selects."""
        file = self.file_in(question.run)
        parts = {capture.node: capture for capture in file.captures} if file else {}
        by_time = self.moment.pick if self.moment else None
        cluster = question.cluster(kind, (lambda own: parts.get(own[0].node)) if file else by_time)
        if node := (file.node if file and file.node != ALL_NODES else self.node):
            cluster = filters.only_nodes(cluster, [node])
        return question.require_nodes(cluster)


def _locate(written: str) -> _Side:
    """Reads BASE or NEW: a profile, a dump or a node, perhaps with `@TIME`. Raises `UsageError`."""
    if Path(written).exists() or Path(written) == STDIN:
        return _Side([written])
    where, at, when = written.rpartition("@")
    if at and "/" not in when:
        try:
            moment = parse_moment(when)
        except ValueError as error:
            raise UsageError(f"{written}: {error}") from None
        side = _locate(where) if where else _Side([])
        return side._replace(moment=moment)

    path = Path(written)
    holder = next((folder for folder in path.parents if folder.exists()), path.parent)
    if holder.is_file() and (is_named_like_profile(written) or path.suffix == ".gz"):
        return _Side([str(holder)], member=path.relative_to(holder).as_posix())
    if is_named_like_archive(written) or is_named_like_profile(written):
        raise UsageError(f"{written}: no such file")
    if written == path.name:
        return _Side([], path.name)
    # A mistyped path could lie in a huge folder, so search it only if it has this node's files.
    name = glob.escape(path.name)
    signs = (f"{name}.*", f"profiles/{name}.*", f"nodes/{name}", f"*/nodes/{name}")
    if holder.is_file() or (holder == path.parent and any(any(holder.glob(s)) for s in signs)):
        return _Side([str(holder)], path.name)
    raise UsageError(f"{written} is not a file, a folder or a node of a dump")
