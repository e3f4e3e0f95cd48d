"""Go's goroutine text: debug=1, debug=2 and the cluster-wide form."""

from __future__ import annotations

from tools.fuzz_targets._profiles import read_and_write, samples

run = read_and_write


def seeds() -> list[bytes]:
    return samples("goroutine*")
