"""Profiles of many nodes: our own merges, and CockroachDB's cluster-wide goroutines.

Each sample has the label `node`. A merge also says in its comments which nodes it holds and lacks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from symbolize_app.profile.nodes import MERGED, NODE_LABEL
from symbolize_app.profile.table import NO_MAPPING, Capture, Label, Table

# A merge's comments start with these. They are a stored format: never reword them.
COUNTED, ABSENT, INCOMPLETE = "counted node ", "absent node ", "incomplete node "
LENGTH = "nanoseconds captured on node "
FILTERED = "only samples with "
ANY_NODE = "(any)"
_DESCRIPTIONS = (MERGED, COUNTED, ABSENT, INCOMPLETE, LENGTH)
_OWN_NODE_LABEL = "exported_node"  # what a program's own `node` label becomes, as in Prometheus


def with_node_label(table: Table, capture: Capture) -> Capture:
    own = Label(NODE_LABEL, capture.node)
    return table.relabelled(capture, lambda labels: (own, *labels))


def without_node_label(table: Table, capture: Capture) -> Capture:
    """For a profile of one node, whose program may have a label of that name."""
    return table.relabelled(
        capture,
        lambda labels: tuple(
            each._replace(key=_OWN_NODE_LABEL) if each.key == NODE_LABEL else each
            for each in labels
        ),
    )


def split(table: Table, whole: Capture) -> Iterator[Capture]:
    """A capture for each node, those without samples too."""
    node_of = {index: _node_in(table, index) for index in dict.fromkeys(whole.labels)}
    rows: dict[str, list[int]] = {name: [] for name in node_of.values()}
    for row, labels in enumerate(whole.labels):
        rows[node_of[labels]].append(row)
    for name, _ in statements(whole.comments, COUNTED, rows):
        rows.setdefault(name, [])
    lengths = dict(statements(whole.comments, LENGTH, rows))
    comments = tuple(each for each in whole.comments if not each.startswith(_DESCRIPTIONS))
    for name, own in rows.items():
        stacks = [whole.stacks[row] for row in own]
        length = lengths.get(name, "")
        part = replace(
            whole,
            node=name,
            stacks=stacks,
            labels=[whole.labels[row] for row in own],
            values={each: [column[row] for row in own] for each, column in whole.values.items()},
            program=_program_in(table, stacks),
            duration_nanos=int(length) if length.isdecimal() and len(length) < 19 else 0,
            comments=comments,
            spans_nodes=True,
        )
        yield table.relabelled(part, lambda ls: tuple(e for e in ls if e.key != NODE_LABEL))


def statements(
    comments: Iterable[str], prefix: str, known: Iterable[str] = ()
) -> Iterator[tuple[str, str]]:
    """The node and the text of each comment `PREFIX NODE: TEXT`."""
    awkward = [name for name in known if ": " in name]
    for comment in comments:
        if comment.startswith(prefix):
            rest = comment.removeprefix(prefix)
            name = next((n for n in awkward if rest.startswith(f"{n}: ")), rest.partition(": ")[0])
            yield name, rest[len(name) + 2 :]


def _node_in(table: Table, labels: int) -> str:
    values = (str(each.value) for each in table.label_sets[labels] if each.key == NODE_LABEL)
    return next(values, "unknown")


def _program_in(table: Table, stacks: list[int]) -> int:
    locations = set[int]().union(*map(table.stacks.__getitem__, stacks))
    mappings = sorted({table.locations[each].mapping for each in locations})
    return next((each for each in mappings if table.mappings[each].is_program), NO_MAPPING)
