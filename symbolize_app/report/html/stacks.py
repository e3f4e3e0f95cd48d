"""The samples of some captures as columns: locations, not frames, and each stack once."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, chain, count
from typing import NamedTuple, TypeVar

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.table import NO_STACK, Capture, Location, Table
from symbolize_app.report.text import printable
from symbolize_app.report.wording import why_unnamed

# For one kind. At worst a location takes two bytes of the file, and as many in the browser.
MAX_LOCATIONS = 4_000_000
LEFT_OUT = "[callers left out]"
_INLINED, _SHARED = 1, 2  # as in tree.js

_Item = TypeVar("_Item", bound=Hashable)


class StackColumns(NamedTuple):
    header: dict[str, object]
    columns: dict[str, Sequence[int]]
    shortened: int  # how many stacks were cut to their leaf to stay within MAX_LOCATIONS


def stack_columns(table: Table, captures: Sequence[Capture]) -> StackColumns:
    """`sampleStack` runs over the captures' samples in order. Stacks and frames go root first."""
    light = _too_light(table, captures)
    empty, cut = (table.add_location(Location((Line(Function(n)),))) for n in (NO_STACK, LEFT_OUT))
    if light:
        ends = {stack: table.stacks.leaf(stack) or 0 for stack in light}
        captures = table.restacked(
            captures, lambda stack: table.stacks.add((ends[stack], cut)) if stack in ends else stack
        )
    stacks = list(dict.fromkeys(chain.from_iterable(each.stacks for each in captures)))
    used = {empty}
    for stack in stacks:
        used.update(table.stacks[stack])
    number_of = numbered(sorted(used))
    typecode = "H" if len(used) <= 0xFFFF else "I"
    paths = [
        array(typecode, map(number_of.__getitem__, table.stacks[stack][::-1] or [empty])).tobytes()
        for stack in stacks
    ]
    ordered = numbered(sorted(paths))
    index_of = dict(zip(stacks, map(ordered.__getitem__, paths)))

    header, columns = _frame_columns(table, list(number_of))
    columns.update(_path_columns(ordered, typecode))
    columns["sampleStack"] = array("I", [index_of[stack] for e in captures for stack in e.stacks])
    return StackColumns(header, columns, len(light))


def numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    """Each distinct item's index, in the order in which they first occur."""
    return dict(zip(dict.fromkeys(items), count()))


def _too_light(table: Table, captures: Sequence[Capture]) -> set[int]:
    """The stacks that do not fit, judged by their shares so that a small node keeps its own."""
    shares: dict[int, float] = defaultdict(float)
    for capture in captures:
        for weights in capture.values.values():
            total = sum(map(abs, weights)) or 1
            for stack, weight in zip(capture.stacks, weights):
                shares[stack] += abs(weight) / total
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    depths = [len(table.stacks[each]) for each in ranked]
    needed = zip(ranked, depths, accumulate(depths))
    return {stack for stack, depth, size in needed if size > MAX_LOCATIONS and depth > 2}


def _frame_columns(
    table: Table, locations: Sequence[int]
) -> tuple[dict[str, object], dict[str, Sequence[int]]]:
    frames = [table.lines_at(each)[::-1] for each in locations]
    lines = list(chain.from_iterable(frames))
    names = numbered(sorted({each.function.name for each in lines}))
    files = numbered(sorted({each.function.filename for each in lines}))
    found = [table.locations[each] for each in locations]
    header: dict[str, object] = {
        "names": list(map(printable, names)),
        "files": list(map(printable, files)),
        "reasons": {
            names[own[0].function.name]: printable(why_unnamed(location.problem))
            for location, own in zip(found, frames)
            if not location.lines
        },
    }
    flags = []
    for location, own in zip(found, frames):
        flags += [_SHARED * location.is_folded, *[_INLINED] * (len(own) - 1)]
    return header, {
        "locationSize": list(map(len, frames)),
        "frameFunction": [names[each.function.name] for each in lines],
        "frameFile": [files[each.function.filename] for each in lines],
        "frameLine": [each.line for each in lines],
        "frameFlags": flags,
    }


def _path_columns(ordered: Iterable[bytes], typecode: str) -> dict[str, Sequence[int]]:
    """Each stack is a prefix of the one before it, and a tail of its own."""
    sizes, prefixes, tails = [], [], array(typecode)
    width, previous = tails.itemsize, b""
    for path in ordered:
        common = min(len(previous), len(path))
        differing = int.from_bytes(previous[:common], "big") ^ int.from_bytes(path[:common], "big")
        prefix = (8 * common - differing.bit_length()) // (8 * width)
        sizes.append(len(path) // width)
        prefixes.append(prefix)
        tails.frombytes(path[prefix * width :])
        previous = path
    return {"stackSize": sizes, "stackPrefix": prefixes, "stackTail": tails}
