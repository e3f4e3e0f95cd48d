"""What the script needs to draw one kind: the samples, and the choices that its toolbar offers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.report.html.columns import pack
from symbolize_app.report.html.stacks import LEFT_OUT, numbered, stack_columns
from symbolize_app.report.text import printable
from symbolize_app.util.units import plural


class Side(NamedTuple):
    """A cluster on the page. A diff has two, which share a table."""

    id: str
    title: str  # empty for a lone side
    cluster: Cluster

    def node_id(self, name: str) -> str:
        """A lone node is the whole side."""
        return f"{self.id}.{printable(name)}" if len(self.cluster.nodes) > 1 else self.id


def graph_data(sides: Sequence[Side], default: SampleType) -> str:
    """The first side is shown at first, against the second if there is one."""
    table = sides[0].cluster.table
    nodes = [node for side in sides for node in side.cluster.nodes]
    header, columns, shortened = stack_columns(table, nodes)
    label_sets = numbered(chain.from_iterable(node.labels for node in nodes))
    columns["sampleLabels"] = [label_sets[each] for node in nodes for each in node.labels]
    columns["sampleSource"] = [source for source, node in enumerate(nodes) for _ in node.stacks]
    types = numbered(each for node in nodes for each in node.values)
    for each, index in types.items():
        values = (node.values.get(each, [0] * len(node.stacks)) for node in nodes)
        columns[f"value{index}"] = list(chain.from_iterable(values))
    header.update(
        nodeNames=[printable(node.node) for node in nodes],
        subjects=list(_subjects(sides)),
        defaultBaseline=sides[1].id if sides[1:] else "",
        types=list(_types(types, nodes)),
        defaultType=types[default],
        labelSets=[
            [(printable(key), printable(str(value))) for key, value, _ in table.label_sets[each]]
            for each in label_sets
        ],
        leftOut=_left_out(shortened),
    )
    return pack(header, columns)


def _subjects(sides: Sequence[Side]) -> Iterator[dict[str, object]]:
    """What can be shown or compared with. A source is a node's index among all the sides'."""
    first = 0
    for side in sides:
        nodes = side.cluster.nodes
        sources = list(range(first, first + len(nodes)))
        first += len(nodes)
        if len(nodes) > 1 and side.title:
            yield {"id": side.id, "label": side.title, "sources": sources}
        elif len(nodes) > 1:
            # A node is compared with the mean, as it is no match for the sum.
            yield {
                "id": side.id,
                "label": "All nodes",
                "sources": sources,
                "meanLabel": "Cluster mean",
            }
        for source, node in zip(sources, nodes):
            label = printable(f"{side.title}: {node.node}" if side.title else node.node)
            yield {"id": side.node_id(node.node), "label": label, "sources": [source]}


def _types(types: dict[SampleType, int], nodes: Sequence[Capture]) -> Iterator[dict[str, object]]:
    uses = Counter(each.name for each in types)
    for each, index in types.items():
        yield {
            "name": printable(each.name if uses[each.name] == 1 else "/".join(each)),
            "unit": each.unit,
            "column": f"value{index}",
            "lacking": [source for source, node in enumerate(nodes) if each not in node.values],
        }


def _left_out(shortened: int) -> str:
    if not shortened:
        return ""
    return (
        f"To keep this file small, the {plural(shortened, 'lightest stack')} stand under "
        f"{LEFT_OUT}. Flat weights are exact; cumulative ones can be low. "
        "The top command has them all."
    )
