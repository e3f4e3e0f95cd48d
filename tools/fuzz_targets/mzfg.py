"""Materialize's flame graph text."""

from __future__ import annotations

from tools.fuzz_targets._profiles import read_and_sometimes_write, samples

run = read_and_sometimes_write


def seeds() -> list[bytes]:
    return samples("*.mzfg")
