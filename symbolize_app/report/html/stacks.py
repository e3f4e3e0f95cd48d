"""The samples of some nodes as columns: locations, not frames, and each stack once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, chain, compress, count
from operator import ne
from typing import NamedTuple, TypeVar

from symbolize_app.analysis.model import Node
from symbolize_app.analysis.sites import Site, Sites, Stack, StackFrame
from symbolize_app.analysis.top import NO_STACK
from symbolize_app.report.text import printable

# For one kind. At worst a location takes two bytes of the file, and as many in the browser.
MAX_LOCATIONS = 4_000_000
LEFT_OUT = "[callers left out]"

_INLINED, _SHARED = 1, 2  # as in tree.js

_Item = TypeVar("_Item", bound=Hashable)


class StackTable(NamedTuple):
    header: dict[str, object]
    columns: dict[str, list[int]]
    shortened: int  # how many stacks were cut to their leaf to stay within MAX_LOCATIONS


def stack_table(nodes: Sequence[Node], sites: Sites) -> StackTable:
    """`sampleStack` runs over the nodes' samples in order. Stacks and frames go root first."""
    stacks = dict.fromkeys(chain.from_iterable(node.stacks for node in nodes))
    light = _too_light(nodes) if sum(map(len, stacks)) > MAX_LOCATIONS else set()
    empty, cut = (sites.add(Site((StackFrame(name),))) for name in (NO_STACK, LEFT_OUT))
    kept = [(stack[0], cut) if stack in light else stack or (empty,) for stack in stacks]

    used = sorted(set[int]().union(*kept))
    locations = numbered(sites[site_id].frames for site_id in used)
    location_of = {site_id: locations[sites[site_id].frames] for site_id in used}.__getitem__
    paths = [tuple(map(location_of, reversed(stack))) for stack in kept]
    ordered = numbered(sorted(paths))
    index_of = dict(zip(stacks, map(ordered.__getitem__, paths)))

    header, columns = _frame_columns(list(locations))
    columns.update(_stack_columns(ordered))
    columns["sampleStack"] = [index_of[stack] for node in nodes for stack in node.stacks]
    return StackTable(header, columns, len(light))


def numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    """Each distinct item's index, in the order in which they first occur."""
    return dict(zip(dict.fromkeys(items), count()))


def _too_light(nodes: Sequence[Node]) -> set[Stack]:
    """The stacks that do not fit, judged by their shares so that a small node keeps its own."""
    shares: dict[Stack, float] = defaultdict(float)
    for node in nodes:
        for weights in node.weights.values():
            total = sum(map(abs, weights)) or 1
            for stack, weight in zip(node.stacks, weights):
                shares[stack] += abs(weight) / total
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    needed = accumulate(map(len, ranked))
    return {stack for stack, size in zip(ranked, needed) if size > MAX_LOCATIONS and stack[2:]}


def _frame_columns(
    locations: Sequence[tuple[StackFrame, ...]],
) -> tuple[dict[str, object], dict[str, list[int]]]:
    frames = [frame for location in locations for frame in reversed(location)]
    functions = numbered(sorted({frame.name for frame in frames}))
    files = numbered(sorted({frame.file for frame in frames}))
    header: dict[str, object] = {
        "names": list(map(printable, functions)),
        "files": list(map(printable, files)),
        "reasons": {
            functions[each.name]: printable(each.unnamed) for each in frames if each.unnamed
        },
    }
    return header, {
        "locationSize": list(map(len, locations)),
        "frameFunction": [functions[frame.name] for frame in frames],
        "frameFile": [files[frame.file] for frame in frames],
        "frameLine": [frame.line for frame in frames],
        "frameFlags": [_INLINED * frame.inlined | _SHARED * frame.shared for frame in frames],
    }


def _stack_columns(ordered: Iterable[tuple[int, ...]]) -> dict[str, list[int]]:
    """Each stack is a prefix of the one before it, and a tail of its own."""
    sizes, prefixes = [], []
    tails: list[int] = []
    previous: tuple[int, ...] = ()
    for path in ordered:
        prefix = next(compress(count(), map(ne, previous, path)), len(previous))
        sizes.append(len(path))
        prefixes.append(prefix)
        tails += path[prefix:]
        previous = path
    return {"stackSize": sizes, "stackPrefix": prefixes, "stackTail": tails}
