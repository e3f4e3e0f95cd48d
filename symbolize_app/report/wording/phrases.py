"""Nodes and places as the sentences of findings name them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symbolize_app.analysis.places import Place
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.text.cluster import source_of
from symbolize_app.util.ordering import in_order

Quote = Callable[[str], str]
"""Marks text that comes from the dump, as a code span does."""

_NAME_WIDTH = 70
_NODES_NAMED = 4


def place_phrase(place: Place, quote: Quote = str) -> str:
    name, source = quote(shorten(without_import_path(place.name), _NAME_WIDTH)), source_of(place)
    return f"{name} ({quote(source)})" if source else name


def nodes_phrase(names: Sequence[str], quote: Quote) -> str:
    """Returns text like `nodes 1, 2 and 3`."""
    if len(names) == 1:
        return f"node {quote(names[0])}"
    listed = list(map(quote, in_order(names)[:_NODES_NAMED]))
    if len(names) > _NODES_NAMED:
        listed.append(f"{len(names) - _NODES_NAMED:,} more")
    return f"nodes {', '.join(listed[:-1])} and {listed[-1]}"
