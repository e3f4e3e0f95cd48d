"""How a node stands out, in words."""

from __future__ import annotations

from symbolize_app.analysis.outliers import Outlier
from symbolize_app.report.text import percent
from symbolize_app.report.weights import format_weight


def describe(outlier: Outlier, unit: str) -> str:
    """What follows the node's name: `has 3.0 GiB, 3.0 times the median (1.0 GiB) of ...`."""
    total, median = format_weight(outlier.total, unit), format_weight(outlier.median, unit)
    peers = (
        f"{outlier.peers} {outlier.program} nodes" if outlier.program else f"{outlier.peers} nodes"
    )
    if outlier.total <= 0 or outlier.median <= 0:
        relation = "against"
    elif outlier.total > outlier.median:
        relation = f"{outlier.total / outlier.median:,.1f} times"
    else:
        relation = f"{percent(outlier.total / outlier.median)} of"
    if total[-1].isdigit():  # or two numbers in a row would read as one
        total += " in all"
    return f"has {total}, {relation} the median ({median}) of {peers}"
