"""A sample weight as people read it."""

from __future__ import annotations

_LADDERS = {
    "bytes": ((1, "B"), (1 << 10, "KiB"), (1 << 20, "MiB"), (1 << 30, "GiB"), (1 << 40, "TiB")),
    "nanoseconds": ((1, "ns"), (10**3, "us"), (10**6, "ms"), (10**9, "s")),
}


def format_weight(weight: int, unit: str) -> str:
    """Memory is in powers of 1024, as in pprof. A count, or an unknown unit, is a bare number."""
    ladder = _LADDERS.get(unit)
    if ladder is None or weight == 0:
        return f"{weight:,}"
    scale, name = max(step for step in ladder if step[0] <= abs(weight))
    return f"{weight} {name}" if scale == 1 else f"{weight / scale:,.1f} {name}"


def format_change(weight: int, unit: str) -> str:
    return f"{'+' if weight > 0 else ''}{format_weight(weight, unit)}"


def format_cores(cores: float) -> str:
    return f"{cores:,.2f} cores" if cores >= 0.01 or not cores else f"{cores:.3f} cores"
