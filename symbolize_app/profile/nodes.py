"""Handles profiles of many nodes: our own merges, and CockroachDB's cluster-wide goroutines.

Each sample has the label `node`. A merge also says in its comments which nodes it holds and lacks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from symbolize_app.profile.model import Profile, text
from symbolize_app.profile.table import NO_MAPPING, Capture, Label, Table

ALL_NODES = "all nodes"  # such a profile's node in the run record
NODE_LABEL = "node"
_OWN_NODE_LABEL = "exported_node"  # what a program's own `node` label becomes, as in Prometheus

# A merge's comments start with these. They are a stored format: never reword them.
MERGED = "symbolize merge: "
COUNTED, ABSENT, INCOMPLETE = "counted node ", "absent node ", "incomplete node "
LENGTH = "nanoseconds captured on node "
FILTERED = "only samples with "
ANY_NODE = "(any)"
_DESCRIPTIONS = (MERGED, COUNTED, ABSENT, INCOMPLETE, LENGTH)


def spans_nodes(profile: Profile, kind: str | None) -> bool:
    """Tells whether a profile holds several nodes, whose names are in the `node` labels."""
    is_merge = any(text(profile, comment).startswith(MERGED) for comment in profile.comment)
    # A program's own label is never on every goroutine: those of the runtime have none.
    if not is_merge and not (kind == "goroutine" and profile.sample):
        return False
    keys = {index for index, raw in enumerate(profile.string_table) if raw == NODE_LABEL.encode()}
    return all(any(label.key in keys for label in sample.label) for sample in profile.sample)


def with_node_label(table: Table, capture: Capture) -> Capture:
    own = Label(NODE_LABEL, capture.node)
    return table.relabelled(capture, lambda labels: (own, *labels))


def without_node_label(table: Table, capture: Capture) -> Capture:
    """Renames a program's own `node` label, so that it is not taken for the name of a node."""

    def renamed(label: Label) -> Label:
        return label._replace(key=_OWN_NODE_LABEL) if label.key == NODE_LABEL else label

    return table.relabelled(capture, lambda labels: tuple(map(renamed, labels)))


def split(table: Table, whole: Capture) -> Iterator[Capture]:
    """Splits a profile by its `node` label. A node that only its comments list comes out empty."""
    node_of = {}
    for index in dict.fromkeys(whole.labels):
        names = (str(value) for key, value, _ in table.label_sets[index] if key == NODE_LABEL)
        node_of[index] = next(names, "unknown")
    rows: dict[str, list[int]] = {name: [] for name in node_of.values()}
    for row, labels in enumerate(whole.labels):
        rows[node_of[labels]].append(row)
    for name, _ in statements(whole.comments, COUNTED, rows):
        rows.setdefault(name, [])
    lengths = dict(statements(whole.comments, LENGTH, rows))
    comments = tuple(line for line in whole.comments if not line.startswith(_DESCRIPTIONS))
    for name, own in rows.items():
        stacks, length = [whole.stacks[row] for row in own], lengths.get(name, "")
        mappings = {table.locations[index].mapping for index in table.stacks.locations_in(stacks)}
        programs = (index for index in mappings if table.mappings[index].is_program)
        part = replace(
            whole,
            node=name,
            stacks=stacks,
            labels=[whole.labels[row] for row in own],
            values={key: [column[row] for row in own] for key, column in whole.values.items()},
            program=min(programs, default=NO_MAPPING),
            duration_nanos=int(length) if length.isdecimal() and len(length) < 19 else 0,
            comments=comments,
            spans_nodes=True,
        )
        yield table.relabelled(part, lambda old: tuple(one for one in old if one.key != NODE_LABEL))


def statements(
    comments: Iterable[str], prefix: str, known: Iterable[str] = ()
) -> Iterator[tuple[str, str]]:
    """Yields (NODE, TEXT) for each comment `PREFIX NODE: TEXT`. `known` lists names with `: `."""
    awkward = [name for name in known if ": " in name]
    for comment in comments:
        if comment.startswith(prefix):
            rest = comment.removeprefix(prefix)
            name = next((n for n in awkward if rest.startswith(f"{n}: ")), rest.partition(": ")[0])
            yield name, rest[len(name) + 2 :]
