"""Undoing an allocator's sampling."""

from __future__ import annotations

import math


def heap_scale(objects: int, size: int, mean_interval: int) -> float:
    """How many allocations each sampled one stands for.

    One byte in `mean_interval` is picked at random, so an allocation of `n` bytes is seen with
    probability 1 - exp(-n / mean_interval).
    """
    if objects <= 0 or size <= 0 or mean_interval <= 0:
        return 1.0
    seen = 1 - math.exp(-(size / objects) / mean_interval)  # not expm1: pprof's digits are the aim
    return 1 / seen if seen else 1.0
