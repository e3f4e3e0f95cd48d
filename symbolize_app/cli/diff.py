"""What grew and what shrank from BASE to NEW. Functions match by name, so releases compare.

BASE and NEW are each a profile, a dump or a node. A node is its folder, DUMP/NAME, or just its
NAME in this dump. Add @TIME, as for --at, to take a snapshot.

examples:
  symbolize diff monday.zip tuesday.zip -o diff.html
  symbolize diff debug.zip@first debug.zip@last --by line
  symbolize diff debug.zip/1 debug.zip/3 --kind cpu -o diff.pprof.gz
"""

from __future__ import annotations

import argparse
import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symbolize_app.analysis import filters
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import Diff, as_rates, in_common
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.selection import Pick
from symbolize_app.analysis.top import Moment, parse_moment, top
from symbolize_app.cli import questions
from symbolize_app.cli.options import progress_for, write_destination
from symbolize_app.dump.paths import is_named_like_archive, is_named_like_profile
from symbolize_app.dump.targets import STDIN
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import Capture, SampleType, Table
from symbolize_app.report.exports import diff_profile
from symbolize_app.report.json.cluster import diff_json
from symbolize_app.report.text.cluster import terminal_width
from symbolize_app.report.text.diff import ROWS, diff_text
from symbolize_app.util.errors import UsageError
from symbolize_app.util.progress import waiting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", metavar="BASE", help="a profile, a dump or a node")
    add("new", metavar="NEW", help="the same, to compare with BASE")
    written = "also write a flame graph (FILE.html), or a profile that pprof shows as a diff"
    add("-o", dest="output", type=Path, metavar="FILE", help=written)
    questions.add_limit(parser, f"rows to list each way (default: {ROWS}; all with --json)")
    questions.add_ranking(parser)
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    sides, table = (locate(args.base), locate(args.new)), Table()
    runs = [questions.run_selected(args, sides[0].paths, sides[0].node, table)]
    is_one_run = (sides[0].paths, sides[0].node) == (sides[1].paths, sides[1].node)
    runs += (
        runs if is_one_run else [questions.run_selected(args, sides[1].paths, sides[1].node, table)]
    )
    files = [side.file_in(dump) for side, dump in zip(sides, runs)]
    args.kind = args.kind or next((file.kind for file in files if file), None)
    kind = questions.choose_kind(args, *runs)

    loaded = filters.only_labels(
        [_load(args, *pair, kind) for pair in zip(sides, runs)], args.label
    )
    base, new = map(questions.require_nodes, loaded, runs)
    sample_type = _shared_type(base, new, args.sample_type)
    taken = in_common(base.having(sample_type), new.having(sample_type))
    *whole, scaled_to = as_rates(*taken)
    shown = [
        questions.with_frame_options(args, dump, cluster) for dump, cluster in zip(runs, whole)
    ]
    questions.require_samples(whole, shown)
    for dump, cluster in zip(runs, shown):
        questions.tell_choices(args, dump, cluster)
    if args.output:
        with waiting(progress_for(args), "writing the difference"):
            _write(args, runs, whole, shown, sample_type, scaled_to)

    before, after = (top(cluster, sample_type, args.by) for cluster in shown)
    diff = Diff(before, after, taken, scaled_to)
    breakdown = diff.breakdown(OwnCode(table, runs[1].own))
    titles, width = (args.base, args.new), terminal_width()
    questions.show(
        args,
        text=lambda: diff_text(diff, breakdown, titles, args.limit or ROWS, args.sort, width),
        json=lambda: diff_json(diff, breakdown, args.limit, args.sort),
    )
    return max(map(questions.exit_code, runs, shown))


def _load(args: argparse.Namespace, side: DiffSide, dump: Run, kind: str) -> Cluster:
    cluster = questions.selected_nodes(args, dump, kind, side.pick(dump))
    file = side.file_in(dump)
    if node := (file.node if file and file.node != ALL_NODES else side.node):
        cluster = filters.only_nodes(cluster, [node])
    return questions.require_nodes(cluster, dump)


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


