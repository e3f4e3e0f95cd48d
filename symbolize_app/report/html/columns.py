"""Turns stacks into columns, and packs one kind's data for `templates/report/js/data.js`.

A pack is base64 of zlib of: a JSON header, a zero byte, and the columns that the header lists
as [name, array type, length]. A column is stored as byte planes, the lowest first: the high
bytes of neighbouring numbers are alike, and so compress far better side by side.
"""

from __future__ import annotations

import base64
import json
import math
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress, count
from typing import NamedTuple, TypeVar

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.table import NO_STACK, Capture, Location, Table

Header = dict[str, object]
Columns = dict[str, Sequence[int]]

_LEVEL = 3  # the last of zlib's fast levels
_Item = TypeVar("_Item", bound=Hashable)
# For one kind. At worst a location takes two bytes of the file.
MAX_LOCATIONS = 4_000_000
LEFT_OUT = "[callers left out]"
_CUT_DEPTH = 2  # LEFT_OUT and the leaf
_GRADES_PER_DOUBLING = 64


def pack(header: Mapping[str, object], columns: Mapping[str, Sequence[int]]) -> str:
    arrays = {name: _narrowest(values) for name, values in columns.items()}
    listing = [(name, column.typecode, len(column)) for name, column in arrays.items()]
    text = json.dumps({**header, "columns": listing}, separators=(",", ":"))
    parts = chain([text.encode("ascii"), b"\0"], *map(_planes, arrays.values()))
    deflater = zlib.compressobj(_LEVEL)
    return base64.b64encode(b"".join([*map(deflater.compress, parts), deflater.flush()])).decode()


def numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    """Numbers the distinct items in the order in which they first occur."""
    return dict(zip(dict.fromkeys(items), count()))


def _narrowest(values: Sequence[int]) -> array[int] | array[float]:
    """Picks the smallest array type. Negative and huge numbers become doubles."""
    for typecode in "BHI":
        try:
            return array(typecode, values)
        except OverflowError:
            continue
    return array("d", values)


def _planes(column: array[int] | array[float]) -> Iterator[bytes]:
    if sys.byteorder == "big":
        column.byteswap()
    raw = column.tobytes()
    return (raw[plane :: column.itemsize] for plane in range(column.itemsize))


class StackColumns(NamedTuple):
    columns: Columns
    shortened: int  # how many stacks were cut to their leaf to stay within MAX_LOCATIONS


def stack_columns(table: Table, captures: Sequence[Capture]) -> StackColumns:
    """Returns the distinct stacks, root first, and in `sampleStack` the index of each sample's.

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
    ordered = {path: position for position, path in enumerate(sorted(set(paths)))}
    index_of = array("I", [0]) * len(table.stacks)
    for stack, path in zip(stacks, paths):
        index_of[stack] = ordered[path]
    del paths
    columns = _path_columns(ordered, typecode)
    columns["sampleStack"] = sample_stacks = array("I")
    for capture in captures:
        sample_stacks.extend(map(index_of.__getitem__, capture.stacks))
    return StackColumns(columns, sum(is_light))


def _too_light(table: Table, captures: Sequence[Capture], stacks: Sequence[int]) -> bytearray:
    """Flags the stacks that do not fit. They rank by share, so a small node keeps its stacks."""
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
    """Stores each stack as the length that it shares with the one before, and the rest."""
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


def hidden_columns(table: Table, wholes: Sequence[Capture], cuts: Sequence[Capture]) -> Columns:
    """Lists the locations that were cut from each sample, since Focus and Ignore match those too.

    `sampleHidden` has the number of each sample's list. List 0 is empty.
    """
    numbers = {b"": 0}
    of_samples, sizes, locations = array("I"), array("I", [0]), array("I")
    for whole, cut in zip(wholes, cuts):
        for stack, rest in zip(whole.stacks, cut.stacks):
            if stack == rest:
                of_samples.append(0)
                continue
            hidden = table.stacks[stack]
            del hidden[len(hidden) - len(table.stacks[rest]) + 1 :]  # the last may be cut in part
            of_samples.append(numbers.setdefault(hidden.tobytes(), len(sizes)))
            if of_samples[-1] == len(sizes):
                sizes.append(len(hidden))
                locations.extend(iter(hidden))
    return {"sampleHidden": of_samples, "hiddenSize": sizes, "hiddenLocation": locations}
