"""The distinct stacks of some captures as a prefix tree, from which `calls.js` starts."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, groupby
from typing import NamedTuple

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.table import NO_STACK, Capture, Location, Table
from symbolize_app.report.html.columns import Columns

# For one kind. At worst a location takes two bytes of the file.
MAX_LOCATIONS = 4_000_000
LEFT_OUT = "[callers left out]"
_CUT_DEPTH = 2  # LEFT_OUT and the leaf
_GRADES_PER_DOUBLING = 64


class StackColumns(NamedTuple):
    columns: Columns
    shortened: int  # how many stacks were cut to their leaf to stay within MAX_LOCATIONS


def stack_columns(table: Table, captures: Sequence[Capture]) -> StackColumns:
    """`sampleStack` runs over the captures' samples in order. Stacks go root first.

    A large dump has millions of stacks, so what is kept for each is in arrays.
    """
    empty, cut = (
        table.stacks.add((table.add_location(Location((Line(Function(name)),))),))
        for name in (NO_STACK, LEFT_OUT)
    )
    typecode = table.stacks[cut].typecode
    is_used = bytearray(len(table.stacks))
    for capture in captures:
        for stack in capture.stacks:
            is_used[stack] = True
    stacks = array("I", compress(range(len(is_used)), is_used))
    is_light = _too_light(table, captures, stacks)

    cut_path = cache(lambda leaf: array(typecode, [*table.stacks[cut], leaf]).tobytes())
    paths = [
        cut_path(locations[0]) if is_light[stack] else locations[::-1].tobytes()
        for stack in stacks
        for locations in [table.stacks[stack] or table.stacks[empty]]
    ]
    ordered = [path for path, _ in groupby(sorted(paths))]
    index_of = array("I", [0]) * len(table.stacks)
    for stack, path in zip(stacks, paths):
        index_of[stack] = bisect_left(ordered, path)
    del paths
    columns = _path_columns(ordered, typecode)
    columns["sampleStack"] = sample_stacks = array("I")
    for capture in captures:
        sample_stacks.extend(map(index_of.__getitem__, capture.stacks))
    return StackColumns(columns, sum(is_light))


def _too_light(table: Table, captures: Sequence[Capture], stacks: Sequence[int]) -> bytearray:
    """A flag for each stack that does not fit. It goes by shares, so a small node keeps its own."""
    is_light = bytearray(len(table.stacks))
    depths = array("I", map(len, map(table.stacks.__getitem__, stacks)))
    if sum(depths) <= MAX_LOCATIONS:
        return is_light
    shares = array("f", [0]) * len(table.stacks)
    for capture in captures:
        for weights in capture.values.values():
            total = sum(map(abs, weights)) or 1
            for stack, weight in zip(capture.stacks, weights):
                shares[stack] += abs(weight) / total

    # Grades of nearly equal shares stand in for a sort, which would need an object for each stack.
    grades = array("i", (int(math.log2(shares[e] or 1e-30) * _GRADES_PER_DOUBLING) for e in stacks))
    needed = Counter[int]()
    for grade, depth in zip(grades, depths):
        needed[grade] += depth
    room, left = {}, MAX_LOCATIONS
    for grade in sorted(needed, reverse=True):
        room[grade], left = left, left - needed[grade]
    for stack, grade, depth in zip(stacks, grades, depths):
        room[grade] -= depth
        is_light[stack] = room[grade] < 0 and depth > _CUT_DEPTH
    return is_light


def _path_columns(ordered: Iterable[bytes], typecode: str) -> Columns:
    """Each stack is a prefix of the one before it, and a tail of its own."""
    sizes, prefixes, tails = array("I"), array("I"), array(typecode)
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
