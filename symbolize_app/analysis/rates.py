"""Captures of different lengths, such as CPU profiles of 3 s and 15 s, compared as rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import CPU_TIME, Capture, SampleType

ALIKE = 1.1  # Go stops a capture up to 0.2 s late


def accumulates(kind: str) -> bool:
    """Whether a longer capture of that kind has more weight."""
    return family(kind) in ("cpu", "contention")


def common_length(captures: Sequence[Capture]) -> int:
    """The longest capture's nanoseconds, if the weights must be scaled to it to compare; else 0."""
    lengths = [each.duration_nanos for each in captures]
    differ = min(lengths, default=0) > 0 and max(lengths) > ALIKE * min(lengths)
    return max(lengths) if differ and all(accumulates(each.kind) for each in captures) else 0


def scaled(capture: Capture, nanos: int) -> Capture:
    """As if it had run that long at the same rate. For 0, as it is."""
    if not nanos or nanos == capture.duration_nanos:
        return capture
    factor = nanos / capture.duration_nanos
    values: dict[SampleType, Sequence[int]] = {}
    for sample_type, column in capture.values.items():
        exact = rounded = 0
        values[sample_type] = scaled_column = []
        for value in column:  # carrying each remainder on, so that the total stays right
            exact += value
            scaled_column.append(round(exact * factor) - rounded)
            rounded += scaled_column[-1]
    return replace(capture, values=values, duration_nanos=nanos)


def cores(capture: Capture) -> float | None:
    """How many were busy on average, where the profile has CPU time and its own length."""
    if capture.duration_nanos and CPU_TIME in capture.values:
        return capture.total(CPU_TIME) / capture.duration_nanos
    return None
