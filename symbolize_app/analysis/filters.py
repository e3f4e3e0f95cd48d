"""Applies the options that choose nodes, samples and frames, such as --node and --focus."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import compress
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.nodes import NODE_LABEL
from symbolize_app.profile.own_code import OwnCode
from symbolize_app.profile.table import Capture, Label, Labels, Location, Table
from symbolize_app.util.ordering import grouped, in_order
from symbolize_app.util.problems import UsageError
from symbolize_app.util.units import listing

_LISTED = 30


class LabelFilter(NamedTuple):
    written: str
    key: str
    pattern: re.Pattern[str]


def parse_label(written: str) -> LabelFilter:
    """Parses `KEY=VALUE` or `KEY~REGEX`, or raises `ValueError`."""
    match = re.fullmatch(r"([^=~]+)([=~])(.*)", written, re.DOTALL)
    if not match:
        raise ValueError(f"{written!r} is neither KEY=VALUE nor KEY~REGEX")
    key, operator, value = match.groups()
    try:
        pattern = re.compile(value if operator == "~" else rf"\A{re.escape(value)}\Z")
    except (re.error, OverflowError) as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from None
    return LabelFilter(written, key, pattern)


def node_matches(name: str, globs: Sequence[str]) -> bool:
    """Says whether any glob matches. An empty list of globs matches every node."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def only_nodes(cluster: Cluster, globs: Sequence[str]) -> Cluster:
    """Keeps the nodes that match, or all without globs. Raises `UsageError` if a glob fits none."""
    names = cluster.names
    for glob in globs:
        if not any(node_matches(name, [glob]) for name in names):
            raise UsageError(f"no node matches {glob}; there is {choices(names)}")
    return _keep_nodes(cluster, {name for name in names if node_matches(name, globs)})


def only_labels(clusters: Sequence[Cluster], filters: Sequence[LabelFilter]) -> list[Cluster]:
    """Keeps the samples whose labels pass: filters on one key are ORed, and the keys are ANDed.

    The clusters share a sample table. Raises `UsageError` if none of them has such a sample.
    """
    if not filters:
        return list(clusters)
    kind = clusters[0].kind
    used = set[int]().union(*(node.labels for cluster in clusters for node in cluster.nodes))
    label_sets = {index: clusters[0].table.label_sets[index] for index in used}
    labels_of = grouped(set[Label]().union(*label_sets.values()), lambda label: label.key)
    values = {key: {str(label.value) for label in labels} for key, labels in labels_of.items()}
    values[NODE_LABEL] = {name for cluster in clusters for name in cluster.names}
    by_key = grouped(filters, lambda label_filter: label_filter.key)
    accepted = {key: _accepted(alike, values, kind) for key, alike in by_key.items()}
    names = accepted.pop(NODE_LABEL, values[NODE_LABEL])
    passing = {index for index, labels in label_sets.items() if _passes(labels, accepted)}
    written = " and ".join(" or ".join(one.written for one in same) for same in by_key.values())
    kept = [_keep_samples(_keep_nodes(cluster, names), passing, written) for cluster in clusters]
    if accepted and not any(node.stacks for cluster in kept for node in cluster.nodes):
        lists = "".join(f"\n  {key}: {choices(values[key])}" for key in by_key)
        raise UsageError(f"no {kind} sample has {written} together; there is{lists}")
    return kept


def choices(values: Iterable[str]) -> str:
    return listing(in_order(values), _LISTED)


def _accepted(filters: list[LabelFilter], values: dict[str, set[str]], kind: str) -> set[str]:
    """Returns the values that pass any of `filters`, all for one key. Raises if there is none."""
    key = filters[0].key
    if key not in values:
        lists = "".join(f"\n  {known}: {choices(values[known])}" for known in sorted(values))
        raise UsageError(f"no {kind} sample has the label {key}; there is{lists}")
    accepted = {value for value in values[key] if any(f.pattern.search(value) for f in filters)}
    if not accepted:
        written = " or ".join(one.written for one in filters)
        raise UsageError(f"no {kind} sample has {written}; {key} is {choices(values[key])}")
    return accepted


def _passes(labels: Labels, accepted: dict[str, set[str]]) -> bool:
    return {key for key, value, _ in labels if str(value) in accepted.get(key, ())} == set(accepted)


def _keep_samples(cluster: Cluster, passing: set[int], written: str) -> Cluster:
    nodes = [node.only([labels in passing for labels in node.labels]) for node in cluster.nodes]
    return replace(cluster, nodes=nodes, filters=(*cluster.filters, written))


def _keep_nodes(cluster: Cluster, names: set[str]) -> Cluster:
    return replace(
        cluster,
        nodes=[node for node in cluster.nodes if node.node in names],
        absent=[gap for gap in cluster.absent if gap.node in names],
        caveats=[gap for gap in cluster.caveats if gap.node in names or not gap.node],
        choices=[choice for choice in cluster.choices if choice.node in names],
    )


