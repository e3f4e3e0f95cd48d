"""Builds many named tuples quickly, without a call to Python code for each one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from itertools import islice, repeat
from typing import Any, TypeVar

_Named = TypeVar("_Named", bound=tuple[Any, ...])
_Item = TypeVar("_Item")


def from_columns(kind: type[_Named], *columns: Iterable[Any]) -> Iterator[_Named]:
    """Does `map(kind, *columns)` three times as fast. Every field needs a column."""
    return map(tuple.__new__, repeat(kind), zip(*columns))


def regroup(items: Iterator[_Item], groups: Iterable[Sized]) -> Iterator[tuple[_Item, ...]]:
    """Cuts `items` into tuples as long as the `groups`: lengths 2 and 1 give (a, b) and (c,)."""
    return map(tuple, map(islice, repeat(items), map(len, groups)))
