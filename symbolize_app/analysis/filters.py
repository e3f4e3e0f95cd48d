"""--node and --label. A filter that matches nothing lists what there is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.profile.nodes import NODE_LABEL
from symbolize_app.profile.table import Labels
from symbolize_app.util.errors import UsageError
from symbolize_app.util.ordering import in_order

_LISTED = 30


class LabelFilter(NamedTuple):
    written: str
    key: str
    pattern: re.Pattern[str]

    def accepts(self, value: str | int) -> bool:
        return self.pattern.search(str(value)) is not None


def parse_label(written: str) -> LabelFilter:
    """From `KEY=VALUE` or `KEY~REGEX`. Raises `ValueError`."""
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
    """No globs match every node."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def only_nodes(cluster: Cluster, globs: Sequence[str]) -> Cluster:
    """Raises `UsageError` for a glob that matches no node, present or absent."""
    names = cluster.names
    for glob in globs:
        if not any(node_matches(name, [glob]) for name in names):
            raise UsageError(f"no node matches {glob}; there is {listing(names)}")
    return _keep_nodes(cluster, {name for name in names if node_matches(name, globs)})


def only_labels(clusters: Sequence[Cluster], filters: Sequence[LabelFilter]) -> list[Cluster]:
    """The samples that, for every key, pass one of its filters.

    The clusters share a table. Raises `UsageError` only if none has any, as one side of a diff may.
    """
    if not filters:
        return list(clusters)
    kind = clusters[0].kind
    used = set[int]().union(*(node.labels for cluster in clusters for node in cluster.nodes))
    label_sets = {index: clusters[0].table.label_sets[index] for index in used}
    values = _values(label_sets.values())
    values[NODE_LABEL] = {name for cluster in clusters for name in cluster.names}
    by_key = defaultdict(list)
    for each in filters:
        by_key[each.key].append(each)
    accepted = {key: _accepted(alike, values, kind) for key, alike in by_key.items()}
    names = accepted.pop(NODE_LABEL, values[NODE_LABEL])
    passing = {index for index, labels in label_sets.items() if _passes(labels, accepted)}
    written = " and ".join(" or ".join(each.written for each in same) for same in by_key.values())
    kept = [_keep_samples(_keep_nodes(each, names), passing, written) for each in clusters]
    if accepted and not any(node.stacks for cluster in kept for node in cluster.nodes):
        lists = "".join(f"\n  {key}: {listing(values[key])}" for key in by_key)
        raise UsageError(f"no {kind} sample has {written} together; there is{lists}")
    return kept


def listing(values: Iterable[str]) -> str:
    ordered = in_order(values)
    more = f" and {len(ordered) - _LISTED:,} more" if len(ordered) > _LISTED else ""
    return ", ".join(ordered[:_LISTED]) + more


def _values(label_sets: Iterable[Labels]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for labels in label_sets:
        for label in labels:
            values[label.key].add(str(label.value))
    return dict(values)


def _accepted(filters: list[LabelFilter], values: dict[str, set[str]], kind: str) -> set[str]:
    """The values that pass any of `filters`, which share a key."""
    key = filters[0].key
    if key not in values:
        lists = "".join(f"\n  {each}: {listing(values[each])}" for each in sorted(values))
        raise UsageError(f"no {kind} sample has the label {key}; there is{lists}")
    accepted = {value for value in values[key] if any(each.accepts(value) for each in filters)}
    if not accepted:
        written = " or ".join(each.written for each in filters)
        raise UsageError(f"no {kind} sample has {written}; {key} is {listing(values[key])}")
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
        absent=[each for each in cluster.absent if each.node in names],
        caveats=[each for each in cluster.caveats if each.node in names or not each.node],
        choices=[each for each in cluster.choices if each.node in names],
    )