_NO_CALLER = Location((Line(Function("[no caller]")),))
_Flags = Callable[[int], Sequence[bool]]  # gives one flag for each frame of a location
_Change = Callable[[int], "int | None"]  # gives a stack's replacement, or None to drop it


def filter_stacks(
    table: Table,
    captures: list[Capture],
    hidden: HiddenFrames | None = None,
    own_code: OwnCode | None = None,  # drops library frames
    focus: re.Pattern[str] | None = None,  # keeps the samples that have such a frame
    ignore: re.Pattern[str] | None = None,  # drops them
    hide: re.Pattern[str] | None = None,  # drops such frames
    show: re.Pattern[str] | None = None,  # drops all other frames
    callers: re.Pattern[str] | None = None,  # cuts stacks down to the callers of such functions
) -> list[Capture]:
    """Returns the filtered captures. Samples are chosen before any frame is hidden.

    As in pprof, focus, ignore, hide and show match a name, file or binary.
    """
    for pattern, is_wanted in (focus, True), (ignore, False):
        if pattern:
            captures = table.restacked(captures, _choosing(table, pattern, is_wanted))
    if callers:
        captures = _cut_to_callers(table, captures, callers, hidden)
    elif hidden:
        captures = hidden.cut(captures)
    for pattern, is_wanted in (show, True), (hide, False):
        if pattern:
            flags = _matcher(table, pattern, is_wanted)
            captures = table.restacked(captures, _keeping(table, flags, or_whole=False))
    if own_code:
        captures = table.restacked(captures, _keeping(table, own_code.flags, or_whole=True))
    return captures


def _choosing(table: Table, pattern: re.Pattern[str], is_wanted: bool) -> _Change:
    """Returns a filter that keeps stacks with a match if `is_wanted`, and else those without."""
    matches = _matcher(table, pattern)
    has_match = cache(lambda location: any(matches(location)))

    def choose(stack: int) -> int | None:
        locations = table.stacks[stack]
        return stack if locations and any(map(has_match, locations)) == is_wanted else None

    return choose


def _matcher(table: Table, pattern: re.Pattern[str], is_wanted: bool = True) -> _Flags:
    """Returns a function that flags a location's matching frames; `is_wanted=False` inverts it."""
    found = cache(lambda text: pattern.search(text) is not None)

    def matches(location: int) -> list[bool]:
        in_binary = found(table.mappings[table.locations[location].mapping].path)
        functions = [line.function for line in table.lines_at(location)]
        return [(in_binary or found(f.name) or found(f.filename)) == is_wanted for f in functions]

    return matches


def _with_frames(table: Table, index: int, kept: Sequence[bool]) -> int | None:
    """Returns the location with only the kept frames, or None if no frame is kept."""
    if all(kept) or not any(kept):
        return index if any(kept) else None
    location = table.locations[index]
    return table.add_location(location._replace(lines=tuple(compress(location.lines, kept))))


def _keeping(table: Table, flags: _Flags, or_whole: bool) -> _Change:
    """Returns a function that reduces a stack to its flagged frames.

    A stack with no such frame stays whole with `or_whole`, and is dropped without.
    """
    rest_of = cache(lambda location: _with_frames(table, location, flags(location)))

    def change(stack: int) -> int | None:
        rest = tuple([at for at in map(rest_of, table.stacks[stack]) if at is not None])
        if rest:
            return table.stacks.add(rest)
        return stack if or_whole else None

    return change


def _cut_to_callers(
    table: Table, captures: Sequence[Capture], pattern: re.Pattern[str], hidden: HiddenFrames | None
) -> list[Capture]:
    """Cuts each stack so that it ends at a matching function's caller, and drops those with none.

    For a hidden function such as `malloc`, the caller is the nearest frame that is not hidden.
    """
    matches = cache(lambda at: [bool(pattern.search(e.function.name)) for e in table.lines_at(at)])

    @cache
    def callers_of(stack: int) -> int | None:
        """Returns the stack of the innermost match's callers, or None if nothing matches."""
        locations, is_inside = table.stacks[stack], False
        for depth, location in enumerate(locations):
            flags = matches(location)
            for frame, is_match in enumerate(flags):
                if is_inside and not is_match:
                    rest = _with_frames(table, location, [n >= frame for n in range(len(flags))])
                    assert rest is not None
                    return table.stacks.add((rest, *locations[depth + 1 :]))
                is_inside = is_inside or is_match
        return table.stacks.add([table.add_location(_NO_CALLER)]) if is_inside else None

    if not hidden:
        return table.restacked(captures, callers_of)
    kept = [c.only([callers_of(stack) is not None for stack in c.stacks]) for c in captures]
    results = []
    for visible, past in zip(hidden.cut(kept), hidden.cut(table.restacked(kept, callers_of))):
        direct = zip(map(callers_of, visible.stacks), past.stacks)
        stacks = [far if near is None else near for near, far in direct]
        results.append(replace(past, stacks=stacks))
    return results
