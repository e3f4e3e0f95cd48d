"""Arranges items: in groups, or in the order that puts node 2 before node 10."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
_Number = TypeVar("_Number", int, float)


def natural_order(text: str) -> list[tuple[int, str]]:
    return [(len(digits), digits + rest) for digits, rest in re.findall(r"(\d*)(\D*)", text)]


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=natural_order)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Returns the items that have each key. Keys and items keep the order in which they came."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def numbering() -> dict[Any, int]:
    """Returns a dictionary that gives each new key the next number, from 0."""
    return defaultdict(count().__next__)


def sums_by_key(pairs: Iterable[tuple[_Key, _Number]]) -> dict[_Key, _Number]:
    """Adds up the numbers that have each key. An absent key reads as 0."""
    sums: dict[_Key, Any] = defaultdict(int)
    for key, number in pairs:
        sums[key] += number
    return sums


def values_by_key(pairs: Iterable[tuple[_Key, _Item]]) -> dict[_Key, list[_Item]]:
    """Lists the values that have each key, in order. An absent key reads as an empty list."""
    lists = defaultdict(list)
    for key, value in pairs:
        lists[key].append(value)
    return lists
