"""Sorts names with numbers in them, so that node 2 comes before node 10."""

from __future__ import annotations

import re
from collections.abc import Iterable


def natural_order(text: str) -> list[tuple[int, str]]:
    return [(len(digits), digits + rest) for digits, rest in re.findall(r"(\d*)(\D*)", text)]


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=natural_order)
