"""Folded stacks."""

from __future__ import annotations

from tools.fuzz_targets._profiles import read_and_sometimes_write

run = read_and_sometimes_write


def seeds() -> list[bytes]:
    return [b"main;f (a.py:1);0x1f 12\nmain 1.5\n# note\n[no stack] -3\n", b"a;b 1 2\na 4\n"]