def _write(
    args: argparse.Namespace,
    runs: list[Run],
    whole: list[Cluster],
    shown: list[Cluster],
    sample_type: SampleType,
    scaled_to_nanos: int,
) -> None:
    if args.output.suffix.lower() in (".html", ".htm"):
        from symbolize_app.report.html import render_diff

        titles = _title(args.base), _title(args.new)
        if titles[0] == titles[1]:
            titles = _title(args.base, parts=2), _title(args.new, parts=2)
        data = render_diff(
            *shown,
            titles=titles,
            sample_type=sample_type,
            runs=runs,
            scaled_to_nanos=scaled_to_nanos,
        )
        what = "a flame graph in HTML"
    else:
        base, new = (
            questions.with_frame_options(args, *side, for_file=True) for side in zip(runs, whole)
        )
        data = diff_profile(base, new, sample_type).gzipped()
        what = "a gzipped pprof profile; for a flame graph, name it FILE.html"
    write_destination(args.output, data)
    progress_for(args).step(f"wrote {args.output}, {what}")


def _title(written: str, parts: int = 1) -> str:
    """Returns the end of the path. The page may be shared, so it hides this machine's folders."""
    path = Path(written).resolve()
    inner = path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path
    return "/".join(inner.parts[-parts:]) or "home"


class DiffSide(NamedTuple):
    paths: list[str]  # none for the default dump
    node: str | None = None
    moment: Moment | None = None
    member: str | None = None  # a file inside an archive

    def file_in(self, run: Run) -> ProfileRecord | None:
        """Finds the profile that `member` names, with the archive's top folder or by name alone."""
        if self.member is None:
            return None
        asked = f"/{self.member}"
        whole = [profile for profile in run.profiles if asked.endswith(f"/{profile.path}")]
        found = whole or [profile for profile in run.profiles if f"/{profile.path}".endswith(asked)]
        if len(found) != 1:
            how_many = "several profiles" if found else "no profile"
            raise UsageError(f"{self.paths[0]} has {how_many} called {self.member}")
        return found[0]

    def pick(self, run: Run) -> Pick | None:
        if (file := self.file_in(run)) is None:
            return self.moment.pick if self.moment else None

        def that_file(series: Sequence[Capture]) -> Capture | None:
            return next((part for part in file.captures if part.node == series[0].node), None)

        return that_file


def locate(written: str) -> DiffSide:
    """Reads BASE or NEW: a profile, a dump or a node, perhaps with `@TIME`. Raises `UsageError`."""
    if Path(written).exists() or Path(written) == STDIN:
        return DiffSide([written])
    where, at, when = written.rpartition("@")
    if at and "/" not in when:
        try:
            moment = parse_moment(when)
        except ValueError as error:
            raise UsageError(f"{written}: {error}") from None
        side = locate(where) if where else DiffSide([])
        return side._replace(moment=moment)
    return _inside_a_dump(written)


def _inside_a_dump(written: str) -> DiffSide:
    path = Path(written)
    holder = next((folder for folder in path.parents if folder.exists()), path.parent)
    if holder.is_file() and (is_named_like_profile(written) or path.suffix == ".gz"):
        return DiffSide([str(holder)], member=path.relative_to(holder).as_posix())
    if is_named_like_archive(written) or is_named_like_profile(written):
        raise UsageError(f"{written}: no such file")
    if written == path.name:
        return DiffSide([], path.name)
    # A folder is searched only on a sign of the node, since a mistyped path may lie anywhere.
    name = glob.escape(path.name)
    signs = (f"{name}.*", f"profiles/{name}.*", f"nodes/{name}", f"*/nodes/{name}")
    if holder.is_file() or (holder == path.parent and any(any(holder.glob(s)) for s in signs)):
        return DiffSide([str(holder)], path.name)
    raise UsageError(f"{written} is not a file, a folder or a node of a dump")
